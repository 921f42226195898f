"""Checks a value against a type hint, so that a wrong type is an `InputError` that names it."""

import os
from collections.abc import Iterator
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from hil.errors import InputError

_ACCEPTED: dict[type, type] = {int: Integral, float: Real, bool: object, Path: os.PathLike}
_WORDS = {
    "str": "text",
    "Path": "a path",
    "int": "a whole number",
    "float": "a number",
    "Mapping": "a mapping",
    "Iterable": "a list",
    "Collection": "a list",
    "Sequence": "a list",
    "Callable": "a function",
    "type": "a class",
}


def check_type(name: str, value: object, hint: object) -> None:
    kinds = list(dict.fromkeys(_classes(hint)))
    if any(isinstance(value, _ACCEPTED.get(kind, kind)) for kind in kinds):
        return
    names = [
        kind.__name__ for kind in kinds if kind is not NoneType and (kind is not str or Path not in kinds)
    ]
    *others, last = dict.fromkeys(_WORDS.get(name, f"a {name}") for name in names)
    wanted = f"{', '.join(others)} or {last}" if others else last
    raise InputError(f"`{name}` should be {wanted}, not {'None' if value is None else type(value).__name__}")


def _classes(hint: Any) -> Iterator[type]:
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        yield from (kind for member in get_args(hint) for kind in _classes(member))
    elif origin is Literal:
        yield from map(type, get_args(hint))
    else:
        yield object if hint is Any else origin or hint
