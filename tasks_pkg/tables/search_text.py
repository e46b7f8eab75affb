"""Splits what a user types into a search box into conditions."""

import re

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.tables.conditions import Condition

_QUOTED = r""" "[^"]*" | '[^']*' """
_TERM = re.compile(
    rf"""
    (?P<name> {_QUOTED} | [^\s<>=!~]+ )
    (?: \s* (?P<symbol> [<>!=]= | [<>=~] ) \s* (?P<value> {_QUOTED} | \[[^]]*] | \S* ) )?
    | \S+
    """,
    re.VERBOSE,
)
_START_OF_AN_ID = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{4,5}|(?=.*\d)[0-9a-f]{6,12}")
_LONGEST = 2000
_HOW = "Write conditions such as acc>0.9 lr=0.1 status=failed, with spaces between them."


def conditions_in(search: str) -> tuple[Condition, ...]:
    """Return the conditions of a text such as `acc > 0.9 tag=paper resnet`.

    A bare word is looked for in the names of jobs, or in their ids if it is like the start of one.
    """
    if len(search) > _LONGEST:
        raise InvalidInput(f"A search may have {_LONGEST:,} characters. {_HOW}")
    terms = (term for term in _TERM.finditer(search) if term[0].lower() not in ("and", ","))
    return tuple(Condition(_as_condition(term)) for term in terms)


def _as_condition(term: re.Match[str]) -> str:
    name, symbol, value = term["name"], term["symbol"], (term["value"] or "").removesuffix(",")
    if not name or name.startswith("--") or (symbol and not value):
        raise InvalidInput(f"{term[0]!r} is not a condition. {_HOW}")
    if symbol:
        return name.strip("'\"") + symbol + value
    if name.lower() == "or":
        raise InvalidInput(f"A job must meet all the conditions, so there is no `or`. {_HOW}")
    return f"id~{name}" if _START_OF_AN_ID.fullmatch(name) else f"name~{name}"
