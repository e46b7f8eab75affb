"""How files are cut into shards, and in what order. No list of shards is ever made."""

import bisect
import hashlib
import itertools
import math
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line, show_value
from tasks_pkg.model.values.to_json import describe, number

KINDS = ("evaluation", "prediction", "training")
"""In the order in which they are handed out."""

Files = Mapping[Any, int | tuple[int, int]]


class Range(NamedTuple):
    name: str
    start: int
    end: int
    epoch: int
    kind: str
    version: int | str | None


class Exchanged(NamedTuple):
    """The answer to a request for a shard."""

    shard: str | None = None
    """The name in the store of the shard that was handed out, if any was free."""
    range: Range | None = None
    held_by_others: int = 0
    """If none was free, how many may yet come back."""


class Failure(NamedTuple):
    """A shard that has used up its retries, and its last message."""

    name: str
    start: int
    end: int
    epoch: int
    kind: str
    version: int | str | None
    message: str

    def __str__(self) -> str:
        where = f"{self.name}[{self.start}:{self.end}] ({self.kind}, epoch {self.epoch})"
        return one_line(f"{where}: {self.message}", 400)


class Progress(NamedTuple):
    """Counts of shards, future epochs' included, and the totals of their counters."""

    todo: int
    doing: int
    done: int
    failed: int
    counters: dict[str, float]

    @property
    def size(self) -> int:
        return self.todo + self.doing + self.done + self.failed

    @property
    def ended(self) -> int:
        return self.done + self.failed

    def __str__(self) -> str:
        counts = zip(self[:4], ("to do", "doing", "done", "failed"), strict=True)
        said = ", ".join(f"{count:,} {name}" for count, name in counts if count) or "no shards"
        totals = [f"{name} {show_value(total)}" for name, total in self.counters.items()]
        return one_line("; ".join([said, *totals[:6]]), 300)


@dataclass(frozen=True)
class Plan:
    """The shards of one call of `shards` or `add`, numbered from 0 through all their epochs."""

    files: list[tuple[str, int, int]]
    """Each with its first record and its count."""

    size: int
    epochs: int
    seed: int | None
    kind: str
    version: int | str | None

    @property
    def count(self) -> int:
        return self._first_shards[-1] * self.epochs

    def shard(self, index: int) -> Range:
        epoch, place = divmod(index, self._first_shards[-1])
        if self.seed is not None:
            place = shuffled(place, self._first_shards[-1], b"%d %d" % (self.seed, epoch))
        at = bisect.bisect_right(self._first_shards, place) - 1
        name, first, count = self.files[at]
        start = first + (place - self._first_shards[at]) * self.size
        end = min(start + self.size, first + count)
        return Range(name, start, end, epoch, self.kind, self.version)

    @cached_property
    def _first_shards(self) -> list[int]:
        return [0, *itertools.accumulate(-(-count // self.size) for _, _, count in self.files)]


def shuffled(place: int, count: int, seed: bytes) -> int:
    """Where a permutation of range(count) puts `place`.

    A Feistel network permutes the numbers below a power of four, and is applied again to any that
    it takes past `count`.
    """
    bits = max(2, ((count - 1).bit_length() + 1) // 2)
    mask = (1 << bits) - 1
    while True:
        left, right = place >> bits, place & mask
        for turn in range(6):
            noise = hashlib.blake2b(b"%b %d %d" % (seed, turn, right), digest_size=8).digest()
            left, right = right, left ^ int.from_bytes(noise) & mask
        if (place := left << bits | right) < count:
            return place


def check_files(files: object) -> list[tuple[str, int, int]]:
    if not isinstance(files, Mapping):
        raise InvalidInput(
            f"files is a {type(files).__name__}. Give a dict of names and counts of records, "
            'as in {"train.csv": 10_000}.'
        )
    checked = []
    for name, extent in files.items():
        if not isinstance(name, str | os.PathLike):
            raise InvalidInput(f"{describe(name)} cannot name a file. Give text or a path.")
        is_pair = isinstance(extent, tuple | list) and len(extent) == 2
        try:
            start, count = (whole(each, "", 0) for each in (extent if is_pair else (0, extent)))
        except InvalidInput:
            raise InvalidInput(
                f"files[{name!r}] is {describe(extent)}. Give a count of records, or "
                "(start, count), in whole numbers from 0."
            ) from None
        checked.append((os.fsdecode(name), start, count))
    return checked


def check_kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InvalidInput(f"kind={describe(kind)} is not known. {suggest(str(kind), KINDS)}")
    return kind


def check_version(version: object) -> int | str | None:
    return version if version is None or isinstance(version, str) else whole(version, "version", 0)


def check_counters(counters: object) -> dict[str, float]:
    if not isinstance(counters, Mapping) or len(counters) > limits.METRIC_NAMES:
        raise InvalidInput(
            f"counters is {describe(counters)}. Give a dict of up to {limits.METRIC_NAMES:,} "
            "names and numbers."
        )
    checked = {}
    for name, value in counters.items():
        if (amount := number(value)) is None or not math.isfinite(amount):
            raise InvalidInput(f"The counter {name!r} is {describe(value)}. Give a finite number.")
        checked[one_line(str(name), 200)] = int(value) if isinstance(value, int) else amount
    return checked


def whole(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InvalidInput(
            f"{what}={describe(value)} will not do. Give a whole number from {least}."
        )
    return operator.index(value)
