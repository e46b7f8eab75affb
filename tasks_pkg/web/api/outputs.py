"""Defines the routes that read a job's logs, files and code."""

from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import quote

from litestar import get
from litestar.params import FromQuery, QueryParameter
from litestar.response import Stream
from more_itertools import peekable

from tasks_pkg.service.browsing import contents, log_pages
from tasks_pkg.web.api.parameters import Job, Pool
from tasks_pkg.web.api.slow_reads import read_slowly

_Attempt = Annotated[int | None, QueryParameter(ge=1, description="The latest, by default.")]
_Offset = Annotated[int | None, QueryParameter(ge=0)]
_Version = Annotated[str, QueryParameter(description="Any text, to get past a browser's cache.")]

_BYTES = "application/octet-stream"
_IMAGE_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
"""No other file gets a type that a browser would interpret. An SVG runs no script in an <img>."""


@get("/jobs/{id:str}/log", sync_to_thread=True)
def read_log(
    pool: Pool, job: Job, attempt: _Attempt = None, start: _Offset = None, end: _Offset = None
) -> log_pages.LogPage:
    """Return the page of a log from the byte `start`, or up to the byte `end`, or else its last."""
    return log_pages.read_page(pool, job.state.id, attempt, start, end)


@get("/jobs/{id:str}/log/matches")
async def search_log(
    pool: Pool,
    job: Job,
    text: Annotated[str, QueryParameter(min_length=1, max_length=1000)],
    attempt: _Attempt = None,
) -> log_pages.LogMatches:
    """Return the first lines of a log that have a text, in any case."""
    return await read_slowly(lambda: log_pages.find_matches(pool, job.state.id, attempt, text))


@get("/jobs/{id:str}/files/preview", sync_to_thread=True)
def preview_file(
    pool: Pool, job: Job, path: FromQuery[str], version: _Version = ""
) -> contents.Preview:
    """Return the start of a file that a job wrote."""
    return contents.preview(contents.open_output(pool, job, path), path)


@get("/jobs/{id:str}/files/content", media_type=_BYTES, sync_to_thread=True)
def download_file(pool: Pool, job: Job, path: FromQuery[str], version: _Version = "") -> Stream:
    """Download a file that a job wrote."""
    return _download(contents.open_output(pool, job, path), PurePosixPath(path))


@get("/jobs/{id:str}/code", sync_to_thread=True)
def list_code(pool: Pool, job: Job) -> contents.CodeListing:
    """List the project's files that a job ran with."""
    return contents.list_code(pool, job)


@get("/jobs/{id:str}/code/preview", sync_to_thread=True)
def preview_code(pool: Pool, job: Job, path: FromQuery[str]) -> contents.Preview:
    """Return the start of a file that a job ran with."""
    return contents.preview(contents.open_code(pool, job, path), path)


@get("/jobs/{id:str}/code/content", media_type=_BYTES, sync_to_thread=True)
def download_code(pool: Pool, job: Job, path: FromQuery[str]) -> Stream:
    """Download a file that a job ran with."""
    return _download(contents.open_code(pool, job, path), PurePosixPath(path))


def _download(content: contents.Content, path: PurePosixPath) -> Stream:
    # A file's digest is checked after its last block. So each block waits for the next, and a
    # damaged file ends short of its length. One that cannot be read at all raises here.
    blocks = peekable(block for block, _ in pairwise(chain(content.blocks, [b""])))
    blocks.peek(None)
    return Stream(
        blocks,
        headers={
            "Content-Type": _IMAGE_TYPES.get(path.suffix.lower(), _BYTES),
            "Content-Length": str(content.size),
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.name, safe='')}",
            "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
        },
    )


ROUTES = [read_log, search_log, preview_file, download_file, list_code, preview_code, download_code]
