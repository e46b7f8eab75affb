"""Serves the pool's file store. It has a token of its own, which opens nothing else."""

import asyncio
import errno
import json
import re
from collections.abc import AsyncIterator
from typing import Annotated

from anyio import to_thread
from litestar import Litestar, Response, Router, delete, get, head, put
from litestar.di import Provide
from litestar.exceptions import HTTPException, InternalServerException
from litestar.params import Parameter
from litestar.response import Stream
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Receive, Scope, Send

from tasks_pkg.files import urls
from tasks_pkg.files.served.folder import ServedFolder, Upload
from tasks_pkg.files.served.listing import OFFSET_HEADER, ROUTE
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.web import responses
from tasks_pkg.web.access import matches
from tasks_pkg.web.responses import AnyRequest

_BYTES = "application/octet-stream"
_BYTES_TO_A_WRITE = 2 * urls.BLOCK
_NAME = "/{name:path}"
_RANGE = re.compile(r"bytes=(\d{1,18})-")


@get("/", status_code=204, sync_to_thread=False)
def greet() -> None:
    """Let a client see that this is its pool's server."""


@head(_NAME, sync_to_thread=True)
def describe(folder: ServedFolder, name: str) -> Response[None]:
    return Response(None, headers={"content-length": str(folder.find(name[1:]).stat().st_size)})


@get(_NAME, media_type=_BYTES, sync_to_thread=True)
def download(request: AnyRequest, folder: ServedFolder, name: str) -> Stream | Response[bytes]:
    if "list" in request.query_params:
        return Response(json.dumps(folder.sizes_in(name[1:])).encode())
    path = folder.find(name[1:])
    size = path.stat().st_size
    wanted = _RANGE.fullmatch(request.headers.get("range", ""))
    start = min(int(wanted[1]), size) if wanted else 0
    headers = {"content-length": str(size - start)}
    if wanted:
        headers["content-range"] = f"bytes {start}-{size - 1}/{size}"
    blocks = urls.read_at(str(path), start)
    return Stream(blocks, headers=headers, status_code=206 if wanted else 200)


@put(_NAME, request_max_body_size=None)
async def upload(
    request: AnyRequest,
    folder: ServedFolder,
    name: str,
    offset: Annotated[int, Parameter(ge=0)],
    size: int | None = None,
    sha256: str | None = None,
) -> Response[None]:
    """Add the body to a file at an offset. With the whole file's size and digest, finish it."""
    file = await to_thread.run_sync(folder.upload, name[1:])
    await _append(file, offset, request.stream())
    arrived = await to_thread.run_sync(file.size)
    headers = {OFFSET_HEADER: str(arrived)}
    if sha256 is None or arrived != size:
        return Response(None, status_code=204, headers=headers)
    await to_thread.run_sync(file.finish, sha256)
    return Response(None, status_code=201, headers=headers)


async def _append(file: Upload, offset: int, body: AsyncIterator[bytes]) -> None:
    """Hash and write each block in a thread, while the next one arrives."""

    def begin(at: int, pieces: list[bytes]) -> "asyncio.Task[None]":
        return asyncio.create_task(to_thread.run_sync(lambda: file.append(at, b"".join(pieces))))

    pieces: list[bytes] = []
    gathered, writing = 0, None
    try:
        async for piece in body:
            pieces.append(piece)
            if (gathered := gathered + len(piece)) >= _BYTES_TO_A_WRITE:
                if writing:
                    await writing
                writing = begin(offset, pieces)
                offset, pieces, gathered = offset + gathered, [], 0
    finally:
        if writing:
            await writing
        await begin(offset, pieces)


@delete(_NAME, sync_to_thread=True)
def remove(folder: ServedFolder, name: str) -> None:
    folder.delete(name[1:])


class FileRoutes:
    """Answers the requests for files, and passes any other to the rest of the server.

    A request that comes to `files_port` can only be for a file, since that port is for nodes.
    """

    def __init__(
        self, folder: ServedFolder, token: str, rest: ASGIApp, files_port: int | None
    ) -> None:
        self._token = token
        self._rest = rest
        self._files_port = files_port
        dependencies = {"folder": Provide(lambda: folder, sync_to_thread=False)}
        routes = [greet, describe, download, upload, remove]
        self._app = Litestar(
            [Router(ROUTE, route_handlers=routes, dependencies=dependencies)],
            exception_handlers={
                JobyardError: responses.explain_error,
                HTTPException: responses.explain_bad_request,
                InternalServerException: _ignore_lost_client,
                OSError: _explain_disk_error,
            },
            logging_config=None,
            openapi_config=None,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        port = (scope["server"] or (None, None))[1]
        is_for_nodes = port is not None and port == self._files_port
        app: ASGIApp = self._rest
        if is_for_nodes or scope["path"].startswith(f"{ROUTE}/"):
            login = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
            app = self._app if matches(login, f"Bearer {self._token}") else _refusal()
        await app(scope, receive, send)


def _refusal() -> ASGIResponse:
    body = responses.error_body(401, "This needs the file store's token, which is in the pool.")
    return ASGIResponse(body=body, status_code=401, headers={"www-authenticate": "Bearer"})


def _ignore_lost_client(_: AnyRequest, error: InternalServerException) -> Response[bytes]:
    """Litestar raises this when a client goes in the middle of a body, which is no bug."""
    return Response(responses.error_body(400, error.detail), status_code=400)


def _explain_disk_error(_: AnyRequest, error: OSError) -> Response[bytes]:
    status = 507 if error.errno in (errno.ENOSPC, errno.EDQUOT) else 500
    return Response(responses.error_body(status, error.strerror or str(error)), status_code=status)
