"""What a channel's name and unit say of it, and which channels are the voltage and the current."""

import re
from collections.abc import Sequence

from hil.formats.meters.headings import words
from hil.formats.waveforms.channels import Channels

FULL_SCALE = "full scale"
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
_TIME = re.compile(r"t|x|x value|x data|zeit|temps|seconds?|(.* )?(time|timestamp|datetime)s?( .*)?")
_NAMED = {
    "V": re.compile(r"[vu] ?l?\d?|.*\b(voltage|volts?|spannung|tension)\d*\b.*"),
    "A": re.compile(r"i ?l?\d?|.*\b(current|amps?|amperes?|strom|courant)\d*\b.*"),
}
_NAMELESS = re.compile(r"(.* )?(ch|chan|channel|kanal|c|ai|untitled)? ?(\d+|(?<= )[a-h])|untitled")


def parse_unit(unit: str) -> tuple[str, float] | None:
    """V, A or s, and how many of them this is."""
    found = _UNIT.fullmatch(unit.strip("()[] ").casefold())
    return (str(found.lastgroup), _PREFIXES[found["prefix"]]) if found else None


def _split(heading: str) -> tuple[str, str]:
    """Into name and unit. A lone letter without brackets, as in `Channel A`, is no unit."""
    if found := _ENDING.fullmatch(heading):
        unit = found["unit"] or found["last"]
        if parse_unit(unit) and (
            found["unit"] or unit.casefold() != "a" or _NAMED["A"].match(words(heading))
        ):
            return found["name"], unit
    return heading, ""


def unit_of(heading: str, stated: str | None) -> tuple[str, float]:
    """The empty unit where the file states none that is known."""
    if stated == FULL_SCALE:
        return FULL_SCALE, 1.0
    return parse_unit(stated or "") or parse_unit(_split(heading)[1]) or ("", 1.0)


def is_time(heading: str, stated: str | None) -> bool:
    return unit_of(heading, stated)[0] == "s" or bool(_TIME.fullmatch(words(_split(heading)[0])))


def find(wanted: str, names: Sequence[str]) -> str | None:
    for found in (
        [name for name in names if name == wanted],
        [name for name in names if wanted.casefold() in (name.casefold(), _split(name)[0].casefold())],
    ):
        if len(found) == 1:
            return found[0]
    return None


def guess(channels: Channels, free: Sequence[str], unit: str) -> str | None:
    """The one among the `free` channels that its name or else its unit marks as volts, V, or amperes, A."""
    bare = {name: words(_split(name)[0]) for name in free}
    for found in (
        [name for name in free if bare[name] == {"V": "voltage", "A": "current"}[unit]],
        [name for name in free if _NAMED[unit].fullmatch(bare[name]) and "rms" not in bare[name]],
        [name for name in free if unit_of(name, channels.units.get(name))[0] == unit],
    ):
        if found:
            return found[0] if len(found) == 1 else None
    return None


def says_nothing(heading: str) -> bool:
    return bool(_NAMELESS.fullmatch(words(_split(heading)[0]))) and not any(
        pattern.fullmatch(words(_split(heading)[0])) for pattern in _NAMED.values()
    )
