"""Tells from a meter table's heading its unit, and what it measures."""

import math
import re
from functools import lru_cache
from typing import Literal

from hil.errors import InputError
from hil.formats.headings import words

Role = Literal[
    "mains",
    "home",
    "import",
    "net",
    "export",
    "generation",
    "power",
    "part",
    "appliance",
    "quantity",
    "other",
]
"""`home` is all that the home uses, and `power` says no more than that. A `part` is a phase, tariff or
statistic of the supply. A `quantity` has a word such as temperature in it, and `other` is surely no power."""
WHOLE = ("mains", "home", "import", "net", "power")
"""The roles that may be the mains."""

_POWER_UNIT = (
    r"(?P<prefix>(?i:k[ _]?|(?:kilo|mega|milli)[ -]?)|(?<!^)[Mm](?=W)|M(?=W[hH]))?"
    r"(?:(?i:watts?|w)|(?P<apparent>VA|va|(?<=[kK])V[aA]|(?i:volt[ -]?amp(?:ere)?s?)))"
    r"(?P<hours>(?i:[ .·*_-]?(?:hours?|hrs?|h|stunden?)|hs))?(?P<hourly>/[hH])?"
)
_UNIT = re.compile(
    r"[\s_/,]*(\bin )?[(\[]?(?:(?<![^\W_])|(?<=[a-z])(?=[kK][wW]|Wh|Watt|W$))"
    rf"{_POWER_UNIT}(?![^\W_]|\s?/\s?m[23²³]|[ ·*-](?:s|sec\w*|minutes?)\b)[)\]]?"
)
_OTHER_UNITS = r"[mk]?v|m?a|amps?|volts?|k?varh?|hz|%|°.?|deg ?[cf]|[hk]?pa|mbar|m[3³]|dbm?|ppm|lux|m?s|min"
_FOREIGN_UNITS = r"hp|btu|therms?|[kmg]?j|joules?|k?cal|ccf|[mg]wh?|k?ws|wmin|pulses?|imp|ah|(sec|minute)\w*"
_BRACKETS = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]")
_PRICE = re.compile(r"(?i)[(\[][^()\[\]/]+/\s*k?wh|[$€£¢]|(?<![a-z])per[ _]k?wh")
_NEVER_POWER = re.compile(
    r"\b(react(ive)?|k?varh?|cost|price|kosten|preis|co2|unnamed|serial|mprn|mpan|nmi|ean|prm)\b"
    r"|\b(id|(min|max|avg|mean|rms) v)$|^([vuit]|index|)$"
)
_QUANTITY = re.compile(
    r"\b(volt(s|age)?|vrms|irms|amp(s|eres?)|current|intensity|frequency|hz|[ad]?pf|factor|tension"
    r"|temp(erature?)?|humidity|issues|index|id|rssi|battery level"
    r"|time|timestamp|unix|epoch|date|spannung|frequenz)\b"
    r"|\b(dew ?point|pressure|speed|bearing|visibility|cover|probability|irradiance|soc|duration|length"
    r"|status|quality|flag|code|type|number|no|nr|account|tariff|rate"
    r"|year|month|week|weekday|day|hour|minute)$"
)
_SYNONYMS = {
    r"feed ?in|(fed )?(in)?to (the )?grid|(1 0 )?2 [78] 0": "export",
    r"(1 0 )?1 [78] 0": "import",
    r"current(?= (power|consumption|usage|demand|load)\b)": "",
    r"(l|leg|ph|phase) ?[123abc]|(t|tariff?) ?[12]|(?<= )(day|night|dag|nacht|ht|nt)": "part",
    r"(?<=mains) ?(\d+|[abc])|(?<=main) ?\d+|(?<=power|nergy) [abc]": " part",
    r"^[abc](?= (act|aprt|total|fund|min|max|avg) )": "part",
    r"total(?= (act|aprt) )": "",
}
_ROLES: dict[Role, str] = {  # an earlier one overrules a later
    "export": "export exported exports ret returned received injection einspeisung netzeinspeisung "
    "teruglevering injectie surplus",
    "generation": "generation generated gen produced production solar pv yield erzeugung ertrag opwek",
    "part": "part min max minimum maximum peak fund fundamental",
    "import": "import imported imports delivered purchased grid bezug netzbezug levering afname soutirage",
    "net": "net",
    "mains": "mains aggregate",
    "home": "main total overall whole house household home site global use used usage consumed consumption "
    "demand gesamt haus verbrauch gesamtverbrauch stromverbrauch verbruik consommation consumo förbrukning",
    "power": "power wattage energy "
    "leistung wirkleistung energie vermogen puissance potencia potenza energia energía",
}
_FILLERS = (
    "act active real aprt apparent electric electrical electricity meter smart load value reading read "
    "interval avg average mean instant instantaneous sum from to the of in per"
)
_VOCABULARY = {word for group in (*_ROLES.values(), _FILLERS) for word in group.split()}
_POWER_WORD = re.compile(r"\b(power|wattage|demand|\w*leistung|vermogen|puissance|poten[cz]i?a|effekt)\b")
_COUNTER = re.compile(
    r"\b(counter|cumul\w*|accumulated|lifetime|running total|register|meter read(ing)?|[12] 8 \d"
    r"|z(ä|ae|a)hlerstand|meterstand)\b"
)
_INTERVAL_WORDS = {"interval": 0, "delta": 0, "billed": 0, "hourly": 1800, "daily": 8e4, "monthly": 2e6}
"""With the least seconds between rows, as a `daily` column of closer rows is a counter that is reset."""
_SIZES = {"k": 1e3, "M": 1e6, "m": 1e-3}


