"""Our own algorithms by name, each imported when chosen, and the settings of any algorithm."""

import inspect
import json
import sys
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any, get_type_hints

from hil.errors import PluginError
from hil.nilm.homes.protocols import OwnMethod
from hil.protocols import Role
from hil.text import unknown

NONE = "none"
TRUE_EDGES = "true-edges"

# The first of each role is its default.
_BUILT_IN: dict[Role, dict[str, str]] = {
    "detector": {
        "adaptive-wdsdm": "hil.nilm.detect.adaptive:AdaptiveWdsdm",
        "cusum": "hil.nilm.baselines.cusum:Cusum",
        "sdm": "hil.nilm.baselines.sdm:Sdm",
        "wdsdm": "hil.nilm.baselines.sdm:Wdsdm",
        TRUE_EDGES: "hil.nilm.detect.given:GivenEdges",
    },
    "identifier": {
        "adaptive-knn": "hil.nilm.identify.knn:WeightedKnn",
        "weighted-knn": "hil.nilm.baselines.weighted_knn:PrintedKnn",
    },
    "disaggregator": {
        "super-state": "hil.nilm.disaggregate.waveform:SuperStateDisaggregator",
    },
    "method": {
        "boosted": "hil.nilm.homes.boosted:Boosted",
        "dsm-ddl": "hil.nilm.baselines.dsm_ddl:DsmDdl",
    },
}
METHODS = tuple(_BUILT_IN["method"])
Fields = dict[str, Any]

# The arguments that a constructor takes ahead of its settings.
_GIVEN: dict[Role, tuple[str, ...]] = {
    "filter": ("rate",),
    "sink": (),
    "detector": ("rate",),
    "identifier": ("rate", "library"),
    "disaggregator": ("stage_watts",),
    "method": ("household",),
}


def names(role: Role) -> list[str]:
    """Return the names of our own algorithms, the default first."""
    ours = list(_BUILT_IN.get(role, ()))
    return [*ours, NONE] if role in ("detector", "identifier", "disaggregator") else ours


def find(role: Role, name: str) -> Callable[..., Any]:
    """Return one of our algorithms."""
    module, _, attribute = _BUILT_IN[role][name].partition(":")
    algorithm: Callable[..., Any] = getattr(import_module(module), attribute)
    return algorithm


def settings_of(algorithm: Any, role: Role) -> Fields | None:
    """Return each setting's type and default, or None if it takes any keyword, as a program does."""
    signature, given = inspect.signature(algorithm), _GIVEN[role]
    try:
        taken = signature.bind_partial(*given).arguments
    except TypeError:
        raise PluginError(f"{algorithm.__name__} needs `__init__(self, {', '.join(given)}, ...)`") from None
    if isinstance(algorithm, type) and issubclass(algorithm, OwnMethod):  # ours also take `progress`
        taken = signature.bind_partial(*given, None).arguments
    own = [keyword for keyword in signature.parameters.values() if keyword.name not in taken]
    if any(keyword.kind is keyword.VAR_KEYWORD for keyword in own):
        return None
    return {
        each.name: (_type_of(each, algorithm), ... if each.default is each.empty else each.default)
        for each in own
        if each.kind is not each.VAR_POSITIONAL
    }


def checked(name: str, fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings, converted to their types, or raise `ValueError`."""
    if strays := [key for key in settings if key not in fields]:
        raise ValueError("; ".join(unknown(f"{name} setting", key, fields) for key in strays))
    if not settings and all(default is not ... for _, default in fields.values()):
        return {}
    from pydantic import ConfigDict, create_model  # a third of the start of a plug-in's process

    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    model = create_model(name, __config__=config, **fields)(**settings)
    return {key: getattr(model, key) for key in settings}


def defaults(algorithm: Any, role: Role) -> str:
    """Return an algorithm's default settings, written as `--set` takes them."""
    return " ".join(
        f"{key}={'?' if default is ... else json.dumps(default, default=str)}"
        for key, (_, default) in (settings_of(algorithm, role) or {}).items()
    )


def _type_of(keyword: inspect.Parameter, algorithm: Any) -> Any:
    if isinstance(keyword.annotation, str):
        # Only this one is resolved: others may name what is imported for typing alone.
        alone = SimpleNamespace(__annotations__={keyword.name: keyword.annotation})
        names = vars(sys.modules[algorithm.__module__])
        return get_type_hints(alone, names, include_extras=True)[keyword.name]
    if keyword.annotation is not keyword.empty:
        return keyword.annotation
    return {bool: bool, int: int | float, float: float, str: str}.get(type(keyword.default), Any)
