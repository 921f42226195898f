"""Draws cases until one breaks an expectation, and shrinks it while it breaks the same one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import NoSuchExample

from hil.errors import ActorError
from hil.experiments.stress.cases import Case, Toggle, arrange, interrupted, shorter
from hil.experiments.stress.houses import keeping, with_settings
from hil.experiments.stress.judging import fair_checks
from hil.experiments.stress.limits import Limits, strengths
from hil.experiments.stress.strategies import cases, pauses
from hil.formats.home_model import StoredHome
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Library
from hil.runs.learning import Rehearsed, learn, rehearse
from hil.runs.play import play
from hil.runs.testbed import Testbed
from hil.scenario.loading import Scenario
from hil.scoring.result import Result
from hil.sources.simulation import timelines, true_edges
from hil.text import ShortRepr

SHRINKING_RUNS = 60
"""The most runs for Hypothesis's shrinking, and again for ours. Runs, not seconds, so that it repeats."""
SHRINKING_RUNS_OF_AN_ERROR = 15
"""The same for a case that breaks the run, where each may have to wait for a plug-in that hangs."""
ERROR = "error"
_DRAWS_PER_CASE = 3  # different draws often make the same case


@dataclass(frozen=True)
class Finding:
    """The smallest failing case that a search found."""

    scenario: Scenario
    """The shrunk case, with the one expectation that it breaks, or none if it crashes."""
    result: Result
    """The result of playing its file alone."""
    text: str
    file: Path | None


@dataclass(frozen=True, repr=False)
class Stress(ShortRepr):
    """What a stress search tried, and what it found."""

    scenario: str
    seed: int
    limits: Limits
    examples: int
    """How many different cases were judged, up to and with the first that failed."""
    shrinking_runs: int
    unmeasured: tuple[str, ...]
    """Expectations that no case could measure, if nothing was found."""
    notes: tuple[str, ...]
    finding: Finding | None

    @property
    def passed(self) -> bool:
        return not (self.finding or self.unmeasured)


class _Over(BaseException):
    """Ends the drawing. Hypothesis would take an `Exception` for a failure, and shrink it."""


