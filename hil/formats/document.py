"""A YAML file that people edit, or a mapping in its place. It collects every mistake, to report at once."""

import copy
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from hil.errors import InputError, in_file, option
from hil.formats.atomic import readable
from hil.formats.in_memory import name_of
from hil.formats.validation_messages import Place, explain
from hil.formats.yaml_text import DEEPEST_YAML, LARGEST_YAML, TOO_DEEP, YamlMistake, parse_yaml
from hil.settings import NOT_A_NUMBER, true_for_numbers

Schema = TypeVar("Schema", bound=BaseModel)
_MOST_ALIKE = 5  # places that are listed for one message


class Document:
    def __init__(self, source: Path | Mapping[str, object], parameter: str = "scenario") -> None:
        self.path = path = name_of(source, parameter)
        self._overridden: list[Place] = []
        self._mistakes: list[tuple[int, str, str]] = []
        """Each one's line, its place in words, and its message."""
        if isinstance(source, Mapping):
            with in_file(path):
                self._root, data = None, _as_yaml_data(source)
        else:
            try:
                with readable(path), path.open("rb") as file:
                    self._root, data = parse_yaml(file.read(LARGEST_YAML + 1))
            except YamlMistake as error:
                raise InputError(f"{path}:{error.line}: {error}") from error
        if not isinstance(data, dict):
            raise InputError(f"{path}:1: should hold keys and values, one `key: value` a line")
        self.data: dict[Any, Any] = data

    def override(self, key: str, value: object, names: Iterable[str] = ()) -> None:
        """Set a dotted key, as in `sensor.snr_db` or `steps.0.at`. The dots within `names` part nothing."""
        whole = sorted((re.escape(name) for name in names if "." in name), key=len, reverse=True)
        parts = re.findall(rf"(?:^|\.)({'|'.join([*whole, '[^.]*'])})(?=\.|$)", key)
        place = tuple(int(part) if part.isdecimal() else part for part in parts)
        if len(place) > DEEPEST_YAML:
            raise InputError(f"{option('set', _dotted(place[:3]) + '...')}: {TOO_DEEP}")
        try:
            self.data = with_value(self.data, place, value)
        except (LookupError, TypeError):
            self._mistakes.append((0, f"{option('set', key)}: ", f"{self.path} has no such place"))
        else:
            self._overridden.append(place)

    def validate(self, schema: type[Schema], context: object = None) -> Schema | None:
        """Return the document as a `schema`, or None with its mistakes noted."""
        return self.validate_part((), self.data, schema, context)

    def validate_part(
        self, at: Place, data: object, schema: type[Schema], context: object = None
    ) -> Schema | None:
        try:
            valid = schema.model_validate(data, context=context)
        except ValidationError as error:
            for place, message in explain(error.errors(), schema):
                self.complain((*at, *place), message)
            return None
        for place in (places := list(true_for_numbers(data, valid, at))):
            self.complain(place, NOT_A_NUMBER)
        return None if places else valid

    def complain(self, place: Place, message: str) -> None:
        place = tuple(part for part in place if part not in ("[key]", "[name]"))
        line, found = self._locate(place)
        for key in self._overridden:
            if place[: len(key)] == key or (found != place and key[: len(place)] == place):
                inside = [part for part in place[len(key) :] if f"'{part}'" not in message]
                self._mistakes.append((0, f"{option('set', _dotted((*key, *inside)))}: ", message))
                return
        named = found[:-1] if found and f"'{found[-1]}'" in message else found
        where = f"{_dotted(named)}: " if named else ""
        self._mistakes.append((line, f"{self.path}:{f'{line}:' if self._root else ''} {where}", message))

    def include(self, place: Place, error: InputError) -> None:
        """Note the mistakes of another file, which is named at `place`."""
        self._mistakes.append((self._locate(place)[0], "", str(error)))

    @property
    def faulty(self) -> bool:
        return bool(self._mistakes)

    def report(self) -> InputError:
        """Return the mistakes, one a line, in the file's order. Many that are alike are counted."""
        in_order = sorted(self._mistakes, key=lambda mistake: mistake[0])
        mistakes = dict.fromkeys((where, message) for _, where, message in in_order)
        alike, seen, lines = Counter(message for _, message in mistakes), Counter[str](), []
        for where, message in mistakes:
            seen[message] += 1
            if seen[message] < _MOST_ALIKE or alike[message] == _MOST_ALIKE:
                lines.append(where + message)
            elif seen[message] == _MOST_ALIKE:
                lines.append(f"{where}{message} ({alike[message] - _MOST_ALIKE:,} more like it)")
        return InputError("\n".join(lines))

    def _locate(self, place: Place) -> tuple[int, Place]:
        """Return a place's line, and those of its parts that the file has: pydantic adds its own."""
        if self._root is None:
            return 1, _present(self.data, place)
        node, line, found = self._root, self._root.start_mark.line, []
        for part in place:
            children: dict[str, tuple[Any, Any]] = {}
            if isinstance(node, MappingNode):
                children = {str(key.value): (key, value) for key, value in node.value}
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                children = {str(part): (node.value[part], node.value[part])}
            if str(part) in children:
                start, node = children[str(part)]
                line = start.start_mark.line
                found.append(part)
        return line + 1, tuple(found)


def _as_yaml_data(value: object, level: int = 0) -> Any:
    """Return a copy that holds only what YAML would: dictionaries, lists, and Python's own scalars."""
    if level > DEEPEST_YAML:
        raise InputError(TOO_DEEP)
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {
            k.item() if isinstance(k, np.generic) else k: _as_yaml_data(v, level + 1)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_as_yaml_data(each, level + 1) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _present(data: Any, place: Place) -> Place:
    found = []
    for part in place:
        if isinstance(data, dict | list) and part in (data if isinstance(data, dict) else range(len(data))):
            data = data[part]  # type: ignore[index]
            found.append(part)
    return tuple(found)


def read_document(source: Path | Mapping[str, object], schema: type[Schema]) -> Schema:
    document = Document(source, "model")
    if (value := document.validate(schema)) is None:
        raise document.report()
    return value


def parse_setting(setting: str) -> tuple[str, object]:
    """Split `KEY=VALUE`, where the value is YAML."""
    key, equals, value = setting.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"{option('set', setting)}: should be KEY=VALUE, as in sensor.snr_db=20")
    try:
        return key.strip(), parse_yaml(value)[1]
    except YamlMistake as error:
        raise InputError(
            f"{option('set', key.strip())}: the value is not YAML that can be used: {error}"
        ) from error


def with_value(parent: Any, place: Place, value: object, short_for: str = "name") -> Any:
    """Return a copy with one value changed; YAML aliases of what was copied keep the old value.

    A bare text on the way is short for a mapping with the key `short_for`.
    """
    if not place:
        return value
    if isinstance(parent, str):
        parent = {short_for: parent}
    parent = {} if parent is None else copy.copy(parent)
    child = parent.get(place[0]) if isinstance(parent, dict) else parent[place[0]]
    parent[place[0]] = with_value(child, place[1:], value, "model" if place[0] == "appliances" else short_for)
    return parent


def _dotted(place: Place) -> str:
    return ".".join(map(str, place))
