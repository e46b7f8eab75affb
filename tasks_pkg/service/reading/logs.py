"""Reads a job's log, whose older parts are in the file store and whose end is in Redis."""

import codecs
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound
from tasks_pkg.model.record import Attempt, JobState, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import KB, MB, counted
from tasks_pkg.service.connection import Connection
from tasks_pkg.store import Store
from tasks_pkg.store.outputs.reader import LogView

_LONGEST_LINE = 1_000_000


class LogUpdate(NamedTuple):
    """Holds what is new in a log that is being followed."""

    text: str
    """The text that has become final since the last update."""
    open_line: str
    """An unfinished line, such as a progress bar."""


def find_attempt(connection: Connection, job: str, number: int | None) -> Attempt | None:
    """Return the attempt with this number, or else the latest, which is None if none has begun."""
    attempts = connection.store.records.state(job).logged
    if number is None:
        return attempts[-1] if attempts else None
    if number not in range(1, len(attempts) + 1):
        raise NotFound(
            f"Job {job} has no attempt {number!r}. "
            f"It has had {counted(len(attempts), 'attempt')}, from 1."
        )
    return attempts[number - 1]


def check_tail(tail: object) -> None:
    """Refuse a `tail` that is neither None nor a number of lines."""
    if tail is not None and (not isinstance(tail, int) or tail < 0):
        raise InvalidInput(f"tail={tail!r} is not valid. Give a number of lines, from 0.")


def read(connection: Connection, attempt: Attempt, tail: int | None) -> Iterator[str]:
    """Yield an attempt's log in pieces, or only its last `tail` lines."""
    if tail is None:
        yield from read_all(connection, attempt)
    elif tail > 0:
        view = connection.store.outputs.log(attempt.token)
        whole_lines = tail - 1 if view.open_line else tail
        yield (_last_lines(connection, view, whole_lines) + view.open_line).decode(errors="replace")


def read_all(connection: Connection, attempt: Attempt) -> Iterator[str]:
    """Yield an attempt's whole log in pieces, so that it need not fit in memory."""
    view = connection.store.outputs.log(attempt.token)
    yield from codecs.iterdecode(read_from(connection, view, 0), "utf-8", "replace")
    yield view.open_line.decode(errors="replace")


def follow(connection: Connection, job: str, tail: int | None = None) -> Iterator[LogUpdate]:
    """Yield the latest attempt's log, or its last lines, and then new text until the job ends."""
    cursor = None
    for store in connection.changes([job], None):
        state = store.records.state(job)
        cursor = cursor or LogCursor(connection, state, tail)
        yield from cursor.advance(store, state)
        if state.status.final:
            return


class LogCursor:
    """Keeps a place in a job's logs, which moves on from one attempt to the next."""

    def __init__(self, connection: Connection, state: JobState, tail: int | None) -> None:
        """Start at the latest attempt, or with `tail` at the last lines of what it has so far."""
        self._connection = connection
        self._index, self._offset = _first_attempt_to_follow(state), 0
        self._tail = tail if self._index < len(state.logged) else None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def advance(self, store: Store, state: JobState) -> Iterator[LogUpdate]:
        """Yield what is new. The log of an attempt that has ended in `state` is complete."""
        for attempt in state.logged[self._index :]:
            view = store.outputs.log(attempt.token, self._offset)
            if self._tail is None:
                blocks = read_from(self._connection, view, self._offset)
            else:
                blocks = iter([_last_lines(self._connection, view, self._tail)])
            yield from (LogUpdate(self._decoder.decode(block), "") for block in blocks)
            open_line = view.open_line.decode(errors="replace")
            if attempt.ended is None:
                self._offset = view.offset + len(view.data)
                yield LogUpdate("", open_line)
            else:
                self._index, self._offset = self._index + 1, 0
                last_line = f"{open_line}\n" if open_line else ""
                yield LogUpdate(self._decoder.decode(b"", final=True) + last_line, "")
        self._tail = None


class LineSplitter:
    """Turns pieces of a log into lines, each with its newline. A very long one comes in parts."""

    def __init__(self) -> None:
        self._unfinished = ""

    def feed(self, text: str) -> Iterator[str]:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        yield from (f"{line}\n" for line in lines)
        if len(self._unfinished) > _LONGEST_LINE:
            yield from self.close()

    def close(self) -> list[str]:
        rest, self._unfinished = self._unfinished, ""
        return [rest] if rest else []


def _first_attempt_to_follow(state: JobState) -> int:
    """Return the index of the next attempt if the job is waiting, and otherwise of its latest."""
    if state.status in (Status.CREATED, Status.QUEUED):
        return len(state.logged)
    return max(0, len(state.logged) - 1)


def _last_lines(connection: Connection, view: LogView, lines: int) -> bytes:
    """Return a log's last lines, in bounded memory even if the lines are very long."""
    size, largest_size = len(view.data), 1 * MB + lines * KB
    while lines > 0:
        start = max(0, view.offset + len(view.data) - size)
        text = b"".join(read_from(connection, view, start))
        pieces = text[:-1].rsplit(b"\n", lines)
        if len(pieces) > lines:
            return text[len(pieces[0]) + 1 :]
        if start == 0 or size >= largest_size:
            return text
        size = min(4 * size + KB, largest_size)
    return b""


def read_from(
    connection: Connection, view: LogView, start: int, end: int = sys.maxsize
) -> Iterator[bytes]:
    """Yield a log's bytes from one offset to another."""
    part_start = 0
    for part in view.parts:
        if start < part_start + part.size and part_start < end:
            yield from _read_part(connection, part, max(0, start - part_start), end - part_start)
        part_start += part.size
    yield view.data[max(0, start - view.offset) : max(0, end - view.offset)]


def _read_part(connection: Connection, part: Stored, start: int, end: int) -> Iterator[bytes]:
    try:
        for block in connection.files.read(part, start):
            yield block[: end - start]
            if (start := start + len(block)) > end:
                return
    except FileUnavailable as error:
        yield f"\njobyard: A part of this log is missing here. {error}\n".encode(errors="replace")