class StressSearch:
    """A search that plays drawn cases until one fails, and then shrinks it."""

    def __init__(
        self, scenario: Scenario, limits: Limits, examples: int, progress: Callable[[float], None] | None
    ) -> None:
        self._scenario, self._limits, self._most, self._progress = scenario, limits, examples, progress
        self._strategy = cases(scenario, limits)
        self._failures: dict[tuple[Case, tuple[str, ...]], list[str]] = {}
        self._allowance = 0
        self._rehearsed: Rehearsed = {}
        self._home: StoredHome | Household | Library | None = None
        self._chance = Random(scenario.settings.seed)
        self._crashed: Case | None = None
        """The interrupted case that ended the search."""
        self.target: str | None = None
        """The metric that broke first, or ERROR."""
        self.measured: set[str] = set()
        self.examples = self.unjudged = self.shrinking_runs = 0

    def run(self) -> Scenario | None:
        """Return the smallest failing scenario that it finds, if any."""
        if self._scenario.settings.sensor.period:
            self._home, _ = learn(Testbed(self._scenario), lambda share: None)
        for name in self._scenario.models:
            alone = keeping(self._scenario, [name])
            try:
                self._taught(alone)
            except ActorError:
                self.target = ERROR
                return arrange([Toggle(name, 0)], alone, self._limits).applied_to(alone)
        settings = hypothesis.settings(
            max_examples=_DRAWS_PER_CASE * self._most,
            database=None,
            deadline=None,
            derandomize=False,
            phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
            verbosity=hypothesis.Verbosity.quiet,
        )
        with _temporary_hypothesis_home(), suppress(NoSuchExample, _Over):
            chance = Random(self._scenario.settings.seed)
            case = hypothesis.find(self._strategy, self._drawn_fails, settings=settings, random=chance)
            return self._without_unused_appliances(self._tidied(case))
        return self._without_unused_appliances(self._tidied(self._crashed)) if self._crashed else None

    def _drawn_fails(self, case: Case) -> bool:
        """Return whether a case fails. An interrupted one that crashed is not for Hypothesis to shrink."""
        if self._crashed or (not self.target and self.examples >= self._most):
            raise _Over
        return self._fails(case)

    def _fails(self, case: Case, without: Sequence[str] = ()) -> bool:
        key = case, tuple(without)
        if key not in self._failures:
            if self.target and self.shrinking_runs >= self._allowance:
                return False
            self._failures[key] = self._play(*key)
            if self._failures[key] and not self.target:
                self.target = self._failures[key][0]
                self._allow_more()
        return self.target in self._failures[key]

    def _allow_more(self) -> None:
        more = SHRINKING_RUNS_OF_AN_ERROR if self.target == ERROR else SHRINKING_RUNS
        self._allowance = self.shrinking_runs + more

    def _taught(self, scenario: Scenario) -> Library | StoredHome | Household | None:
        """Return what the monitor learns. Appliances are rehearsed alone, so each installation only once."""
        if scenario.settings.sensor.period:
            return self._home
        names = scenario.settings.pipeline.names_appliances
        return rehearse(scenario, self._rehearsed) if names else Library()

    def _scenario_of(self, case: Case, without: Sequence[str]) -> Scenario:
        scenario = case.applied_to(self._scenario)
        return keeping(scenario, [name for name in scenario.models if name not in without])

    def _play(self, case: Case, without: Sequence[str]) -> list[str]:
        """Play a case, and return the metrics that it broke, or ERROR."""
        self.shrinking_runs += bool(self.target)
        self.examples += not self.target
        if self._progress:
            share = self.examples / self._most
            self._progress(share + (1 - share) * min(self.shrinking_runs / (2 * SHRINKING_RUNS), 1))
        scenario = self._scenario_of(case, without)
        try:
            taught = self._taught(scenario)
        except ActorError:
            return [ERROR]
        if (result := play(scenario, taught)).error:
            return [ERROR]
        edges = true_edges(timelines(scenario, scenario.models))
        checks = list(fair_checks(result, edges, case.house, self._limits))
        self.measured.update(check.metric for check in checks)
        broken = [check.metric for check in checks if not check.passed]
        if not (broken or self.target or result.period):
            cut = interrupted(case, edges, self._limits, self._chance)
            if play(self._scenario_of(cut, without), taught).error:
                self._crashed, self.target = cut, ERROR
        if not (checks or self.target):
            self.examples, self.unjudged = self.examples - 1, self.unjudged + 1
        return broken

    def _tidied(self, case: Case) -> Case:
        """Shrink a case further: Hypothesis does not know that a switch-on and its switch-off go together."""
        self._allow_more()
        while True:
            candidates = shorter(case) if case.interrupted else self._simpler(case)
            if (simpler := next(filter(self._fails, candidates), None)) is None:
                return case
            case = simpler

    def _simpler(self, case: Case) -> Iterator[Case]:
        for change in case.house:
            others = [other for other in case.house if other is not change]
            yield arrange(case.toggles, self._scenario, self._limits, others)
        for toggles in self._fewer_or_milder(case.toggles):
            yield arrange(toggles, self._scenario, self._limits, case.house)

    def _fewer_or_milder(self, toggles: Sequence[Toggle]) -> Iterator[list[Toggle]]:
        places = range(len(toggles))
        pairs = [(a, b) for a, b in combinations(places, 2) if toggles[a].appliance == toggles[b].appliance]
        for dropped in [*pairs, *((place,) for place in reversed(places))]:
            if len(dropped) < len(toggles):
                yield [toggles[place] for place in places if place not in dropped]
        for place, toggle in enumerate(toggles):
            for milder in self._milder(toggle):
                yield [*toggles[:place], milder, *toggles[place + 1 :]]

    def _milder(self, toggle: Toggle) -> Iterator[Toggle]:
        if fault := toggle.fault:
            yield replace(toggle, fault=None)
            levels = strengths(fault.kind, self._limits.strongest[fault.kind])
            for strength in levels[: levels.index(fault.strength)]:
                yield replace(toggle, fault=replace(fault, strength=strength))
        for pause in pauses(self._scenario, self._limits):
            if pause == toggle.pause:
                break
            yield replace(toggle, pause=pause)

    def _without_unused_appliances(self, case: Case) -> Scenario:
        """Return the case's scenario, with an unswitched appliance only if the failure needs it.

        A smart meter's monitor has learned from them all, so there they all stay.
        """
        switched, unneeded = {step.appliance for step in case.steps}, list[str]()
        names = () if self._scenario.settings.sensor.period else case.applied_to(self._scenario).models
        self._allowance = self.shrinking_runs + len(names)
        for name in names:
            if name not in switched and self._fails(case, [*unneeded, name]):
                unneeded.append(name)
        found = self._scenario_of(case, unneeded)
        expect = {m: limit for m, limit in found.settings.expect.items() if m == self.target}
        return with_settings(found, expect=expect)


@contextmanager
def _temporary_hypothesis_home() -> Iterator[None]:
    """Keep Hypothesis's caches, which it writes even without a database, out of the working folder."""
    usual = storage_directory(intent_to_write=False).path
    with TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(usual)
