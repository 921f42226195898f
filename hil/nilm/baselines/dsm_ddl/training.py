"""Learns a home's super-states, their matrices, and a dictionary for each."""

from collections.abc import Callable

import numpy as np

from hil.errors import InputError
from hil.messages import Floats, Integers
from hil.nilm.baselines.dsm_ddl.binning import nearest_stage, peak_levels
from hil.nilm.baselines.dsm_ddl.dictionaries import learn, lift
from hil.nilm.baselines.dsm_ddl.features import EdgeDetector, Feature, describe, signal, windows
from hil.nilm.baselines.dsm_ddl.model import ATOMS, DictionaryModel, DsmDdlSettings, restore
from hil.nilm.baselines.dsm_ddl.overlap import separations
from hil.nilm.baselines.dsm_ddl.screening import count, observed_level
from hil.nilm.homes.household import Household
from hil.nilm.homes.protocols import OwnMethod


class DsmDdl(OwnMethod):
    """The method `dsm-ddl`; without `separability`, plain DDL. `model_noise` adds the unmetered load."""

    parse = staticmethod(restore)

    def __init__(
        self,
        household: Household,
        progress: Callable[[float], None] = lambda _: None,
        /,
        *,
        feature: Feature = "kle",
        separability: bool = True,
        model_noise: bool = True,
        screening: float = 0.5,
        sparsity: int = 1,
        loss: float = 0.1,
        edge_watts: float = 15.0,
    ) -> None:
        settings = DsmDdlSettings(feature, loss, sparsity, edge_watts, screening)
        super().__init__(_fit(household, settings, separability, model_noise))
        progress(1.0)


def _fit(
    household: Household, settings: DsmDdlSettings, separability: bool, model_noise: bool
) -> DictionaryModel:
    missing = np.isnan(household.watts)
    household = household[np.flatnonzero(~(missing & ~missing.all(axis=0)).any(axis=1))]
    mains, metered = household.mains, np.nan_to_num(household.watts)
    if not len(mains):
        raise InputError("dsm-ddl learns from readings that every submeter covers, and there are too few")
    loads = [*metered.T, (mains.watts - metered.sum(axis=1)).round(3) * model_noise]
    levels = [peak_levels(watts) for watts in loads]
    stages = np.column_stack([nearest_stage(*each) for each in zip(loads, levels, strict=True)])

    edges, restarts = EdgeDetector(settings.edge_watts).find(mains)
    spans = windows(edges, len(mains))
    settled = spans[:, -1]
    states, entered = np.unique(stages[settled], axis=0, return_inverse=True)
    entered = entered.reshape(-1)
    follows = ~np.isin(edges[1:], restarts)

    samples = signal(mains, settings.feature)[spans]
    height = 3 * float(np.linalg.norm(samples, axis=1).max()) or 1.0
    return DictionaryModel(
        mains.period,
        household.appliances,
        tuple(levels[:-1]),
        settings,
        states,
        count(entered[:-1][follows], entered[1:][follows]),
        count(entered, observed_level(mains.watts[settled])),
        height,
        _dictionaries(samples, entered, height, settings, separability),
        household.most_generated,
    )


def _dictionaries(
    samples: Floats, entered: Integers, height: float, settings: DsmDdlSettings, separability: bool
) -> Floats:
    def features(of: Floats) -> Floats:
        vectors = describe(of.reshape(-1, of.shape[-1]), settings.feature, settings.loss)
        return vectors.reshape(of.shape)

    order = np.lexsort((samples.sum(axis=1), entered))
    members = np.split(order, np.cumsum(np.bincount(entered))[:-1])
    centres = features(np.array([_centres(samples[rows]) for rows in members]))
    target = centres
    if separability:
        described = features(samples)
        target = centres + separations([described[rows] for rows in members], centres[:, 0])[:, None]
    return learn(lift(centres, height).swapaxes(1, 2), lift(target, height).swapaxes(1, 2), settings.sparsity)


def _centres(rising: Floats) -> list[Floats]:
    """The columns of Kᵢ: the mean of a super-state's windows, and that of each quarter of them by level."""
    whole = rising.mean(axis=0)
    return [whole, *(part.mean(axis=0) if len(part) else whole for part in np.array_split(rising, ATOMS - 1))]
