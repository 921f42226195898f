"""Column headings in recordings, meter tables and labels: their words, their units and their look-up."""

import re
from collections.abc import Callable, Sequence

_PREFIXES = {
    "": 1.0,
    "k": 1e3,
    "m": 1e-3,
    "milli": 1e-3,
    "u": 1e-6,
    "\N{GREEK SMALL LETTER MU}": 1e-6,
    "n": 1e-9,
}
_UNIT = re.compile(
    rf"(?P<prefix>{'|'.join(_PREFIXES)})(?:(?P<V>v|volts?)|(?P<A>a|amps?|amperes?)|(?P<s>s|secs?|seconds?))"
)
_ENDING = re.compile(
    r"(?P<name>.+?)\s*(?:[(\[]\s*(?P<unit>[^()\[\]]+?)\s*[)\]]|(?:[_/,]| in | )\s*(?P<last>[^\W_]+))"
)
_TIME = re.compile(r"\b(time|timestamp|datetime)\b|^(t|seconds)$")


def words(heading: str) -> str:
    """Return a heading's words in lower case, parted by spaces: `ActivePower_kW` gives `active power kw`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading).casefold()))


def parse_unit(unit: str) -> tuple[str, float] | None:
    """Return the base unit, V, A or s, and the factor to it. Return None for any other unit."""
    found = _UNIT.fullmatch(unit.strip("()[] ").casefold())
    return (str(found.lastgroup), _PREFIXES[found["prefix"]]) if found else None


def split_unit(heading: str) -> tuple[str, str]:
    """Return a heading's name, and the unit of volts, amperes or seconds that it ends in, or else ""."""
    if (found := _ENDING.fullmatch(heading)) and parse_unit(unit := found["unit"] or found["last"]):
        return found["name"], unit
    return heading, ""


def names_time(heading: str, also: re.Pattern[str]) -> bool:
    """Return whether a heading has a usual word for time, or one that `also` finds for its kind of file."""
    return any(pattern.search(words(heading)) for pattern in (_TIME, also))


def find_column(
    wanted: str, names: Sequence[str], fold: Callable[[str], str], bare: Callable[[str], str]
) -> str | None:
    """Return the column named `wanted`, or else the only one whose full or `bare` name folds to the same."""
    if wanted in names:
        return wanted
    found = [name for name in names if fold(wanted) in (fold(name), fold(bare(name)))]
    return found[0] if len(found) == 1 else None
