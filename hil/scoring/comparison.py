"""Two sets of results, paired by scenario and seed: is the new monitor worse than the old?"""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Literal, get_args

from hil.errors import InputError
from hil.messages import Direction
from hil.scoring.metrics import METRICS, is_share
from hil.scoring.outcomes import Outcome, paired
from hil.scoring.paired import FEWEST_SEEDS, Change, Margins, changes, unmeasured
from hil.scoring.result import Result
from hil.scoring.stored import StoredResult
from hil.tabular import Columns, Tabular, attributes

AnyResult = Result | StoredResult
Runs = dict[str, dict[int, AnyResult]]
"""Results by scenario and seed."""
Pair = tuple[AnyResult, AnyResult]
_SAME_ALARM = 0.1  # seconds within which two runs' false alarms are one
_SEVERITY = {"right": 0, "wrong stage": 1, "misnamed": 2, "missed": 3}
_MOST_SEEDS_NAMED = 5


@dataclass(frozen=True)
class Regression:
    """An edge that the new monitor misses or misnames and the old one did not, or a new false alarm."""

    scenario: str
    seed: int
    outcome: Outcome
    command: str | None
    """The command that plays the new run again, if its scenario and plug-ins came from files."""


@dataclass(frozen=True)
class Problem:
    """What is wrong with a scenario's runs, apart from their figures."""

    scenario: str
    kind: Literal["missing", "error", "unmeasured", "signal", "seeds"]
    """The first three make the new monitor worse. With the others, the runs cannot be compared."""
    text: str
    command: str | None = None

    @property
    def verdict(self) -> Literal["worse", "undecided"]:
        return "undecided" if self.kind in ("signal", "seeds") else "worse"


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """How a new monitor's runs differ from an old one's. As a table, it is its `changes`."""

    scenarios: tuple[str, ...]
    seeds: tuple[int, ...]
    pairs: int
    differences: tuple[str, ...]
    """What the two were played with, where that differs."""
    changes: tuple[Change, ...]
    regressions: tuple[Regression, ...]
    mended: int
    """How many of the old monitor's mistakes the new one does not make."""
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
    passed: tuple[int, ...]
    """How many of the paired runs passed: the old ones, and the new."""

    @property
    def verdict(self) -> Literal["worse", "same", "better", "undecided"]:
        """`same` means no change beyond chance and the margins. A loss outweighs any gain."""
        judged = {change.judgement for change in self.changes}
        if any(problem.kind == "signal" for problem in self.problems):
            return "undecided"
        if "worse" in {*judged, *(problem.verdict for problem in self.problems)}:
            return "worse"
        if (
            self.problems
            or "too few seeds" in judged
            or not self.changes
            or self._fewest_seeds < FEWEST_SEEDS
        ):
            return "undecided"
        return "better" if "better" in judged else "same"

    @property
    def reason(self) -> str:
        """The verdict's grounds, in one line."""
        if differing := [problem.scenario for problem in self.problems if problem.kind == "signal"]:
            return f"the signals differ in {', '.join(differing)}"
        verdict = self.verdict
        if verdict == "undecided" and self.problems:
            apart = ", ".join(problem.scenario for problem in self.problems)
            return f"the two sides played different seeds of {apart}, and too few in common"
        if verdict == "undecided":
            return f"too few runs to tell: {self._doubt}"
        if verdict == "same":
            equal = all(change.judgement == "equal" for change in self.changes)
            doubtful = _listed(_names(list(filter(_in_doubt, self.changes))))
            hint = f"; more seeds would tell about {doubtful}" if doubtful else ""
            return (
                "every metric is equal" if equal else f"no metric changed beyond chance and its margin{hint}"
            )
        grounds = [f"{problem.scenario} {problem.text}".partition("\n")[0] for problem in self.problems]
        return _listed([*grounds, *_names([each for each in self.changes if each.judgement == verdict])])

    @property
    def _fewest_seeds(self) -> int:
        """The fewest seeds of a scenario with a new mistake. The metrics hide one that replaces another."""
        seeds: dict[str | None, int] = {}
        for each in self.changes:
            seeds[each.scenario] = max(each.seeds, seeds.get(each.scenario, 0))
        return min(
            (seeds.get(own.scenario, len(self.seeds)) for own in self.regressions), default=FEWEST_SEEDS
        )

    @property
    def _doubt(self) -> str:
        """What more seeds must settle: a loss, if there is one."""
        unsettled = (each for each in self.changes if each.judgement == "too few seeds")
        first = max(unsettled, key=lambda each: each.worse_seeds / each.seeds, default=None)
        seeds = len(self.seeds) if len(self.seeds) < FEWEST_SEEDS else self._fewest_seeds
        if not first or len(self.seeds) < FEWEST_SEEDS:
            return f"it takes {FEWEST_SEEDS} seeds in both, not {seeds}"
        [name] = _names([first])
        if first.seeds < FEWEST_SEEDS:
            return f"{name} takes {FEWEST_SEEDS} seeds in both, not {first.seeds}"
        if 0 < first.worse_seeds < first.seeds:
            return (
                f"{name} is worse on {first.worse_seeds} seeds and better on none, which may still be chance"
            )
        return (
            f"{name} is {'worse' if first.worse_seeds else 'better'} on every seed, which may still be chance"
        )

    def columns(self) -> Columns:
        return attributes(self.changes, (own.name for own in fields(Change)))

    def __repr__(self) -> str:
        moved = (each for each in self.changes if each.judgement in ("worse", "better") and not each.scenario)
        lines = [f"{each.metric}: {each.old:.4g} to {each.new:.4g}, {each.judgement}" for each in moved]
        return (
            "\n ".join(
                [f"<Comparison of {self.pairs} pairs of runs: {self.verdict}; {self.reason}", *lines[:8]]
            )
            + ">"
        )


