"""Reads JSON and TOML. Their parsers tell the line of a syntax error, but not that of a value."""

import json
import re
import tomllib
from collections import Counter
from typing import Any

from tasks_pkg.batchfile.size import refuse_long_lists, refuse_many_toml_tables
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import TOO_DEEP, Document, Malformed

_TOML_KEY = re.compile(r"""[\s\[]*([\w."' -]*)""")


def parse_json(text: str) -> Document:
    refuse_long_lists(text)
    try:
        return Document(json.loads(text, object_pairs_hook=_without_duplicates))
    except json.JSONDecodeError as error:
        fix = "JSON has no comments, trailing commas or single quotes."
        raise Malformed(f"this is not JSON: {error.msg}. {fix}", error.lineno) from None
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    except ValueError:
        raise Malformed("a number in it is too long.") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that is given twice, of which the parser would silently keep the last."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(duplicate, _)] = Counter(key for key, _ in pairs).most_common(1)
        values = " and as ".join(f"{value!r:.40}" for key, value in pairs if key == duplicate)
        raise Malformed(f'the key "{duplicate}" is given twice, as {values:.200}. Keep one.')
    return mapping


def parse_toml(text: str) -> Document:
    refuse_many_toml_tables(text)
    refuse_long_lists(text)
    _refuse_long_dotted_keys(text)
    try:
        return Document(tomllib.loads(text))
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    except ValueError as error:
        # The message ends in "(at line 3, column 1)" or in "(at end of document)".
        cause, _, position = str(error).partition(" (at ")
        number = re.search(r"\d+", position)
        raise Malformed(f"{cause}.", int(number[0]) if number else text.count("\n") + 1) from None


def _refuse_long_dotted_keys(text: str) -> None:
    """The parser's time grows with the square of a dotted key's length, so check it first."""
    for number, line in enumerate(text.split("\n"), 1):
        key = _TOML_KEY.match(line)
        if key and key[1].count(".") > limits.NESTING and line.startswith(("=", "]"), key.end()):
            raise Malformed(TOO_DEEP, number)
