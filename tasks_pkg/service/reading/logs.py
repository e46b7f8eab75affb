"""Reads a job's log, whose older parts are in the file store and whose end is in Redis."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound
from tasks_pkg.model.record import Attempt, JobState, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import KB, MB, counted
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.outputs.reader import LogView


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
    yield from codecs.iterdecode(_read_from(connection, view, 0), "utf-8", "replace")
    yield view.open_line.decode(errors="replace")


def follow(connection: Connection, job: str, tail: int | None = None) -> Iterator[LogUpdate]:
    """Yield the latest attempt's log, or its last lines, and then new text until the job ends."""
    index, offset = None, 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for store in connection.changes([job], None):
        # The state is read first: once it shows an attempt's end, that attempt's log is complete.
        state = store.records.state(job)
        if index is None:
            index = _first_attempt_to_follow(state)
        for attempt in state.logged[index:]:
            view = store.outputs.log(attempt.token, offset)
            if tail is None:
                for block in _read_from(connection, view, offset):
                    yield LogUpdate(decoder.decode(block), "")
            else:
                yield LogUpdate(decoder.decode(_last_lines(connection, view, tail)), "")
            open_line = view.open_line.decode(errors="replace")
            if attempt.ended is None:
                offset = view.offset + len(view.data)
                yield LogUpdate("", open_line)
            else:
                index, offset = index + 1, 0
                last_line = f"{open_line}\n" if open_line else ""
                yield LogUpdate(decoder.decode(b"", final=True) + last_line, "")
        tail = None
        if state.status.final:
            return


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
        text = b"".join(_read_from(connection, view, start))
        pieces = text[:-1].rsplit(b"\n", lines)
        if len(pieces) > lines:
            return text[len(pieces[0]) + 1 :]
        if start == 0 or size >= largest_size:
            return text
        size = min(4 * size + KB, largest_size)
    return b""


def _read_from(connection: Connection, view: LogView, start: int) -> Iterator[bytes]:
    part_start = 0
    for part in view.parts:
        if start < part_start + part.size:
            yield from _read_part(connection, part, max(0, start - part_start))
        part_start += part.size
    yield view.data[max(0, start - view.offset) :]


def _read_part(connection: Connection, part: Stored, start: int) -> Iterator[bytes]:
    try:
        yield from connection.files.read(part, start)
    except FileUnavailable as error:
        yield f"\njobyard: A part of this log is missing here. {error}\n".encode(errors="replace")
