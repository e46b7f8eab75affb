"""Reads a log a page at a time, and searches the whole of it. Offsets count bytes."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from tasks_pkg.model.record import Attempt
from tasks_pkg.model.values.text import printable
from tasks_pkg.model.values.units import KB
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import logs

_PAGE = 200 * KB
_MOST_MATCHES = 1000
_AROUND_A_MATCH = 250


class LogPage(Struct, frozen=True):
    """Holds whole lines of one attempt's log, unless a line is longer than a page."""

    attempt: int
    """This is also the number of attempts, unless another was asked for. 0 means none."""
    start: int = 0
    end: int = 0
    size: int = 0
    """The length of the whole log, without its open line."""
    text: str = ""
    open_line: str = ""
    """An unfinished last line, such as a progress bar."""


class LogMatch(Struct, frozen=True):
    line: int
    offset: int
    text: str


class LogMatches(Struct, frozen=True):
    matches: list[LogMatch]
    has_more: bool


def read_page(
    connection: Connection, job: str, number: int | None, start: int | None, end: int | None
) -> LogPage:
    """Return the page from `start`, or else the one that ends at `end`, or else the last."""
    logged = connection.store.records.state(job).logged
    if not (attempt := logs.find_attempt(connection, job, number or len(logged) or None)):
        return LogPage(attempt=0)
    view = connection.store.outputs.log(attempt.token)
    size = view.offset + len(view.data)
    is_backward = start is None
    if start is None:
        end = size if end is None else min(end, size)
        start = max(0, end - _PAGE)
    else:
        start, end = min(start, size), min(start + _PAGE, size)
    data = b"".join(logs.read_from(connection, view, start, end))
    if is_backward and start:
        cut = data.find(b"\n", 0, -1) + 1
        data, start = data[cut:], start + cut
    elif not is_backward and end < size and (cut := data.rfind(b"\n") + 1):
        data, end = data[:cut], end - (len(data) - cut)
    open_line = view.open_line if end == size else b""
    return LogPage(number or len(logged), start, end, size, _shown(data), _shown(open_line))


def find_matches(connection: Connection, job: str, number: int | None, text: str) -> LogMatches:
    """Return the first lines that have a text, in any case."""
    attempt = logs.find_attempt(connection, job, number)
    found = list(islice(_matches(connection, attempt, text), _MOST_MATCHES + 1)) if attempt else []
    return LogMatches(found[:_MOST_MATCHES], has_more=len(found) > _MOST_MATCHES)


def _matches(connection: Connection, attempt: Attempt, text: str) -> Iterator[LogMatch]:
    wanted, line_number, offset = text.lower(), 1, 0
    for lines in _runs_of_lines(connection, attempt):
        if wanted in _shown(lines).lower():
            line_offset = offset
            for index, line in enumerate(lines.split(b"\n")):
                if (at := (shown := _shown(line)).lower().find(wanted)) >= 0:
                    excerpt = shown[max(0, at - _AROUND_A_MATCH) : at + len(text) + _AROUND_A_MATCH]
                    yield LogMatch(line_number + index, line_offset, excerpt)
                line_offset += len(line) + 1
        line_number, offset = line_number + lines.count(b"\n"), offset + len(lines)


def _runs_of_lines(connection: Connection, attempt: Attempt) -> Iterator[bytes]:
    """Yield a whole log in pieces that end where lines do, unless a line is longer than a page."""
    view, rest = connection.store.outputs.log(attempt.token), b""
    for block in logs.read_from(connection, view, 0):
        lines, newline, rest = (rest + block).rpartition(b"\n")
        yield lines + newline
        if len(rest) > _PAGE:
            yield rest
            rest = b""
    yield rest + view.open_line


def _shown(data: bytes) -> str:
    return printable(data.decode(errors="replace"))