def _in_doubt(change: Change) -> bool:
    """Return whether a loss within chance is on every seed, or is pooled and beyond its own interval."""
    if change.judgement != "within chance":
        return False
    if change.worse_seeds == change.seeds >= FEWEST_SEEDS:
        return True
    if change.scenario or change.metric not in METRICS or change.low is None or change.high is None:
        return False
    return change.high < 0 if is_share(change.metric) else change.low > 0


def _names(moved: Sequence[Change]) -> list[str]:
    """Return the metrics' names, with the scenario of each that is not also there pooled."""
    overall = dict.fromkeys(each.metric for each in moved if not each.scenario)
    return [*overall, *(f"{each.metric} in {each.scenario}" for each in moved if each.metric not in overall)]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if names[6:] else "")


def by_scenario(results: Iterable[AnyResult], source: object) -> Runs:
    runs: Runs = defaultdict(dict)
    for result in results:
        if result.seed in runs[result.scenario]:
            raise InputError(
                f"{source}: holds two runs of {result.scenario} on seed {result.seed}; keep one night's runs "
                "in a file, and give each scenario its own name"
            )
        runs[result.scenario][result.seed] = result
    return dict(runs)


def compare_runs(old: Runs, new: Runs, margins: Margins) -> Comparison:
    pairs: dict[str, list[Pair]] = {}
    problems = [Problem(name, "missing", "is missing from the new runs") for name in old if name not in new]
    notes = [f"{name} has no old runs, so it is not compared." for name in new if name not in old]
    for name in filter(new.__contains__, old):
        both = [(old[name][seed], new[name][seed]) for seed in sorted(old[name].keys() & new[name].keys())]
        sound = [pair for pair in both if not (pair[0].error or pair[1].error)]
        own = list(_problems(name, both, sound, margins))
        if len(both) < min(len(old[name]), FEWEST_SEEDS):  # as after a suite that was interrupted
            text = f"has {len(both) or 'no'} seed{'s' * (len(both) > 1)} that both played"
            own.append(Problem(name, "seeds", text))
        problems += own
        if sound and not any(problem.kind == "signal" for problem in own):
            pairs[name] = sound
        if lone := old[name].keys() ^ new[name].keys():
            notes.append(f"{name} is not compared on {_seeds(lone)}, which only one side played.")
        if broken := [before.seed for before, _ in both if before.error]:
            notes.append(f"{name} is not compared on {_seeds(broken)}, where the old run broke.")
    for name in new:
        unpaired = [run for seed, run in new[name].items() if run.error and seed not in old.get(name, ())]
        problems += _errors(name, unpaired)
    every = [pair for own in pairs.values() for pair in own]
    if any(None in (before.signal, after.signal) for before, after in every):
        notes.append("Some results hold no checksum of their samples, so only their true edges were checked.")
    return Comparison(
        scenarios=tuple(pairs),
        seeds=tuple(sorted({before.seed for before, _ in every})),
        pairs=len(every),
        differences=_differences(
            (old[name][min(old[name])], new[name][min(new[name])]) for name in old if name in new
        ),
        changes=changes(pairs, margins),
        regressions=tuple(
            Regression(after.scenario, after.seed, outcome, after.provenance.command(after.seed))
            for before, after in every
            for outcome in _new_mistakes(before, after)
        ),
        mended=sum(len(_new_mistakes(after, before)) for before, after in every),
        problems=tuple(problems),
        notes=tuple(notes),
        passed=tuple(sum(pair[side].verdict == "pass" for pair in every) for side in (0, 1)),
    )