@lru_cache(maxsize=4096)
def stated_unit(heading: str) -> str | None:
    """Return the unit of power or energy in a heading as its symbol, such as kW for `Mains (kWatts)`."""
    if _PRICE.search(heading) or not (found := list(_UNIT.finditer(heading))):
        return None
    last = found[-1]
    prefix = last["prefix"] or ""
    prefix = "M" if prefix == "M" or prefix.lower().startswith("mega") else prefix[:1].lower()
    return (
        prefix + ("VA" if last["apparent"] else "W") + ("h" if last["hours"] and not last["hourly"] else "")
    )


def with_unit(heading: str, unit: str) -> str:
    """Return a heading with the unit that the table gives it elsewhere, unless it has that already."""
    own, other = stated_unit(heading), stated_unit(f"({unit})")
    if own and other and own != other:
        raise InputError(f"{heading!r} has the unit {unit} below it; correct the one that is wrong")
    stated = (own and other) or unit.casefold() in _BRACKETS.findall(heading.casefold())
    return heading if stated or not unit else f"{heading} ({unit})"


def unit_size(unit: str) -> float:
    return _SIZES.get(unit[0], 1.0)


def is_unit(text: str) -> bool:
    """Return whether a text is a unit alone, of power or of anything else that loggers measure."""
    return bool(_UNIT.fullmatch(f"({text})") or re.fullmatch(_OTHER_UNITS, text, re.IGNORECASE))


def unknown_unit(heading: str) -> str | None:
    """Return what stands in the place of a unit, if it is none of power or energy."""
    if stated_unit(heading):
        return None
    for inside in _BRACKETS.findall(heading):
        if not (inside.isdigit() or (words(inside) and set(_words(inside)) <= _VOCABULARY)):
            return str(inside)
    found = re.search(rf" ({_FOREIGN_UNITS})( h)?$", words(heading))
    return found[1] if found else None


def is_apparent(heading: str) -> bool:
    return "VA" in (stated_unit(heading) or "") or bool({"apparent", "aprt"} & set(words(heading).split()))


def is_average(heading: str) -> bool:
    return bool({"avg", "average"} & set(words(heading).split()))


def is_energy(heading: str) -> bool | None:
    """Return whether a heading says energy or power, or None if it says neither."""
    if unit := stated_unit(heading):
        return unit.endswith("h")
    if _POWER_WORD.search(words(heading)):
        return False
    return True if re.search(r"\benerg(y|ie|[ií]a)\b", words(heading)) else None


def says_counter(heading: str, step: float) -> bool | None:
    """Return whether a heading says counter or per interval, or None if it says neither."""
    if _COUNTER.search(text := words(heading)):
        return True
    said = any(step >= _INTERVAL_WORDS.get(word, math.inf) for word in text.split())
    return False if said and "read" not in text else None


def bare(heading: str) -> str:
    """Return a heading without its unit, Home Assistant's prefix, or the `'` that escapes a formula."""
    return re.sub(r"^sensor\.|^'(?=[-=+@])", "", _UNIT.sub("", heading)).strip() or heading


@lru_cache(maxsize=4096)
def role(heading: str) -> Role:
    """Return what a column measures. It is of the supply only if every word says so, unlike `home office`."""
    unit, odd = stated_unit(heading), unknown_unit(heading)
    if _PRICE.search(heading) or (odd and is_unit(odd)) or _NEVER_POWER.search(words(heading)):
        return "other"
    name = bare(heading).replace(odd or "\n", "")
    if not (own := [] if unit and is_unit(name.strip("()[]")) else _words(name)):
        return "power" if unit else "appliance"
    if set(own) <= _VOCABULARY:
        named = (each for each, group in _ROLES.items() if set(group.split()) & set(own))
        return next(named, "power" if unit and own != ["load"] else "appliance")
    return "quantity" if not unit and _QUANTITY.search(" ".join(own)) else "appliance"


def is_leg(heading: str) -> bool:
    """Return whether a heading numbers one leg of the mains, as `Mains_A` and `mains 2` do."""
    return role(heading) == "part" and bool(re.fullmatch(r"mains? ?(l?\d+|[abc])", words(bare(heading))))


def may_be_power(heading: str) -> bool:
    """Return whether the column may hold power or energy."""
    return role(heading) not in ("other", "quantity")


def _words(name: str) -> list[str]:
    text = words(re.sub(r"^A\+|^\+A\b", "import ", re.sub(r"^A-(?!\w)|^-A\b", "export ", name)))
    for spelling, word in _SYNONYMS.items():
        text = re.sub(rf"(?:\b|(?<=main)|(?<=mains))(?:{spelling})\b", word, text)
    return text.split()
