"""Reading a log, whose older parts are in the file store and whose tail is in Redis."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import Attempt, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import KB, MB
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.outputs.reader import LogView


class Progress(NamedTuple):
    text: str
    """What has become final since the last time."""
    open_line: str
    """An unfinished line, such as a progress bar."""


def read_all(connection: Connection, attempt: Attempt) -> Iterator[str]:
    view = connection.store.outputs.log(attempt.token)
    yield from codecs.iterdecode(_blocks(connection, view, 0), "utf-8", "replace")
    yield view.open_line.decode(errors="replace")


def read_tail(connection: Connection, attempt: Attempt, lines: int) -> str:
    view = connection.store.outputs.log(attempt.token)
    text = _last_lines(connection, view, lines - bool(view.open_line))
    return (text + view.open_line).decode(errors="replace") if lines else ""


def follow(connection: Connection, job: str, tail: int | None = None) -> Iterator[Progress]:
    """The latest attempt's log, or its last lines, and all that comes until the job ends."""
    index, offset = None, 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for store in connection.changes([job], None):
        # The head is read first: once it shows an attempt's end, that attempt's log is whole.
        state = store.records.state(job)
        if index is None:
            waiting = state.status in (Status.CREATED, Status.QUEUED)
            index = len(state.logged) - (not waiting and bool(state.logged))
        for attempt in state.logged[index:]:
            view = store.outputs.log(attempt.token, offset)
            blocks = _blocks(connection, view, offset)
            for block in blocks if tail is None else [_last_lines(connection, view, tail)]:
                yield Progress(decoder.decode(block), "")
            open_line = view.open_line.decode(errors="replace")
            if attempt.ended is None:
                offset = view.offset + len(view.data)
                yield Progress("", open_line)
            else:
                index, offset = index + 1, 0
                yield Progress(decoder.decode(b"", True) + (open_line and f"{open_line}\n"), "")
        tail = None
        if state.status.final:
            return


def _last_lines(connection: Connection, view: LogView, lines: int) -> bytes:
    """In bounded memory, even if the lines are endless."""
    most, size = 1 * MB + lines * KB, len(view.data)
    while lines > 0:
        start = max(0, view.offset + len(view.data) - size)
        text = b"".join(_blocks(connection, view, start))
        before, *_ = pieces = text[:-1].rsplit(b"\n", lines)
        if len(pieces) > lines:
            return text[len(before) + 1 :]
        if start == 0 or size >= most:
            return text
        size = min(4 * size + KB, most)
    return b""


def _blocks(connection: Connection, view: LogView, start: int) -> Iterator[bytes]:
    at = 0
    for part in view.parts:
        if start < at + part.size:
            yield from _part(connection, part, max(0, start - at))
        at += part.size
    yield view.data[max(0, start - view.offset) :]


def _part(connection: Connection, part: Stored, start: int) -> Iterator[bytes]:
    try:
        yield from connection.files.read(part, start)
    except FileUnavailable as error:
        yield f"\njobyard: A part of this log is missing here. {error}\n".encode(errors="replace")
