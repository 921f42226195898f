"""Puts pydantic's findings in the words of someone who edits a YAML file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, PlainValidator
from pydantic_core import ErrorDetails

from hil.text import nearest, unknown

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_SHAPES = {
    "model_type": "keys and values",
    "model_attributes_type": "keys and values",
    "dict_type": "keys and values",
    "tuple_type": "a list",
    "list_type": "a list",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text",
}


def explain(errors: Sequence[ErrorDetails], schema: type[BaseModel]) -> Iterator[tuple[Place, str]]:
    """Yield a place and a message for each mistake. A misspelt key is not also reported as missing."""
    strays = {
        error["loc"]: sorted(set(_keys(schema, error["loc"][:-1])))
        for error in errors
        if error["type"] in ("extra_forbidden", "invalid_key")
    }
    misspelt = {(*place[:-1], nearest(place[-1], keys)) for place, keys in strays.items()}
    for error in errors:
        place = error["loc"]
        if place in strays:
            yield place, unknown("key", place[-1], strays[place])
        elif error["type"] != "missing":
            yield place, _message(error)
        elif place not in misspelt:
            yield place[:-1], f"{place[-1]!r} is missing"


def _message(error: ErrorDetails) -> str:
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "union_tag_not_found":
        return f"{context['discriminator']} is missing"
    if kind == "union_tag_invalid":
        return unknown("name", context["tag"], re.findall("'(.*?)'", context["expected_tags"]))
    if kind == "literal_error" and (names := re.findall("'(.*?)'", context["expected"])):
        return unknown("name", given, names)
    wanted = f"should be {_SHAPES[kind]}" if kind in _SHAPES else error["msg"].removeprefix("Input ")
    if isinstance(given, dict | list):
        return wanted
    return f"{wanted}, not {'empty' if given is None else repr(given)}"


def _keys(annotation: Any, place: Place) -> Iterator[str]:
    """Yield the keys that the schema allows at a place."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        if not place:
            yield from fields
        elif place[0] in fields:
            field = fields[str(place[0])]
            written = (
                each.json_schema_input_type for each in field.metadata if isinstance(each, PlainValidator)
            )
            yield from _keys(next(written, field.annotation), place[1:])
        elif any(
            field.default == place[0] or place[0] in get_args(field.annotation) for field in fields.values()
        ):
            yield from _keys(annotation, place[1:])  # pydantic names the member of a tagged union
    else:
        inside = place[1:] if get_origin(annotation) in (list, tuple, dict) else place
        for member in get_args(annotation):
            yield from _keys(member, inside)
