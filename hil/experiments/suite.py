"""The runs of several scenarios and seeds, and the folder of each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from numbers import Integral
from pathlib import Path

from hil.errors import InputError, option
from hil.scenario.loading import Scenario, reseeded

MOST_RUNS = 100_000


@dataclass(frozen=True)
class PlannedRun:
    scenario: Scenario
    """As it was loaded, with its first seed."""
    seed: int
    folder: Path | None

    def drawn(self) -> Scenario:
        return (
            self.scenario if self.seed == self.scenario.settings.seed else reseeded(self.scenario, self.seed)
        )


def plan_suite(scenarios: Sequence[Scenario], seeds: int | None, out: Path | None) -> list[PlannedRun]:
    """Return the runs in order. Only a single run without `seeds` is kept in `out` itself."""
    if seeds is None and len(scenarios) == 1:
        return [PlannedRun(scenarios[0], scenarios[0].settings.seed, out)]
    check_size(len(scenarios), 1 if seeds is None else seeds)
    return [
        PlannedRun(scenario, seed, out and out / name / (f"seed-{seed}" if seeds else ""))
        for scenario, name in zip(scenarios, _subfolders([each.name for each in scenarios]), strict=True)
        for seed in range(scenario.settings.seed, scenario.settings.seed + (seeds or 1))
    ]


def check_size(runs: int, seeds: int, workers: int | None = None) -> None:
    """Refuse numbers of seeds and workers that are none, or too many."""
    for name, number in {"seeds": seeds, "workers": 1 if workers is None else workers}.items():
        if not isinstance(number, Integral) or number < 1:
            raise InputError(f"{option(name)} should be at least 1, and a whole number")
    if runs * seeds > MOST_RUNS:
        raise InputError(f"{runs * seeds:,} runs are too many; one command plays {MOST_RUNS:,}")


def _subfolders(names: Sequence[str]) -> Iterator[str]:
    """Yield a folder name for each, safe on any system and distinct even where it ignores letter case."""
    taken: set[str] = set()
    for name in names:
        safe = re.sub(r"[^\w-]", "_", name)[:100]
        choices = (f"{safe}-{number}" if number > 1 else safe for number in count(1))
        choice = next(choice for choice in choices if choice.casefold() not in taken)
        taken.add(choice.casefold())
        yield choice
