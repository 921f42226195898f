"""Checks a public function's arguments against its type hints, so that a wrong type names its parameter."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, Unpack, get_args, get_origin, get_type_hints

from hil.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")
_ACCEPTED: dict[type, type] = {int: Integral, float: Real, bool: object, Path: os.PathLike}
_WORDS = {
    "str": "text",
    "Path": "a path",
    "int": "a whole number",
    "float": "a number",
    "Mapping": "a mapping",
    "Iterable": "a list",
    "Sequence": "a list",
    "Callable": "a function",
    "type": "a class",
}
_CHECKED_LATER = ("sinks", "plugin")  # their own checks say more


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Return the function, refusing an argument of another type than its hint."""

    @wraps(function)
    def checking(*arguments: P.args, **keywords: P.kwargs) -> T:
        signature, hints = _declared(function)
        for name, given in signature.bind(*arguments, **keywords).arguments.items():
            match signature.parameters[name].kind:
                case inspect.Parameter.VAR_KEYWORD:
                    values = list(given.items())
                case inspect.Parameter.VAR_POSITIONAL:
                    values = [(name, each) for each in given]
                case _:
                    values = [(name, given)]
            for key, value in values:
                if key in hints and key not in _CHECKED_LATER:
                    check_type(key, value, hints[key])
                for setting in value if key in ("set", "vary") and isinstance(value, Mapping) else ():
                    if not isinstance(setting, str):
                        raise InputError(f"the keys of `{key}` should be text, not {setting!r}")
        return function(*arguments, **keywords)

    return checking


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


@cache
def _declared(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    hints = get_type_hints(function)
    for name, hint in list(hints.items()):
        if get_origin(hint) is Unpack:
            hints |= get_type_hints(get_args(hints.pop(name))[0])
    return inspect.signature(function), hints


def _classes(hint: Any) -> Iterator[type]:
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        yield from (kind for member in get_args(hint) for kind in _classes(member))
    elif origin is Literal:
        yield from map(type, get_args(hint))
    else:
        yield object if hint is Any else origin or hint
