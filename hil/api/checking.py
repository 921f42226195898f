"""Checks a public function's arguments, so that a wrong type or a file of the wrong kind is named."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, Unpack, get_args, get_origin, get_type_hints

from hil.errors import InputError
from hil.type_check import check_type

P = ParamSpec("P")
T = TypeVar("T")
_CHECKED_LATER = ("sinks", "plugin")  # their own checks say more


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Return the function, refusing an argument of another type than its hint. See also `explaining`."""

    @wraps(function)
    def checking(*arguments: P.args, **keywords: P.kwargs) -> T:
        signature, hints = _declared(function)
        bound = signature.bind(*arguments, **keywords).arguments
        for name, given in bound.items():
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
        with explaining(bound):
            return function(*arguments, **keywords)

    return checking


@contextmanager
def explaining(arguments: Mapping[str, object]) -> Iterator[None]:
    """Have the block's `InputError` name any file of ours that was given in the wrong place."""
    try:
        yield
    except InputError as error:
        from hil.api.mistaken import explain  # it would slow every start

        explain(error, arguments)
        raise


@cache
def _declared(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    hints = get_type_hints(function)
    for name, hint in list(hints.items()):
        if get_origin(hint) is Unpack:
            hints |= get_type_hints(get_args(hints.pop(name))[0])
    return inspect.signature(function), hints
