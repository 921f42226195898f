"""How far a search may go, and which faults it may draw."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import get_type_hints

from pydantic import TypeAdapter, ValidationError

from hil.errors import InputError, option
from hil.experiments.stress.houses import CHANGES
from hil.sim.faults.kinds import Dropout, Fault, LateBlocks, LostBlocks, Sag, Timed
from hil.text import unknown
from hil.type_check import check_type

_FAULT: TypeAdapter[Fault] = TypeAdapter(Fault)
_POWER_CUT = 0.5
LONGEST_FAULT = 60


@dataclass(frozen=True)
class FaultScale:
    key: str
    """The fault's setting that says how strong it is."""
    strongest: float
    signed: bool = False


KINDS = {
    "noise_burst": FaultScale("amps", 0.05),
    "sag": FaultScale("depth", 0.1),
    "dropout": FaultScale("lasts", 0.5),
    "offset_drift": FaultScale("amps", 0.2, signed=True),
    "frequency_drift": FaultScale("hertz", 0.2, signed=True),
    "clock_error": FaultScale("ppm", 200, signed=True),
    "contact_bounce": FaultScale("settles", 0.01),
    "clipping": FaultScale("amps", 20),
    "lost_blocks": FaultScale("lasts", 0.5),
    "repeated_blocks": FaultScale("lasts", 0.5),
    "late_blocks": FaultScale("by", 0.5),
    "reordered_blocks": FaultScale("lasts", 0.5),
}


def make_fault(kind: str, strength: float, at: float = 0, lasts: float = 1, **more: str) -> Fault:
    timing = {} if kind == "clock_error" else {"at": at, "lasts": lasts}
    return _FAULT.validate_python({"kind": kind, **timing, KINDS[kind].key: strength, **more})


def strengths(kind: str, strongest: float) -> list[float]:
    """Return the strengths to draw from, mildest first. Clipping is milder at more amperes."""
    shares = (4, 2, 1.5, 1) if kind == "clipping" else (0.1, 0.2, 0.5, 1)
    signs = (1, -1) if KINDS[kind].signed else (1,)
    return [float(f"{sign * share * strongest:.6g}") for share in shares for sign in signs]


def end_of(fault: Fault) -> float:
    if not isinstance(fault, Timed):
        return 0
    return fault.until + (fault.by if isinstance(fault, LateBlocks) else 0)


def blinds(fault: Fault) -> bool:
    """Return whether no monitor could be asked to see an edge during the fault."""
    power_cut = isinstance(fault, Sag) and fault.depth > _POWER_CUT
    return power_cut or isinstance(fault, Dropout | LostBlocks | LateBlocks)


@dataclass(frozen=True)
class Limits:
    """The bounds within which a stress search draws its cases."""

    closest: float = 0.5
    """The fewest seconds from one switching's last edge to the next switching."""
    switchings: int = 8
    """The most switchings in a case."""
    at_once: int = 3
    """The most appliances that are on together."""
    faults: Mapping[str, float | None] = field(default_factory=lambda: dict.fromkeys(KINDS))
    """The kinds that may be drawn, each with its greatest strength, or None for the usual one."""
    house: Collection[str] = ()
    """The keys of the supply, the sensor and the appliances that may be drawn too, or `all`."""

    def __post_init__(self) -> None:
        if isinstance(self.house, str):
            object.__setattr__(self, "house", _parse_house(self.house))
        for name, hint in get_type_hints(Limits).items():
            no_faults = name == "faults" and isinstance(self.faults, Collection) and not self.faults
            check_type(name, getattr(self, name), Collection if no_faults else hint)
        check_range("closest", self.closest, 0.001, 7200)
        check_range("switchings", self.switchings, 1, 100)
        check_range("at_once", self.at_once, 1, 100)
        for kind in self.faults:
            if kind not in KINDS:
                raise InputError(f"{option('faults')}: {unknown('fault', kind, KINDS)}")
        for key in map(str, self.house):
            if key not in CHANGES:
                raise InputError(f"{option('house')}: {unknown('key', key, CHANGES)}")
        for kind, strongest in self.strongest.items():
            _check_strength(kind, strongest)

    @property
    def strongest(self) -> dict[str, float]:
        """Each kind's greatest strength, in a fixed order so that the user's does not change the search."""
        given = {kind: self.faults[kind] for kind in KINDS if kind in self.faults}
        return {kind: KINDS[kind].strongest if value is None else value for kind, value in given.items()}


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{option(name)} should be from {least:g} to {most:,}, not {value!r}")


def parse_faults(text: str) -> dict[str, float | None]:
    """Read `none`, or a list such as `sag=0.3,dropout` or `all,sag=0.3`."""
    faults: dict[str, float | None] = {}
    for entry in [] if text.strip() == "none" else text.split(","):
        kind, equals, strength = map(str.strip, entry.partition("="))
        if kind == "all" and not equals:
            faults = dict.fromkeys(KINDS) | faults
            continue
        try:
            faults[kind] = float(strength) if equals else None
        except ValueError:
            raise InputError(
                f"{option('faults', entry)}: should be KIND or KIND=NUMBER, as in sag=0.3"
            ) from None
    return faults


def _parse_house(text: str) -> tuple[str, ...]:
    """Read `none`, `all`, or a list such as `phases,phase`."""
    keys = tuple(map(str.strip, text.split(",")))
    return () if keys == ("none",) else tuple(CHANGES) if keys == ("all",) else keys


def _check_strength(kind: str, strongest: float) -> None:
    check_type(f"faults[{kind!r}]", strongest, float)
    where = option("faults", f"{kind}={strongest:g}") + f": `{KINDS[kind].key}`"
    if not strongest > 0:
        raise InputError(f"{where} should be above 0")
    if KINDS[kind].key == "lasts" and strongest > LONGEST_FAULT:
        raise InputError(f"{where} should be at most {LONGEST_FAULT}")
    try:
        for strength in reversed(strengths(kind, strongest)):
            make_fault(kind, abs(strength))
    except ValidationError as error:
        raise InputError(where + error.errors()[0]["msg"].removeprefix("Input")) from error
