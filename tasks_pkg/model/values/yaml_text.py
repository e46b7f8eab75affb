"""Reads YAML into plain values, with scalars typed as they are on the command line."""

from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import TOO_DEEP, Document, Malformed, Place
from tasks_pkg.model.values.scalars import parse_scalar

_UNQUOTED, _UNTAGGED = "unquoted", "untagged"
_MOST_VALUES = 5 * limits.BATCH_JOBS


def parse_yaml(text: str) -> Document:
    """Return the one document of a text. Empty documents around it are ignored."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    yaml.max_depth = limits.NESTING + 1
    yaml.composer.warn_double_anchors = False
    found = Document(None)
    try:
        for root in yaml.compose_all(text):
            converter = _Converter()
            if (value := converter.convert(root, ())) is None:
                continue
            if found.value is not None:
                raise Malformed("a second document starts. Keep one.", _line(root))
            found = Document(value, converter.lines)
    except YAMLError as error:
        raise _malformed(error) from None
    return found


def _malformed(error: YAMLError) -> Malformed:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if isinstance(error, MaxDepthExceededError):
        cause = TOO_DEEP
    elif "\\t" in cause:
        cause = "a tab is used to indent. Use spaces."
    else:
        cause += "."
    return Malformed(cause, mark.line + 1 if mark else None)


class _Resolver(VersionedResolver):
    """Marks the nodes that have no tag, and leaves their types to `parse_scalar`."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Tag:
        return Tag(suffix=_UNQUOTED if kind is ScalarNode and implicit[0] else _UNTAGGED)


@dataclass(frozen=True)
class _Anchored:
    value: Any
    size: int
    """The number of values that each alias of it adds."""


class _Converter:
    """Turns nodes into values, notes their lines, and limits what aliases expand to."""

    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}
        self._anchored: dict[Node, _Anchored] = {}
        self._size = 0

    def convert(self, node: Node, place: Place) -> Any:
        line = self.lines.setdefault(place, _line(node))
        if len(place) > limits.NESTING:  # An alias can be inside its own anchor.
            raise Malformed(TOO_DEEP, line)
        if anchored := self._anchored.get(node):
            self._size += anchored.size
            if self._size > _MOST_VALUES:
                raise Malformed(f"its aliases make over {_MOST_VALUES:,} values.", line)
            return anchored.value
        size_before = self._size
        self._size += 1
        value = self._value(node, place)
        if node.anchor:
            self._anchored[node] = _Anchored(value, self._size - size_before)
        return value

    def _value(self, node: Node, place: Place) -> Any:
        tag = str(node.tag).rpartition(":")[2]
        if node.start_mark.buffer.startswith("! ", node.start_mark.pointer):
            tag = "!"  # The composer would drop this from a shell line such as `! test -f done`.
        if tag not in (_UNQUOTED, _UNTAGGED, "str"):
            raise Malformed(f"the tag {tag!r} is not supported. Write a plain value.", _line(node))
        if isinstance(node, SequenceNode):
            return [self.convert(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        if tag != _UNQUOTED:
            return node.value
        return None if node.value in ("", "~") else parse_scalar(node.value)

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, item in node.value:
            line = _line(key)
            if not isinstance(key, ScalarNode):
                raise Malformed("a key is not plain text. Quote a value that starts with {.", line)
            if ":" in key.value and key.style is None and item.value == "":
                raise Malformed(f"{key.value!r} has no value. Put a space after the colon.", line)
            if key.value in mapping:
                raise Malformed(f"the key {key.value!r} is given twice. Keep one.", line)
            self.lines[(*place, key.value)] = line
            mapping[key.value] = self.convert(item, (*place, key.value))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise Malformed("<< can merge only mappings.", self.lines[(*place, "<<")])
            mapping = defaults | mapping
        return mapping


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
