"""Parses YAML as people's editors save it, within the limits of docs/limits.md."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

LARGEST_YAML = 1_000_000
DEEPEST_YAML = 32
MOST_ALIASED = 250_000
"""The most characters that a file's aliases may stand for, together."""
TOO_DEEP = f"is nested more than {DEEPEST_YAML} levels deep"

# Text pasted from a page has these in place of spaces. Between two letters, one may belong to a name.
_NON_BREAKING = re.compile(r"(?<!\w)[\xa0\u202f]|[\xa0\u202f](?!\w)")


class YamlMistake(ValueError):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def parse_yaml(source: bytes | str) -> tuple[Any, Any]:
    """Return the root node, which knows its lines, and the data. Both are None if the text is empty."""
    if len(source) > LARGEST_YAML:
        raise YamlMistake(f"is larger than the limit of {LARGEST_YAML:,} bytes")
    text = _NON_BREAKING.sub(" ", source if isinstance(source, str) else _decoded(source))
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        root = yaml.compose(text)
        return root, yaml.constructor.construct_document(root) if root else None
    except MarkedYAMLError as error:
        raise YamlMistake(_syntax_mistake(error), error.problem_mark.line + 1) from error
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlMistake(f"is not YAML: it holds the character {text[error.position]!r}", line) from error
    except YamlMistake:
        raise
    except (YAMLError, AssertionError, LookupError, TypeError, ValueError) as error:  # from a tag or a date
        raise YamlMistake(f"is not YAML: {str(error).partition(chr(10))[0]}") from error


class _BoundedComposer(Composer):
    """A composer that stops where a limit is passed, before any alias is written out."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._level = self._aliased = 0
        self._extents: dict[int, tuple[int, int]] = {}  # each finished node's characters and levels

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        line = event.start_mark.line + 1
        if self._level > DEEPEST_YAML:
            raise YamlMistake(TOO_DEEP, line)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, AliasEvent):
            self._count_alias(node, line)
        else:
            self._extents[id(node)] = self._extent(node)
        if isinstance(node, MappingNode):
            _refuse_repeated_keys(node)
        return node

    def _extent(self, node: Node) -> tuple[int, int]:
        if isinstance(node, ScalarNode):
            return len(node.value) + 1, 0
        inside = (
            [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
        )
        extents = [self._extents[id(child)] for child in inside]
        return 1 + sum(size for size, _ in extents), max((levels + 1 for _, levels in extents), default=0)

    def _count_alias(self, node: Node, line: int) -> None:
        if id(node) not in self._extents:
            raise YamlMistake("an alias stands for something that holds it", line)
        size, levels = self._extents[id(node)]
        self._aliased += size
        if self._aliased > MOST_ALIASED:
            raise YamlMistake(f"its aliases stand for more than {MOST_ALIASED:,} characters", line)
        if self._level + levels > DEEPEST_YAML:
            raise YamlMistake(TOO_DEEP, line)


def _refuse_repeated_keys(mapping: MappingNode) -> None:
    """Refuse a repeated key. The library lets one pass beside a merge, and its message shows the values."""
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if isinstance(key, ScalarNode):
            line = key.start_mark.line + 1
            if key.value in lines:
                raise YamlMistake(f"duplicate key {key.value!r}: line {lines[key.value]} has it too", line)
            lines[key.value] = line


def _decoded(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise YamlMistake("is not YAML in UTF-8; save the file as UTF-8", line) from error


def _syntax_mistake(error: MarkedYAMLError) -> str:
    if "'\\t'" in error.problem:
        return "YAML allows no tab here; use spaces"
    if "escape" in error.problem:
        return "a backslash starts an escape between double quotes; use single quotes or /"
    began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"{error.problem}{began}"
