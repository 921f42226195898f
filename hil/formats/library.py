"""The signature library on disk: versioned JSON, described in docs/identification.md."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from hil.errors import InputError
from hil.formats.outputs import StoredFormat
from hil.messages import Cycles
from hil.nilm.identify.evidence import Evidence
from hil.nilm.identify.library import Example, Library
from hil.nilm.power.cycles import HARMONICS

_FORMAT = StoredFormat("hil-library", 2, "signature library", "hil teach", "teach the appliances again")
_UNITS = {"voltage": 1e-3, "current": 1e-5}  # phasors are whole numbers of these volts and amperes
_WIDTH = 2 * (HARMONICS + 1)
# It checks and converts a row in half the time that numpy takes to convert it.
_ROW = struct.Struct(f"{_WIDTH}d")


def _whole_numbers(rows: Any) -> NDArray[np.floating]:
    """Return a row for each cycle, in single precision where that loses nothing."""
    with suppress(struct.error, TypeError):
        numbers = np.frombuffer(b"".join(starmap(_ROW.pack, rows))).reshape(-1, _WIDTH)
        if abs(numbers).max(initial=0) < 1e12:
            single = numbers.astype(np.float32)
            return single if np.array_equal(single, numbers) else numbers
    raise ValueError(f"each cycle should have {_WIDTH} whole numbers of at most twelve digits")


_Column = Annotated[list[float], AfterValidator(np.array)]
_Stage = Annotated[int, Field(ge=0, lt=1000)]


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True, slots=True)  # a model would take a kilobyte more for each example
class _StoredCycles:
    start: _Column
    end: _Column
    watts: _Column
    voltage: Annotated[Any, PlainValidator(_whole_numbers)]
    current: Annotated[Any, PlainValidator(_whole_numbers)]

    def __post_init__(self) -> None:
        if len({len(getattr(self, column)) for column in self.__slots__}) > 1:
            raise ValueError("its columns differ in length")

    def unpacked(self) -> Cycles:
        voltage, current = (
            np.multiply(getattr(self, name), unit, dtype=float).view(complex) for name, unit in _UNITS.items()
        )
        start, end, watts = map(np.asarray, (self.start, self.end, self.watts))
        return Cycles(start, end, end, watts, voltage, current)


class _PackedEvidence(Evidence):
    """Evidence that holds `_StoredCycles`, in half the memory, and unpacks them each time they are read."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value.unpacked() if isinstance(value, _StoredCycles) else value


class _StoredExample(_Stored):
    appliance: Annotated[str, Field(min_length=1)]
    direction: Literal["on", "off"]
    stages: tuple[_Stage, _Stage]
    watts: float
    rate: Annotated[float, Field(gt=0)]
    before: _StoredCycles
    after: _StoredCycles
    phase: Literal["L1", "L2", "L3"] | None = None  # version 1 has none


class _StoredLibrary(_Stored):
    examples: list[_StoredExample]


def read_library(path: Path) -> Library:
    with _FORMAT.validating(path):
        stored = _StoredLibrary.model_validate(_FORMAT.read(path, _compact))
    entered = None
    for number, example in enumerate(stored.examples):
        before, after = example.stages
        if before and entered != (example.appliance, before):
            raise InputError(
                f"{path}: the {_FORMAT.noun} is damaged at examples.{number}: "
                f"{example.appliance!r} leaves stage {before}, which it did not just enter; "
                "rename or remove all of a switching's edges together"
            )
        entered = example.appliance, after
    return Library(tuple(map(_restore, stored.examples)))


def write_library(path: Path, library: Library) -> None:
    _FORMAT.write(path, {}, examples=map(_store, library.examples))


def _store(example: Example) -> dict[str, object]:
    evidence = example.evidence

    def columns(cycles: Cycles) -> dict[str, object]:
        return {
            "start": np.round(cycles.start - evidence.time, 6).tolist(),
            "end": np.round(cycles.end - evidence.time, 6).tolist(),
            "watts": np.round(cycles.watts, 3).tolist(),
        } | {
            name: np.rint(np.ascontiguousarray(getattr(cycles, name)).view(float) / unit).astype(int).tolist()
            for name, unit in _UNITS.items()
        }

    return {
        "appliance": example.appliance,
        "direction": example.direction,
        "stages": [example.before, example.after],
        "watts": round(example.watts, 3),
        "phase": example.phase,
        "rate": float(evidence.rate),
        "before": columns(evidence.before),
        "after": columns(evidence.after),
    }


def _compact(parsed: dict[str, Any]) -> object:
    """Return a sound example with arrays, since its lists take five times the memory. All else stays."""
    with suppress(ValidationError):  # the whole library's validation tells where the fault lies
        return _StoredExample.model_validate(parsed) if "appliance" in parsed else parsed
    return parsed


def _restore(stored: _StoredExample) -> Example:
    evidence = _PackedEvidence(0.0, stored.rate, stored.before, stored.after)  # type: ignore[arg-type]
    return Example(stored.appliance, stored.direction, *stored.stages, stored.watts, evidence, stored.phase)
