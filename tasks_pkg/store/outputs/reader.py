"""Reading what attempts wrote: results, logs, curves and lists of files."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tasks_pkg.model.codec import decode
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import Attempt, JobFile, JobState, Stage, Stored
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.keys import key

_PAGE = 100

Result = bytes | Stored | str
"""A function's pickle, or where that is; or a command's JSON."""


class LogView(NamedTuple):
    """A log at one moment. The parts are there only if the text asked for starts in them."""

    parts: list[Stored]
    offset: int
    data: bytes
    open_line: bytes


class Outputs:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def results(self, jobs: Sequence[str]) -> Iterator[Result | None]:
        """None for a job that has not completed."""
        for at in range(0, len(jobs), _PAGE):
            for reply in self._client.bulk.run("read_results", *jobs[at : at + _PAGE]):
                if not reply:
                    yield None
                elif reply[0] == b"stored":
                    yield decode(reply[1], Stored)
                else:
                    yield reply[1].decode() if reply[0] == b"json" else reply[1]

    def json_result(self, output: str) -> bytes | None:
        return self._fields(output, "json")[0]

    def failure(self, output: str) -> tuple[str, bytes | None]:
        """The traceback, and the pickled exception."""
        traceback, exception = self._fields(output, "traceback", "exception")
        return (traceback or b"").decode(errors="replace"), exception

    def digests(self, outputs: Sequence[str]) -> list[str]:
        found = self._client.each([("HGET", key("output", each), "digest") for each in outputs])
        return [(each or b"").decode() for each in found]

    def packages(self, output: str) -> str | None:
        return (self._fields(output, "packages")[0] or b"").decode() or None

    def stages(self, attempt: Attempt) -> list[Stage]:
        [found] = self._fields(attempt.output, f"stages:{attempt.number}")
        return decode(found, list[Stage]) if found else []

    def input_key(self, attempt: Attempt) -> str | None:
        """The cache key that held for it, if that could differ from attempt to attempt."""
        return (
            self._fields(attempt.output, f"premises:{attempt.number}")[0] or b""
        ).decode() or None

    def reads(self, attempt: Attempt) -> Reads:
        """An attempt that was lost has not told, and so may have read anything."""
        [found] = self._fields(attempt.output, f"reads:{attempt.number}")
        return decode(found, Reads) if found else Reads(everything=True)

    def log(self, token: str, offset: int = 0) -> LogView:
        parts, *rest = self._client.run("read_log", token, offset)
        return LogView([decode(part, Stored) for part in parts], *rest)

    def points(self, output: str, metric: str) -> bytes:
        return self._client.call(lambda client: client.get(key("curve", output, metric))) or b""

    def files(self, output: str | None) -> dict[str, JobFile]:
        if output is None:
            return {}
        found = self._client.call(lambda client: client.hgetall(key("files", output)))
        return {os.fsdecode(path): decode(file, JobFile) for path, file in sorted(found.items())}

    def references(self, state: JobState) -> list[Stored]:
        """All that a job has in file stores."""
        contents = [file.content for file in self.files(state.output).values()]
        [result] = self._fields(state.output or "", "stored")
        parts = self._client.each(
            [("LRANGE", key("parts", each.token), 0, -1) for each in state.logged]
        )
        texts = filter(None, [result, *(part for each in parts for part in each)])
        return [*filter(None, contents), *(decode(text, Stored) for text in texts)]

    def listings(self, outputs: Sequence[str]) -> set[str]:
        """The blobs that list their packages."""
        found = self._client.each([("HGET", key("output", each), "packages") for each in outputs])
        return {name.decode() for name in found if name}

    def orphaned_uploads(self, before: float) -> list[str]:
        """The JOB/TOKEN of attempts that ended before then, without their workers' word."""
        found = self._client.command("ZRANGEBYSCORE", key("litter"), "-inf", before)
        return [each.decode() for each in found]

    def forget_orphaned_uploads(self, prefixes: Sequence[str]) -> None:
        self._client.each([("ZREM", key("litter"), prefix) for prefix in prefixes])

    def empty_trash(self, delete: Callable[[Stored], bool]) -> None:
        """Offer each discarded reference to `delete`. What it cannot reach waits for another."""
        for item in self._client.call(lambda client: client.smembers(key("trash"))):
            if delete(decode(item, Stored)):
                self._forget(item)

    def _forget(self, item: bytes) -> None:
        self._client.call(lambda client: client.srem(key("trash"), item))

    def _fields(self, output: str, *names: str) -> list[bytes | None]:
        return self._client.call(lambda client: list(client.hmget(key("output", output), names)))
