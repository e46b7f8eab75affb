"""Reads what attempts wrote: results, logs and lists of files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from more_itertools import chunked

from tasks_pkg.model.codec import decode
from tasks_pkg.model.environment import RanWith
from tasks_pkg.model.places.paths import path_from_bytes
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import Attempt, JobFile, JobState, Stage, Stored
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import Command, RedisClient
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.outputs.layout import FOLDER_FIELD, SavedWorkspace, decode_workspace
from tasks_pkg.store.outputs.trash import Trash
from tasks_pkg.store.scripting.script import Script

# An output has one of each of these fields for every attempt, by the attempt's number.
STAGES_FIELD = "stages:{}"
INPUT_KEY_FIELD = "premises:{}"
READS_FIELD = "reads:{}"
ENVIRONMENT_OF_ATTEMPT_FIELD = "environment:{}"
ENVIRONMENT_FIELD = "environment"
"""This has the environment of the last attempt that has ended."""

_JOBS_AT_ONCE = 300
_FEW_FILES = 100

Result = bytes | Stored | str
"""A function's pickled result, a reference to that, or a command's JSON."""


class LogView(NamedTuple):
    """A log at one moment. `parts` is empty unless the text that was asked for starts in them."""

    parts: list[Stored]
    offset: int
    data: bytes
    open_line: bytes


class ReadLog(Script, frozen=True):
    token: str
    offset: int


class ReadResults(Script, frozen=True):
    jobs: Sequence[str]


class Outputs:
    """What the pool's jobs have produced. An `output` is the name in a job's state."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self.trash = Trash(client)

    def results(self, jobs: Sequence[str]) -> Iterator[Result | None]:
        """Yield each job's result, or None if it has not completed."""
        for reply in run_paged(self._client.bulk, ReadResults, jobs):
            yield _decode_result(*reply) if reply else None

    def json_result(self, output: str) -> bytes | None:
        return self._field(output, "json")

    def failure(self, output: str) -> tuple[str, bytes | None]:
        """Return the traceback, and the pickled exception if there is one."""
        traceback, exception = self._client.call(
            lambda redis: redis.hmget(keys.output(output), "traceback", "exception")
        )
        return (traceback or b"").decode(errors="replace"), exception

    def warnings(self, output: str) -> list[str]:
        """Return what a worker has warned of, such as a file that was left out and looked for."""
        return (self._field(output, "warnings") or b"").decode().splitlines()

    def pruned_files(self, output: str) -> int:
        """Return how many of an output's files a prune has dropped."""
        return int(self._field(output, "pruned") or 0)

    def digests(self, outputs: Sequence[str]) -> list[str]:
        return [(digest or b"").decode() for digest in self._field_of_each(outputs, "digest")]

    def packages(self, output: str) -> str | None:
        """Return the blob that lists the packages which were installed where it completed."""
        found = self._field(output, "packages")
        return found.decode() if found else None

    def package_lists(self, outputs: Sequence[str]) -> set[str]:
        """Return the blobs that list the packages of any of these outputs, in either form."""
        names = {name.decode() for name in self._field_of_each(outputs, "packages") if name}
        texts = filter(None, self._field_of_each(outputs, ENVIRONMENT_FIELD))
        return names.union(decode(text, RanWith).name or "" for text in texts)

    def environment(self, output: str, attempt: int | None = None) -> RanWith | None:
        """Return the environment of the last attempt to end, or of one that has stored files."""
        name = ENVIRONMENT_OF_ATTEMPT_FIELD.format(attempt) if attempt else ENVIRONMENT_FIELD
        found = self._field(output, name)
        return decode(found, RanWith) if found else None

    def stages(self, attempt: Attempt) -> list[Stage]:
        found = self._field(attempt.output, STAGES_FIELD.format(attempt.number))
        return decode(found, list[Stage]) if found else []

    def input_key(self, attempt: Attempt) -> str | None:
        """Return the cache key that held for an attempt, if that can differ between attempts."""
        found = self._field(attempt.output, INPUT_KEY_FIELD.format(attempt.number))
        return found.decode() if found else None

    def reads(self, attempt: Attempt) -> Reads:
        """Return what an attempt read. A lost one could not say, so it may have read anything."""
        found = self._field(attempt.output, READS_FIELD.format(attempt.number))
        return decode(found, Reads) if found else Reads(everything=True)

    def log(self, token: str, offset: int = 0) -> LogView:
        parts, *rest = self._client.run(ReadLog(token, offset))
        return LogView([decode(part, Stored) for part in parts], *rest)

    def files(self, output: str | None) -> dict[str, JobFile]:
        if output is None:
            return {}
        found = self._client.fields(keys.files(output))
        return {
            path_from_bytes(path): decode(file, JobFile) for path, file in sorted(found.items())
        }

    def workspace(self, output: str) -> SavedWorkspace:
        """Return all that is known of the workspace which an output's attempts have left."""
        return decode_workspace(self.files(output), self._client.fields(keys.output(output)))

    def folder(self, output: str) -> Path | None:
        """Return the folder in which an output's files were last written, if that is known."""
        found = self._field(output, FOLDER_FIELD)
        return Path(os.fsdecode(found)) if found else None

    def references(self, state: JobState) -> list[Stored]:
        """Return all that a job has in file stores: its files, result, logs and long curves."""
        return next(self.references_of_each([state]))

    def references_of_each(self, states: Sequence[JobState]) -> Iterator[list[Stored]]:
        """Yield the `references` of each job. Many jobs with few files share a round trip."""
        for page in chunked(states, _JOBS_AT_ONCE):
            commands = [command for state in page for command in _read_references(state)]
            replies = iter(self._client.pipeline(commands))
            for state in page:
                (has_more, listed), result = next(replies), next(replies)
                curves = [*next(replies), *next(replies)]
                parts = [part for _ in state.logged for part in next(replies)]
                if has_more:
                    listed = self._client.fields(keys.files(state.output or ""))
                files = [decode(text, JobFile).content for text in listed.values()]
                others = [decode(text, Stored) for text in (result, *curves, *parts) if text]
                yield [*filter(None, files), *others]

    def orphaned_uploads(self, before: float) -> list[str]:
        """Return the JOB/TOKEN of attempts that ended before a moment, unreported by a worker."""
        ends = self._client.scores(keys.orphaned_uploads())
        return [prefix for prefix, ended in ends.items() if ended <= before]

    def forget_orphaned_uploads(self, prefixes: Sequence[str]) -> None:
        self._client.pipeline([("ZREM", keys.orphaned_uploads(), prefix) for prefix in prefixes])

    def _field(self, output: str, name: str) -> bytes | None:
        found: bytes | None = self._client.call(lambda redis: redis.hget(keys.output(output), name))
        return found

    def _field_of_each(self, outputs: Sequence[str], name: str) -> list[bytes | None]:
        return self._client.pipeline([("HGET", keys.output(output), name) for output in outputs])


def _read_references(state: JobState) -> list[Command]:
    """Return the commands that read a job's first files, result, moved curves and logs' parts."""
    output = state.output or ""
    return [
        ("HSCAN", keys.files(output), 0, "COUNT", _FEW_FILES),
        ("HGET", keys.output(output), "stored"),
        ("HVALS", keys.curve_files(output)),
        ("HVALS", keys.curve_files(state.id)),  # A cache hit may have curves of its own.
        *(("LRANGE", keys.log_parts(attempt.token), 0, -1) for attempt in state.logged),
    ]


def _decode_result(kind: bytes, data: bytes) -> Result:
    if kind == b"stored":
        return decode(data, Stored)
    return data.decode() if kind == b"json" else data
