"""Cuts files into shards and orders them.

A shard is computed from its number when it is needed, so no list of shards is ever built.
"""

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
"""The kinds of shards, in the order in which they are handed out."""

Files = Mapping[Any, int | tuple[int, int]]
"""Maps each file's name to its count of records, or to its first record and a count."""

_FEISTEL_ROUNDS = 6


class Range(NamedTuple):
    """The records of one shard: those of the file `name` in `range(start, end)`."""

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
    """If none was free, the number of shards that other consumers hold and may yet return."""


class Failure(NamedTuple):
    """A shard that has used up its retries, with its last error message."""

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
    """A shard set's counts of shards, which include future epochs, and its counters' totals."""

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

    @property
    def finished(self) -> bool:
        return self.ended == self.size

    def __str__(self) -> str:
        counts = {"to do": self.todo, "doing": self.doing, "done": self.done, "failed": self.failed}
        summary = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        totals = [f"{name} {show_value(total)}" for name, total in self.counters.items()]
        return one_line("; ".join([summary or "no shards", *totals[:6]]), 300)


@dataclass(frozen=True)
class ShardPlan:
    """The shards of one call of `shards` or `add`, numbered from 0 through all their epochs."""

    files: list[tuple[str, int, int]]
    """Each file's name, first record and count of records."""
    size: int
    """The number of records in a shard. A file's last shard may have fewer."""
    epochs: int
    seed: int | None
    """The seed with which each epoch is shuffled, or None to keep the order."""
    kind: str
    version: int | str | None

    @property
    def count(self) -> int:
        """The number of shards in all epochs."""
        return self._shards_per_epoch * self.epochs

    def shard(self, index: int) -> Range:
        """Return the records of the shard that has this number."""
        epoch, position = divmod(index, self._shards_per_epoch)
        if self.seed is not None:
            position = shuffled(position, self._shards_per_epoch, b"%d %d" % (self.seed, epoch))
        file_index = bisect.bisect_right(self._first_shards, position) - 1
        name, first_record, records = self.files[file_index]
        start = first_record + (position - self._first_shards[file_index]) * self.size
        end = min(start + self.size, first_record + records)
        return Range(name, start, end, epoch, self.kind, self.version)

    @property
    def _shards_per_epoch(self) -> int:
        return self._first_shards[-1]

    @cached_property
    def _first_shards(self) -> list[int]:
        """The position of each file's first shard in an unshuffled epoch, and then the total."""
        shard_counts = ((records + self.size - 1) // self.size for _, _, records in self.files)
        return [0, *itertools.accumulate(shard_counts)]


def shuffled(place: int, count: int, seed: bytes) -> int:
    """Return where a seeded permutation of `range(count)` puts `place`.

    A Feistel network permutes the numbers below a power of four. It is applied again for as long
    as the result is not below `count`.
    """
    half_bits = max(2, ((count - 1).bit_length() + 1) // 2)
    mask = (1 << half_bits) - 1
    while True:
        left, right = place >> half_bits, place & mask
        for turn in range(_FEISTEL_ROUNDS):
            noise = hashlib.blake2b(b"%b %d %d" % (seed, turn, right), digest_size=8).digest()
            left, right = right, left ^ (int.from_bytes(noise) & mask)
        place = (left << half_bits) | right
        if place < count:
            return place


def check_files(files: object) -> list[tuple[str, int, int]]:
    """Check a user's `files`, and return each file's name, first record and count of records."""
    if not isinstance(files, Mapping):
        raise InvalidInput(
            f"files is a {type(files).__name__}. Give a dict of names and counts of records, "
            'as in {"train.csv": 10_000}.'
        )
    return [_check_file(name, extent) for name, extent in files.items()]


def _check_file(name: object, extent: object) -> tuple[str, int, int]:
    if not isinstance(name, str | os.PathLike):
        raise InvalidInput(f"{describe(name)} cannot name a file. Give text or a path.")
    start: object
    count: object
    if isinstance(extent, tuple | list) and len(extent) == 2:
        start, count = extent
    else:
        start, count = 0, extent
    try:
        return os.fsdecode(name), check_integer(start, "start", 0), check_integer(count, "count", 0)
    except InvalidInput:
        raise InvalidInput(
            f"files[{name!r}] is {describe(extent)}. Give a count of records, or "
            "(start, count), in whole numbers from 0."
        ) from None


def check_kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InvalidInput(f"kind={describe(kind)} is not known. {suggest(str(kind), KINDS)}")
    return kind


def check_version(version: object) -> int | str | None:
    if version is None or isinstance(version, str):
        return version
    return check_integer(version, "version", 0)


def check_counters(counters: object) -> dict[str, float]:
    """Check the counters that a consumer reports, and return them as plain names and numbers."""
    if not isinstance(counters, Mapping) or len(counters) > limits.METRIC_NAMES:
        raise InvalidInput(
            f"counters is {describe(counters)}. Give a dict of up to {limits.METRIC_NAMES:,} "
            "names and numbers."
        )
    checked = {}
    for name, value in counters.items():
        amount = number(value)
        if amount is None or not math.isfinite(amount):
            raise InvalidInput(f"The counter {name!r} is {describe(value)}. Give a finite number.")
        checked[one_line(str(name), 200)] = int(value) if isinstance(value, int) else amount
    return checked


def check_integer(value: Any, what: str, least: int) -> int:
    """Check that the argument named `what` is an integer of at least `least`, and return it."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InvalidInput(
            f"{what}={describe(value)} is invalid. Give a whole number that is {least} or more."
        )
    return operator.index(value)
