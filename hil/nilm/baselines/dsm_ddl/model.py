"""What DSM-DDL learns of a home, and how it reads the mains with it (equations 22 to 24)."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, get_args

import numpy as np

from hil.errors import InputError
from hil.messages import Estimate, Floats, Integers, Readings
from hil.nilm.baselines.dsm_ddl.dictionaries import lift, reconstruction_errors
from hil.nilm.baselines.dsm_ddl.features import WINDOW, EdgeDetector, Feature, describe, signal, windows
from hil.nilm.baselines.dsm_ddl.screening import Count, Screen, observed_level
from hil.nilm.disaggregate.tracker import Decision, Proposal, SuperState, Tracker

ATOMS = 5


@dataclass(frozen=True)
class DsmDdlSettings:
    """The settings of training that disaggregation needs too."""

    feature: Feature
    loss: float
    sparsity: int
    edge_watts: float
    screening: float

    def __post_init__(self) -> None:
        for name, right, expected in (
            ("feature", self.feature in get_args(Feature), "kle, power or current"),
            ("loss", 0 <= self.loss < 1, "at least 0 and below 1"),
            ("sparsity", isinstance(self.sparsity, int) and 1 <= self.sparsity < ATOMS, "1, 2, 3 or 4"),
            ("edge_watts", 0 < self.edge_watts < np.inf, "above 0"),
            ("screening", 0 <= self.screening <= 1, "from 0 to 1"),
        ):
            if not right:
                raise InputError(f"dsm-ddl: {name} should be {expected}, not {getattr(self, name)!r}")


@dataclass(frozen=True, eq=False)
class DictionaryModel:
    period: float
    appliances: tuple[str, ...]
    stage_watts: tuple[tuple[float, ...], ...]
    settings: DsmDdlSettings
    states: Integers
    """A row per super-state: each appliance's stage, and then that of the unmetered load."""
    transitions: list[Count]
    observations: list[Count]
    height: float
    dictionaries: Floats
    most_generated: float = 0.0

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.transitions, self.observations, self.settings.screening)

    def start(self) -> "DictionaryDisaggregator":
        return DictionaryDisaggregator(self)

    def start_offline(self) -> None:
        """Return no stream, since the method never looks ahead."""

    def document(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "settings": asdict(self.settings),
            "states": self.states.tolist(),
            "dictionaries": self.dictionaries.tolist(),
        }


def restore(document: dict[str, Any]) -> DictionaryModel:
    try:
        model = DictionaryModel(
            float(document["period"]),
            tuple(map(str, document["appliances"])),
            tuple(tuple(map(float, levels)) for levels in document["stage_watts"]),
            DsmDdlSettings(**document["settings"]),
            np.array(document["states"], dtype=np.int64),
            [(int(state), int(to), int(times)) for state, to, times in document["transitions"]],
            [(int(state), int(level), int(times)) for state, level, times in document["observations"]],
            float(document["height"]),
            np.array(document["dictionaries"], dtype=np.float64),
            float(document.get("most_generated", 0)),
        )
        size, stages = len(model.states), [len(levels) for levels in model.stage_watts]
    except (KeyError, TypeError, OverflowError, InputError) as error:
        raise ValueError(f"a part is missing or wrong: {error}") from error
    if not (
        0 < model.period < np.inf
        and 0 < model.height < np.inf
        and 0 <= model.most_generated < np.inf
        and len(stages) == len(model.appliances)
        and all(0 <= watts < np.inf for levels in model.stage_watts for watts in levels)
        and model.states.shape == (size, len(stages) + 1)
        and ((model.states[:, :-1] >= 0) & (model.states[:, :-1] < stages)).all()
        and model.dictionaries.shape == (size, WINDOW + 1, ATOMS)
        and np.isfinite(model.dictionaries).all()
        and model.observations
        and all(0 <= state < size and times > 0 for state, _, times in model.observations + model.transitions)
        and all(0 <= to < size for _, to, _ in model.transitions)
    ):
        raise ValueError("its parts do not fit together")
    return model


