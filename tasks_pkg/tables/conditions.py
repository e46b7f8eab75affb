"""Reads and tests a condition such as `acc>0.9`, for tables and for searches."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import check_choice
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.literals import parse_value
from tasks_pkg.model.values.units import parse_duration, parse_moment
from tasks_pkg.tables.names import Kind, Place

Test = Callable[[Any], bool]

_CONTAINS = "~"
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_VALUE = r"""'[^']*'|"[^"]*"|[^<>=]*"""
_FORMS = (
    re.compile(rf"([^<>=!'\"]+|[^<>=!~]+)({'|'.join(_COMPARISONS)})\s*+({_VALUE})"),
    re.compile(rf"([^<>=!][^<>=!~]*)({_CONTAINS})\s*+({_VALUE})"),
)
_SECOND_CONDITION = re.compile(r"\s(and|or)\s.*~", re.IGNORECASE)
_LONGEST = 10_000
_SPECIAL_NUMBERS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_TRUTHS = {"yes": True, "no": False}


class Condition:
    """Compares what a name stands for with a value, which may be written as a table shows it."""

    def __init__(self, condition: object) -> None:
        text = condition.strip() if isinstance(condition, str) else ""
        matches = (form.fullmatch(text) for form in _FORMS if len(text) <= _LONGEST)
        if not (match := next(filter(None, matches), None)) or _SECOND_CONDITION.search(match[3]):
            raise InvalidInput(
                f"{condition!r:.200} is not a condition. Write one like acc>0.9, lr=0.1 or "
                "note~best, in quotes for the shell, and give several conditions separately."
            )
        self.name, self._symbol, written = match[1].strip(), match[2], match[3]
        self._written, value = written, parse_value(written)
        self._text = value if isinstance(value, str) else written
        """It is compared with text, so that `name=1e3` finds that name."""
        self._value = _SPECIAL_NUMBERS.get(written.lower(), value)

    @classmethod
    def all_of(cls, where: object) -> tuple["Condition", ...]:
        """Read a user's `where`, which is one condition or several."""
        if isinstance(where, str | Mapping) or not isinstance(where, Iterable):
            return () if where is None else (cls(where),)
        return tuple(map(cls, where))

    @property
    def asks_for_null(self) -> bool:
        """Whether it asks for the jobs that have no value."""
        return self._value is None and self._symbol in ("=", "==")

    @property
    def ranks_numbers(self) -> bool:
        """Whether it is like `loss>1`. It then passes over text, as in a parameter `loss=mse`."""
        return self._symbol[0] in "<>" and type(self._value) in (int, float)

    def renamed(self, name: str) -> "Condition":
        return Condition(f"{name}{self._symbol}{self._written}")

    def on_text(self) -> "Condition":
        """Return the same condition, with its value in quotes."""
        return Condition(f"{self.name}{self._symbol}'{self._written}'")

    def suits(self, types: Iterable[type]) -> bool:
        """Return whether values of these types could be meant."""
        if self.ranks_numbers:
            return not {str, type(None)}.issuperset(types)
        if not isinstance(self._value, str) and self._symbol != _CONTAINS:
            return True
        unsuited = {int, float, type(None)} | (set() if self._text.lower() in _TRUTHS else {bool})
        return not unsuited.issuperset(types)

    def mismatch(self) -> InvalidInput:
        if self.ranks_numbers:
            return InvalidInput(
                f"{self.name} holds no numbers. To compare it as text, write "
                f'"{self.name}{self._symbol}{self._text!r}".'
            )
        return InvalidInput(
            f"{self.name} holds no text, so it cannot be compared with {self._text!r}."
        )

    def test_at(self, place: Place | None) -> Test:
        """Return the test for a place's values. Some fields have spellings of their own."""
        field = place.key if place and place.kind is Kind.FIELD else None
        if field == "tag":
            return self._accepts_tags
        if field not in _FIELD_PARSERS or self._value is None:
            return self._accepts
        if self._symbol == _CONTAINS or (field == "created" and self._symbol[0] not in "<>"):
            raise InvalidInput(f"{self.name} cannot be compared by {self._symbol}.")
        operand = _FIELD_PARSERS[field](self._text, self.name)
        return lambda value: self._compare(value, operand)

    def _accepts(self, value: Any) -> bool:
        if self._symbol == _CONTAINS:
            return isinstance(value, str) and self._text.casefold() in value.casefold()
        operand = self._value
        if operand is None:
            pass
        elif isinstance(value, str) and not self.ranks_numbers:
            operand = self._text
        elif isinstance(value, bool):
            operand = _TRUTHS.get(self._text.lower(), operand)
        elif operand != operand and value != value:  # Both are NaN.
            value = operand = 0
        return self._compare(value, operand)

    def _accepts_tags(self, tags: list[Any]) -> bool:
        combine = all if self._symbol == "!=" else any
        return combine(map(self._accepts, tags or [None]))

    def _compare(self, value: Any, operand: Any) -> bool:
        try:
            return bool(_COMPARISONS[self._symbol](value, operand))
        except TypeError:
            return False


_FIELD_PARSERS: dict[str | None, Callable[[str, str], Any]] = {
    "status": lambda text, what: check_choice(Status, text, what),
    "time": parse_duration,
    "created": parse_moment,
}
