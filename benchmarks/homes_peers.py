"""The default's energy accuracy on measured homes, beside its peers', and what its tracker is worth."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from benchmarks.homes_data import divided, under
from benchmarks.peers.regression import Regression
from benchmarks.tables import Table
from hil.messages import Estimate, Integers
from hil.nilm.baselines.dsm_ddl import DsmDdl
from hil.nilm.homes.boosted import Boosted
from hil.nilm.homes.boosted.model import BoostedHome, BoostedStream
from hil.nilm.homes.household import Household
from hil.nilm.homes.protocols import read_whole
from hil.scoring.energy import score_usage

_MODES = {"file": True, "streaming": False}


def comparison(homes: Mapping[str, Household]) -> Iterator[Table]:
    scores, tracker = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for home in homes.values():
        learning, test = divided(home)
        model = _learned(learning)
        without = replace(model, balance=replace(model.balance, weight=0, excess=0))
        for mode, offline in _MODES.items():
            ours, plain = (read_whole(BoostedStream(each, offline), test.mains) for each in (model, without))
            scores[f"`boosted`, {mode}"].append(f"{_accuracy(ours, test):.3f}")
            gain = _accuracy(ours, test) - _accuracy(plain, test)
            tracker[f"Energy accuracy, {mode}"].append(f"{gain:+.3f}")
            fewer = _switchings(ours.stages) / max(_switchings(plain.stages), 1) - 1
            tracker[f"Switchings, {mode}"].append(f"{fewer:+.0%}")
        for name, estimate in _peers(learning, test):
            scores[name].append(f"{_accuracy(estimate, test):.3f}")
        learning, test = divided(under("Clean", home))
        clean = read_whole(BoostedStream(_learned(learning), offline=True), test.mains)
        scores["Clean: `boosted`, file"].append(f"{_accuracy(clean, test):.3f}")
        clean = read_whole(DsmDdl(learning), test.mains)
        scores["Clean: `dsm-ddl`"].append(f"{_accuracy(clean, test):.3f}")
    yield Table("Homes: energy accuracy", ["Method", *homes], [[name, *row] for name, row in scores.items()])
    yield Table(
        "Homes: tracker", ["The tracker's effect", *homes], [[name, *row] for name, row in tracker.items()]
    )


def _learned(household: Household) -> BoostedHome:
    model = Boosted(household).model
    assert isinstance(model, BoostedHome)
    return model


def _peers(learning: Household, test: Household) -> Iterator[tuple[str, Estimate]]:
    if find_spec("torch"):
        from benchmarks.peers.seq2point import Seq2Point

        yield "Sequence to point, file", Seq2Point(learning).estimate_all(test.mains)
    yield "Boosted regression, streaming", Regression(learning).estimate_all(test.mains)
    yield "`dsm-ddl`, streaming", read_whole(DsmDdl(learning), test.mains)


def _accuracy(estimate: Estimate, test: Household) -> float:
    scores = score_usage(test.watts, estimate.watts, test.appliances, [[0.0]] * len(test.appliances))
    return np.nan if (share := scores.overall.energy_accuracy) is None else share


def _switchings(stages: Integers) -> int:
    return int(np.count_nonzero(np.diff(stages > 0, axis=0)))
