"""Finds where a value holds the memory addresses of its parts, which differ in every process."""

import re
from typing import NamedTuple

_LOWEST_ADDRESS = 1 << 22
_ADDRESS_IN_TEXT = re.compile(r"\b(?:0x[0-9a-f]{6,16}|[1-9][0-9]{6,14})\b")


class _Addressed(NamedTuple):
    ordinal: int
    is_class: bool


class Addresses:
    """Learns the addresses in one walk over a value, and recognizes them in the next."""

    def __init__(self) -> None:
        self._is_class_by_address: dict[int, bool] = {}
        self._numbers: set[int] = set()
        self._learnt: dict[int, _Addressed] = {}
        self.has_kept_one = False
        """Whether `mask` has met an address that may mean something to the job."""

    def note(self, part: object) -> None:
        self._is_class_by_address.setdefault(id(part), isinstance(part, type))

    def learn(self) -> bool:
        """End the first walk, and return whether any number in it was the address of a part."""
        for address, is_class in self._is_class_by_address.items():
            if address in self._numbers:
                self._learnt[address] = _Addressed(len(self._learnt), is_class)
        return bool(self._learnt)

    def mask(self, leaf: str | int, *, is_in_class: bool) -> str | int:
        """Return a text with ordinals in place of the addresses that libraries put in it.

        They use them in the names of classes, and in a class's docstring and schema. Any other
        address is kept, since a job may use it, for example as a key in its result.
        """
        if isinstance(leaf, int):
            if leaf >= _LOWEST_ADDRESS and self._look_up(leaf):
                self.has_kept_one = True
            return leaf

        def replace(match: re.Match[str]) -> str:
            addressed = self._look_up(int(match[0], 0))
            if addressed and (is_in_class or addressed.is_class):
                return f"\0address {addressed.ordinal}\0"
            self.has_kept_one |= addressed is not None
            return match[0]

        return _ADDRESS_IN_TEXT.sub(replace, leaf)

    def _look_up(self, number: int) -> _Addressed | None:
        self._numbers.add(number)
        return self._learnt.get(number)