@dataclass(frozen=True, slots=True)
class _Change:
    feature: Floats
    before: int | None
    """The observed level at the previous edge; None after a gap."""
    level: int


class DictionaryDisaggregator:
    """Decides at each edge, once its window is full, and holds that super-state until the next."""

    def __init__(self, model: DictionaryModel) -> None:
        self.events = 0
        self.candidates = 0
        """How many dictionaries were tried, over all `events`."""
        self._model = model
        self._states: list[SuperState] = [tuple(state) for state in model.states.tolist()]
        self._watts = np.zeros((len(model.states), len(model.appliances)))
        for column, levels in enumerate(model.stage_watts):
            self._watts[:, column] = np.take(levels, model.states[:, column])
        self._detector = EdgeDetector(model.settings.edge_watts)
        self._tracker = Tracker(self._propose, self._states[0], 0, beam=1, lag=0)
        self._level: int | None = None
        self._waiting = np.empty((0, 5))  # time, watts, the feature's signal, is an edge, follows a gap

    def estimate(self, readings: Readings | None) -> Estimate:
        rows = self._waiting if readings is None else np.vstack([self._waiting, self._marked(readings)])
        edges = np.flatnonzero(rows[:, 3])
        final = len(rows)
        if readings is not None and len(edges) and edges[-1] + WINDOW > final:
            edges, final = edges[:-1], int(edges[-1])
        rows, self._waiting = rows[:final], rows[final:].copy()
        decisions = self._track(rows, edges)
        states = np.repeat([each.memory for each in decisions], [each.readings for each in decisions] or 0)
        return self._estimate(rows[:, 0], rows[:, 1], states.astype(np.int64))

    def _marked(self, readings: Readings) -> Floats:
        edge, fresh = np.zeros((2, len(readings)))
        values = signal(readings, self._model.settings.feature)
        edges, restarts = self._detector.find(readings)
        edge[edges] = fresh[restarts] = 1
        return np.column_stack([readings.time, readings.watts, values, edge, fresh])

    def _track(self, rows: Floats, edges: Integers) -> list[Decision[int]]:
        if not len(edges):
            return self._tracker.hold(len(rows))
        settings, spans = self._model.settings, windows(edges, len(rows))
        features = lift(describe(rows[spans, 2], settings.feature, settings.loss), self._model.height)
        levels = observed_level(rows[spans[:, -1], 1]).tolist()
        lengths = np.diff(edges, append=len(rows)).tolist()
        decisions = self._tracker.hold(int(edges[0]))
        for feature, level, fresh, length in zip(features, levels, rows[edges, 4], lengths, strict=True):
            decisions += self._tracker.step(_Change(feature, None if fresh else self._level, level))
            decisions += self._tracker.hold(length - 1)
            self._level = level
        return decisions

    def _propose(self, _state: SuperState, _number: int, change: _Change) -> list[Proposal[int]]:
        model = self._model
        candidates = model.screen.candidates(change.before, change.level)
        self.events += 1
        self.candidates += len(candidates)
        errors = [0.0]
        if len(candidates) > 1:
            sample = change.feature[:, None]
            errors = reconstruction_errors(
                model.dictionaries[candidates], sample, model.settings.sparsity
            ).tolist()
        return [(error, self._states[each], each) for error, each in zip(errors, candidates, strict=True)]

    def _estimate(self, time: Floats, mains: Floats, states: Integers) -> Estimate:
        model, watts = self._model, self._watts[states]
        total, shown = watts.sum(axis=1), np.maximum(mains + model.most_generated, 0)
        watts *= np.divide(shown, total, out=np.ones_like(total), where=total > shown)[:, None]
        other = mains - np.minimum(total, shown)
        return Estimate(time, model.period, model.appliances, watts, model.states[states, :-1], other)
