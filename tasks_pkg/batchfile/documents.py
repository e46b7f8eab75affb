"""JSON and TOML, with the line of each value, which their parsers do not give."""

import json
import re
import tomllib
from collections import Counter
from typing import Any

from tasks_pkg.model.values import limits
from tasks_pkg.model.values.literals import Malformed, Place

_JSON_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[{}\[\],\n]|[^\s{}\[\],:"]+')
_TOML_LINE = re.compile(r"""\s*(?:(\[\[?)\s*([^\]]+?)\s*\]|([\w."' -]+?)\s*=)""")
_TOO_DEEP = f"values are nested more than {limits.NESTING} deep."


def read_json(text: str) -> tuple[Any, dict[Place, int]]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        mend = "JSON has no comments, trailing commas or single quotes."
        raise Malformed(error.lineno, f"this is not JSON: {error.msg}. {mend}") from None
    except (RecursionError, ValueError):
        _json_lines(text)
        raise Malformed(None, "a number in it is too long.") from None
    return value, _json_lines(text)


def read_toml(text: str) -> tuple[Any, dict[Place, int]]:
    for number, line in enumerate(text.split("\n"), 1):
        # The parser's time grows with the square of a dotted key's length.
        if (match := _TOML_LINE.match(line)) and (match[2] or match[3]).count(".") > limits.NESTING:
            raise Malformed(number, _TOO_DEEP)
    try:
        value = tomllib.loads(text)
    except RecursionError:
        raise Malformed(None, _TOO_DEEP) from None
    except ValueError as error:
        cause, _, where = str(error).partition(" (at ")
        found = re.search(r"\d+", where)
        raise Malformed(int(found[0]) if found else text.count("\n") + 1, f"{cause}.") from None
    return value, _toml_lines(text)


def _json_lines(text: str) -> dict[Place, int]:
    """Also refuses a key that is given twice, of which the parser would keep the last."""
    lines: dict[Place, int] = {}
    place: list[Any] = []
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "]}":
            del place[-1:]
        elif token == "," and place:
            place[-1] = place[-1] + 1 if isinstance(place[-1], int) else None
        elif place and place[-1] is None and token[0] == '"':
            place[-1] = json.loads(token)
            if tuple(place) in lines:
                raise Malformed(line, f"the key {token} is given twice. Keep one.")
            lines[tuple(place)] = line
        else:
            lines.setdefault(tuple(place), line)
            if token in "[{":
                place.append(0 if token == "[" else None)
                if len(place) > limits.NESTING:
                    raise Malformed(line, _TOO_DEEP)
    return lines


def _toml_lines(text: str) -> dict[Place, int]:
    lines: dict[Place, int] = {}
    table: Place = ()
    seen: Counter[Place] = Counter()
    for number, line in enumerate(text.split("\n"), 1):
        if match := _TOML_LINE.match(line):
            place: Place = () if match[1] else table
            for name in (names := (match[2] or match[3]).split(".")):
                place = (*place, name.strip(" \"'"))
                seen[place] += match[1] == "[[" and name is names[-1]
                lines.setdefault(place, number)
                place = (*place, seen[place] - 1) if seen[place] else place
            lines.setdefault(place, number)
            table = place if match[1] else table
    return lines
