"""Reads one of the files that a job wrote, or of those that it was submitted with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from msgspec import Struct

from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.record import Record
from tasks_pkg.model.values.text import decode_text, printable
from tasks_pkg.model.values.units import KB
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.provenance.sources import code_of, job_that_ran
from tasks_pkg.service.reading import outputs

_T = TypeVar("_T")

_PREVIEW = 250 * KB
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Content(NamedTuple):
    size: int
    blocks: Iterator[bytes]


class Preview(Struct, frozen=True):
    """Holds the start of a file."""

    size: int
    text: str | None
    """It is None if the file is not text."""
    is_whole: bool


class CodeListing(Struct, frozen=True):
    """Lists the files that a job ran with. A cache hit has those of its source."""

    sizes: dict[str, int]
    caveats: list[str]


def list_code(connection: Connection, record: Record) -> CodeListing:
    ran, caveats = job_that_ran(connection, record)
    try:
        entries = code_of(connection, ran)
    except NotFound as error:
        return CodeListing({}, [*caveats, str(error)])
    sizes = {path: entry.size for path, entry in sorted(entries.items()) if entry.link is None}
    return CodeListing(sizes, caveats)


def open_code(connection: Connection, record: Record, path: str) -> Content:
    entries = code_of(connection, job_that_ran(connection, record)[0])
    files = {name: entry for name, entry in entries.items() if entry.link is None}
    entry = _find(files, path, record)
    return Content(entry.size, connection.store.blobs.read(entry.digest))


def open_output(connection: Connection, record: Record, path: str) -> Content:
    files = outputs.list_files(connection, record)
    stored = _find(
        {name: file.content for name, file in files.items() if file.content}, path, record
    )
    return Content(stored.size, connection.files.read(stored))


def preview(content: Content, path: str) -> Preview:
    data, is_whole = _start_of(content.blocks), content.size <= _PREVIEW
    if not is_whole:
        data = data.rpartition(b"\n")[0] or data  # This keeps the last character in one piece.
    text = re.sub("\r\n?", "\n", decode_text(data, path))
    return Preview(content.size, None if "\0" in text else printable(text), is_whole)


def _start_of(blocks: Iterable[bytes]) -> bytes:
    data = b""
    for block in blocks:
        if len(data := data + block) > _PREVIEW:
            break
    return data[:_PREVIEW]


def _find(files: Mapping[str, _T], path: str, record: Record) -> _T:
    """Return a file by its name in a URL, which has U+FFFD for each byte that is not UTF-8."""
    alike = [name for name in files if _NOT_UTF8.sub("\ufffd", name) == path]
    if len(alike) != 1:
        raise NotFound(f"Job {record.state.id} has no file {path!r:.200}.")
    return files[alike[0]]
