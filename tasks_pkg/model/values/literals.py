"""Values written as text, read one way on the command line and in files: YAML 1.2's core schema."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values import limits

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

_WORDS = {
    spelling: value
    for word, value in [
        ("null", None),
        ("true", True),
        ("false", False),
        (".inf", math.inf),
        ("-.inf", -math.inf),
        (".nan", math.nan),
    ]
    for spelling in (word, word.title(), word.upper())
}
_MOST_VALUES = 5 * limits.BATCH_JOBS


class Malformed(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def parse_scalar(text: str) -> Any:
    """`1e-3` is a float and `no` is text. So is `007`, whose zeros a number would lose."""
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,999})", text):
        return int(text)
    if re.fullmatch(
        r"[-+]?((\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)", text
    ):
        return number if math.isfinite(number := float(text)) else text
    return text


def parse_value(text: str) -> Any:
    """A scalar; or a list, a mapping or quoted text, as YAML writes them on one line."""
    if not text.startswith(("[", "{", '"', "'")):
        return parse_scalar(text)
    try:
        return parse_yaml(text)[0]
    except Malformed:
        raise InvalidInput(
            f"{text!r:.80} is not a well-formed list, mapping or quoted text. "
            "Close its brackets and quotes, or put it in quotes to pass it as text."
        ) from None


def parse_axis(text: str) -> list[Any]:
    """Values with commas between them. Commas in brackets or quotes part nothing."""
    pieces, depth = [""], 0
    for token in re.findall(
        r"""(?:^|(?<=[,\[{:\s]))(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|.""", text, re.S
    ):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    if not all(map(str.strip, pieces)):
        raise InvalidInput(f"{text!r:.80} has an empty value. Drop the comma, or write '\"\"'.")
    return [parse_value(piece.strip()) for piece in pieces]


def reads_oddly(text: str) -> bool:
    """Whether a number looks like a version or a hash, whose spelling matters."""
    return re.fullmatch(r"[1-9]\d*\.\d+0|\d{3,}e\d+", text) is not None


def split_pairs(words: Iterable[str], what: str) -> dict[str, str]:
    """NAME=VALUE words as a dict."""
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals:
            raise InvalidInput(f"{word!r} is not a {what}. Write it as NAME=VALUE.")
        if name in pairs:
            raise InvalidInput(f"The {what} {name!r} is given twice. Keep one.")
        pairs[name] = value
    return pairs


def parse_yaml(text: str) -> tuple[Any, dict[Place, int]]:
    """A document, and the line of each value in it."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return _Builder(iter(YAML(typ="safe", pure=True).parse(text))).document()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if "\\t" in cause:
            cause = "a tab is used to indent. Use spaces"
        raise Malformed(mark.line + 1 if mark else None, f"{cause}.") from None


class _Builder:
    """Builds from the parser's events, so that depth and aliases are bounded as they come."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def document(self) -> tuple[Any, dict[Place, int]]:
        value = None
        for event in self._events:
            if not type(event).__name__.startswith(("Stream", "Document")):
                found = self._value(event, ())
                if value is not None and found is not None:
                    raise Malformed(
                        event.start_mark.line + 1, "a second document starts. Keep one."
                    )
                value = found if value is None else value
        return value, self._lines

    def _value(self, event: Any, place: Place) -> Any:
        kind, line, before = type(event).__name__, event.start_mark.line + 1, self._count
        self._lines.setdefault(place, line)
        self._count += 1
        if len(place) > limits.NESTING:
            raise Malformed(line, f"values are nested more than {limits.NESTING} deep.")
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise Malformed(line, f"*{event.anchor} names no anchor that has ended above it.")
            value, size = self._anchors[event.anchor]
            self._count += size
            if self._count > _MOST_VALUES:
                raise Malformed(line, f"its aliases make over {_MOST_VALUES:,} values.")
            return value
        tag = str(event.tag or "").rpartition(":")[2]
        if tag not in ("", "str"):
            raise Malformed(line, f"the tag {tag!r} is not supported. Write a plain value.")
        if kind == "ScalarEvent":
            is_plain = not (event.style or tag)
            value = (
                (None if event.value in ("", "~") else parse_scalar(event.value))
                if is_plain
                else event.value
            )
        elif kind == "SequenceStartEvent":
            value = [self._value(each, (*place, at)) for at, each in enumerate(self._until_end())]
        else:
            value = self._mapping(place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._until_end():
            line = event.start_mark.line + 1
            if type(event).__name__ != "ScalarEvent":
                raise Malformed(line, "a key is not plain text. Quote a value that starts with {.")
            if event.value in own:
                raise Malformed(line, f"the key {event.value!r} is given twice. Keep one.")
            self._lines[(*place, event.value)] = line
            own[event.value] = self._value(next(self._events), (*place, event.value))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise Malformed(self._lines[(*place, "<<")], "<< can merge only mappings.")
            own = other | own
        return own

    def _until_end(self) -> Iterator[Any]:
        while not type(event := next(self._events)).__name__.endswith("EndEvent"):
            yield event
