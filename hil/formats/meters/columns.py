"""Chooses a meter table's mains and submeters: by the options, the headings and, in doubt, the values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from hil.errors import InputError, option
from hil.formats.headings import find_column, words
from hil.formats.meters.headings import (
    WHOLE,
    bare,
    is_apparent,
    is_energy,
    is_leg,
    may_be_power,
    role,
    stated_unit,
    unknown_unit,
)
from hil.formats.meters.layout import ColumnGroup, MeterFile, TableLayout
from hil.formats.meters.plausibility import is_numbering, step_ratio
from hil.nilm.homes.household import generates
from hil.text import unknown

FLOWS = ("export", "generation")
_SYMBOLS_BESIDE_P = ("f", "q", "s", "pt", "qt", "st")  # frequency, vars, volt-amperes, and totals
_Read = Callable[[str], ColumnGroup]


@dataclass(frozen=True)
class Columns:
    mains: dict[str, int]
    """The sign with which each heading adds to the mains."""
    appliances: dict[str, str]
    """The appliance's name for each submeter's heading."""
    current: str | None
    unused: tuple[str, ...]
    """The other columns of numbers, unless the options name the submeters."""


def choose(file: MeterFile, layout: TableLayout, known: Sequence[str]) -> Columns:
    """Return the columns in use. One that is headed exactly as a `known` appliance is that appliance."""
    names, read = file.names, cache(lambda name: file.read([name])[0])
    _refuse_unread(file, layout)
    current = _find(layout.current, names) if layout.current else None
    asked = {_find(name, names): name for name in layout.appliances or ()}
    free = [name for name in names if name != current and name not in asked]
    unnamed = [name for name in free if name not in known] or free
    legs = (
        [(name, 1) for name in file.mains or ()]
        or _signed(layout.mains or (), names)
        or _mains(unnamed, read)
    )
    mains, named = dict(legs), [*(name for name, _ in legs), *asked, current]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is named twice among {option('mains')}, {option('appliances')} and "
            f"{option('current')}"
        )
    if layout.appliances is not None:
        return Columns(mains, asked, current, ())
    rest, first = [name for name in free if name not in mains], next(iter(mains))
    energy = "h" in layout.unit if layout.unit else bool(is_energy(first))
    alike = [
        name for name in rest if is_energy(name) in (None, energy) and is_apparent(name) <= is_apparent(first)
    ]
    units_stated = bool(stated_unit(first)) and any(map(stated_unit, rest))
    submeters = [
        name
        for name in rest
        if name in known or (name in alike and _is_submeter(name, first, units_stated, read))
    ]
    short = [name if name in known else bare(name) for name in submeters]
    unique = {
        name: own if short.count(own) == 1 else name for name, own in zip(submeters, short, strict=True)
    }
    return Columns(mains, unique, current, tuple(name for name in rest if name not in unique))


def _refuse_unread(file: MeterFile, layout: TableLayout) -> None:
    """Refuse a column without numbers that an option names, or that leaves only appliances for the mains."""
    given = [*(layout.mains or ()), *(layout.appliances or ()), *filter(None, [layout.current])]
    needed = [find_column(name, [*file.names, *file.unread], words, bare) for name in given]
    if not layout.mains and not any(role(name) in (*WHOLE, "part") for name in file.names):
        roles = {"empty": WHOLE, "text": ("mains",)}  # a text under `Site` is its name
        needed += [name for name, kind in file.unread.items() if role(name) in roles[kind]]
    for name in filter(None, needed):
        if kind := file.unread.get(name):
            raise InputError(
                f"{name!r} has no readings" + ", but text in place of numbers" * (kind == "text")
            )


def _find(wanted: str, names: Sequence[str]) -> str:
    found = find_column(wanted, names, str.casefold, bare) or find_column(wanted, names, words, bare)
    if found is None and (entity := f"sensor.{wanted}") in names:
        return entity
    if found is None:
        raise InputError(unknown("column", wanted, names))
    return found


def _signed(given: Sequence[str], names: Sequence[str]) -> list[tuple[str, int]]:
    """Return the columns that `--mains` names, with their signs. A heading may have a comma of its own."""
    if whole := [name for name in names if "," in name and words(name) == words(" ".join(given))]:
        return [(whole[0], 1)]
    return [
        (name, 1) if name in names else (_find(name.removeprefix("-"), names), -1 if name[:1] == "-" else 1)
        for name in given
    ]


def _mains(names: Sequence[str], read: _Read) -> list[tuple[str, int]]:
    """Return the columns that the headings leave no doubt of, less the export that has its own."""
    possible = list(filter(may_be_power, names))
    if not possible:
        raise InputError(
            f"has no column of power or energy for the mains{' among ' * bool(names)}{', '.join(names)}; "
            f"name one with {option('mains')}"
        )
    found = (
        _best([name for name in possible if role(name) == "mains"])
        or _best(list(filter(is_leg, possible)))
        or _best([name for name in possible if role(name) in WHOLE])
        or [
            name for name in possible if role(name) not in FLOWS and not is_numbering(read(name).values[:, 0])
        ]
        or possible
    )
    exports = [name for name in possible if role(name) == "export" and name not in found]
    exports = [name for name in exports if bool(is_energy(name)) == bool(is_energy(found[0]))]
    if (
        exports
        and len(found) == 1
        and role(found[0]) in ("import", "power", "part")
        and not (read(found[0]).values < 0).any()
    ):
        totals = {name: np.nansum(read(name).values) for name in exports}
        exported = [(name, -1 if total > 0 else 1) for name, total in totals.items() if total]
        if len(exported) < 2:
            return [(found[0], 1), *exported]
    elif len(found) == 1 or all(map(is_leg, found)):
        return [(name, 1) for name in found]
    raise InputError(
        f"which column is the mains? Name it with {option('mains')}, or several that add up"
        f"{', with a minus sign before export' * bool(exports)}: {', '.join(possible)}"
    )


def _best(names: list[str]) -> list[str]:
    """Return those of known units, of real power, and not of energy, as far as there are any."""
    peak = any("demand" in words(name) for name in names)  # beside energy, it may be each interval's highest
    for worse in (unknown_unit, is_apparent, *([] if peak else [is_energy])):
        names = [name for name in names if not worse(name)] or names
    return names


def _is_submeter(name: str, mains: str, units_stated: bool, read: _Read) -> bool:
    """Return whether a column is an appliance's. In doubt, the mains must repeat its steps."""
    if role(name) not in ("appliance", "quantity", "generation"):
        return False
    if words(bare(mains)) == "p" and words(bare(name)) in _SYMBOLS_BESIDE_P:
        return False
    if role(name) == "appliance" and not unknown_unit(name) and (stated_unit(name) or not units_stated):
        return True
    with suppress(InputError):
        own = read(name).ordered()
        if role(name) == "generation":
            return generates(own.values[:, 0] * (1000 if (stated_unit(name) or "W")[0] == "k" else 1))
        whole = read(mains).ordered()
        rows = np.minimum(np.searchsorted(whole.time, own.time), len(whole.time) - 1)
        return len(whole.time) > 1 and 0.7 < step_ratio(whole.values[rows, 0], own.values[:, 0]) < 1.4
    return False