def _problems(name: str, both: Sequence[Pair], sound: Sequence[Pair], margins: Margins) -> Iterator[Problem]:
    yield from _errors(name, [after for before, after in both if after.error and not before.error])
    if differing := [before.seed for before, after in sound if not _same_signal(before, after)]:
        text = f"has other samples, true edges, tolerance or groups on {_seeds(differing)}"
        yield Problem(name, "signal", text)
        return
    if lost := unmeasured(sound, margins):
        seeds = {seed for own in lost.values() for seed in own}
        first = next(after for _, after in sound if after.seed in seeds)
        text = f"no longer measures {', '.join(sorted(lost))} on {_seeds(seeds)}"
        yield Problem(name, "unmeasured", text, first.provenance.command(first.seed))


def _errors(name: str, broken: Sequence[AnyResult]) -> Iterator[Problem]:
    for first in broken[:1]:
        text = f"breaks on {_seeds(run.seed for run in broken)}: {first.error}"
        yield Problem(name, "error", text, first.provenance.command(first.seed))


def _same_signal(old: AnyResult, new: AnyResult) -> bool:
    if old.signal and new.signal:
        return old.signal == new.signal
    edges = [
        sorted((round(edge.earliest, 6), edge.appliance or "") for edge in run.truth) for run in (old, new)
    ]
    return edges[0] == edges[1] and (old.duration, old.rate) == (new.duration, new.rate)


def _new_mistakes(old: AnyResult, new: AnyResult) -> list[Outcome]:
    if (edges := paired(old.outcomes, new.outcomes)) is None:
        return []
    mistakes = [
        after for before, after in edges if _SEVERITY.get(after.kind, 0) > _SEVERITY.get(before.kind, 2)
    ]
    for direction in get_args(Direction):
        known = deque(each.time for each in _alarms(old, direction))
        for alarm in _alarms(new, direction):
            while known and alarm.time - known[0] > _SAME_ALARM:
                known.popleft()
            if known and known[0] - alarm.time <= _SAME_ALARM:
                known.popleft()
            else:
                mistakes.append(alarm)
    return sorted(mistakes, key=lambda each: each.time)


def _alarms(run: AnyResult, direction: Direction) -> list[Outcome]:
    """Return the false alarms in one direction, in order of time as all outcomes are."""
    return [each for each in run.outcomes if each.kind == "false" and each.direction == direction]


def _differences(pairs: Iterable[Pair]) -> tuple[str, ...]:
    lines = []
    for pair in pairs:
        old, new = map(_played_with, pair)
        changed = (key for key in old | new if old and new and old.get(key) != new.get(key))
        lines += [f"{key}: {old.get(key, 'not set')} -> {new.get(key, 'not set')}" for key in changed]
    return tuple(dict.fromkeys(lines))


def _played_with(result: AnyResult) -> dict[str, str]:
    provenance = result.provenance
    facts = {"hil": provenance.hil} if provenance.hil else {}
    for each in provenance.algorithms:
        role = f"{each.role} {each.name}" if each.role in ("filter", "sink") else each.role
        settings = "".join(f" {key}={json.dumps(value)}" for key, value in each.settings.items())
        facts[role] = each.name + (f" ({each.digest[:8]})" if each.digest else "") + settings
    return facts | {
        key: json.dumps(own) for key, own in provenance.set.items() if not key.startswith("pipeline")
    }


def _seeds(seeds: Iterable[int]) -> str:
    listed = sorted(seeds)
    more = f" and {len(listed) - _MOST_SEEDS_NAMED:,} more" if listed[_MOST_SEEDS_NAMED:] else ""
    return f"seed{'s' if listed[1:] else ''} {', '.join(map(str, listed[:_MOST_SEEDS_NAMED]))}{more}"
