"""Tells from a meter table's headings each column's unit, and which are the mains and the appliances."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hil.errors import InputError, option
from hil.formats.headings import find_column, words
from hil.formats.meters.layout import MeterFile, TableLayout
from hil.text import unknown

_UNITS = {
    "kwh/h": "kW",
    "wh/h": "W",
    **dict.fromkeys(("w", "watt", "watts"), "W"),
    **dict.fromkeys(("kw", "kilowatt", "kilowatts"), "kW"),
    "wh": "Wh",
    "kwh": "kWh",
}
_UNIT = re.compile(rf"[\s_/,]*(\bin )?[(\[]?(?<![^\W_])({'|'.join(_UNITS)})(?![^\W_])[)\]]?", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"[(\[](m?v|m?a|k?va|k?varh?|hz|%|°.|m3|m³|mwh?|[km]?j)[)\]]", re.IGNORECASE)
_NOT_POWER = re.compile(
    r"\b(volt(s|age)?|vrms|irms|amp(s|eres?)|current(?! (power|consumption))|intensity|frequency|hz|pf|factor"
    r"|reactive|k?var|temp(erature)?|humidity|cost|price|issues|index|id|unnamed|rssi|battery level)\b"
)
_NOT_A_LOAD = re.compile(r"\b(returned|export(ed)?|feed|generation|production|pv|apparent|k?va|min|max)\b")
_MAINS = (
    r"mains?( ?l?\d+)?|aggregate",
    r".*\b(mains|aggregate)\b.*",
    r".*\b(total|house|household|home|grid|site|global|use)\b.*",
    r"((active|real) )?(power|consumption|demand|usage)",
)
_LEG = re.compile(r"mains? ?l?\d+")
_PHASE = re.compile(r"((mains?|power) )?(l|leg ?|phase ?)[123abc]( power)?")


@dataclass(frozen=True)
class Columns:
    mains: tuple[str, ...]
    appliances: dict[str, str]
    """The appliance's name for each submeter's heading."""
    current: str | None


def stated_unit(heading: str) -> str | None:
    found = _UNIT.findall(heading)
    return _UNITS[found[-1][1].casefold()] if found else None


def is_energy(heading: str) -> bool:
    if unit := stated_unit(heading):
        return unit.endswith("h")
    return "energy" in words(heading).split() and "power" not in words(heading).split()


def may_be_power(heading: str) -> bool:
    """Return whether the column may hold power or energy."""
    if stated_unit(heading):
        return "reactive" not in words(heading)
    name = words(heading)
    return name not in ("", "v", "i", "u") and not (_NOT_POWER.search(name) or _OTHER_UNIT.search(heading))


def choose(file: MeterFile, layout: TableLayout) -> Columns:
    names = file.names
    current = _find(layout.current, names) if layout.current else None
    asked = {_find(name, names): name for name in layout.appliances or ()}
    free = [name for name in names if may_be_power(name) and name != current and name not in asked]
    loads = [name for name in free if not _NOT_A_LOAD.search(words(name))]
    mains = file.mains or tuple(_find(name, names) for name in layout.mains or ()) or _mains(loads or free)
    named = [*mains, *asked, current]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is named twice among {option('mains')}, {option('appliances')} and "
            f"{option('current')}"
        )
    if layout.appliances is not None:
        return Columns(mains, asked, current)
    others = [name for name in loads if name not in mains and is_energy(name) == is_energy(mains[0])]
    others = [name for name in others if not _PHASE.fullmatch(words(_bare(name)))]
    bare = list(map(_bare, others))
    unique = {
        name: short if bare.count(short) == 1 else name for name, short in zip(others, bare, strict=True)
    }
    return Columns(mains, unique, current)


def _bare(heading: str) -> str:
    """Return a heading without its unit, Home Assistant's prefix, or the `'` that escapes a formula."""
    return re.sub(r"^sensor\.|^'(?=[-=+@])", "", _UNIT.sub("", heading)).strip() or heading


def _find(wanted: str, names: Sequence[str]) -> str:
    if (found := find_column(wanted, names, words, _bare)) is None:
        raise InputError(unknown("column", wanted, names))
    return found


def _mains(names: Sequence[str]) -> tuple[str, ...]:
    if not names:
        raise InputError(f"has no column of power or energy for the mains; name one with {option('mains')}")
    power = [name for name in names if not is_energy(name)]
    for pattern in _MAINS:
        found = [name for name in names if re.fullmatch(pattern, words(_bare(name)))]
        found = [name for name in found if name in power] or found
        if len(found) == 1 or (found and all(_LEG.fullmatch(words(_bare(name))) for name in found)):
            return tuple(found)
        if found:
            break
    if len(names) == 1:
        return (names[0],)
    raise InputError(
        f"which column is the mains? Name it with {option('mains')}, or several that add up: "
        f"{', '.join(names)}"
    )
