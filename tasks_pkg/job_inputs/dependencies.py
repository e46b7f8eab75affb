"""Gives a job the results and the files of the jobs that it depends on."""

import json
import pickle
from pathlib import Path
from typing import Any

from tasks_pkg.cache.upstream import Upstream, read_upstream
from tasks_pkg.files import downloads
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.errors import NotFound, WrongState
from tasks_pkg.model.record import Record, Stored
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.model.states import Status
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.store import Store


class Dependencies:
    """Reads a job's dependencies once, and serves them. Any thread may use it.

    Making one raises if a dependency has been reset since the job was released.
    """

    def __init__(self, store: Store, files: FileStore, spec: Spec, folder: Path) -> None:
        self._store = store
        self._files = files
        self._folder = folder
        self.upstream = read_upstream(store, spec.after)
        self._records = {
            record.state.id: record for upstream in self.upstream for record in upstream.records
        }
        for upstream in self.upstream:
            if not (spec.options.always or _is_complete(upstream)):
                raise _was_reset(upstream.dependency.id)

    def describe(self) -> list[dict[str, Any]]:
        """Return the data for `current_job().dependencies`."""
        return [
            {
                "id": job,
                "name": record.state.name,
                "status": str(record.state.status),
                "params": record.spec.params,
            }
            for job, record in self._records.items()
        ]

    def write_results(self) -> None:
        """Write a file with the results that a function takes as arguments.

        They stay pickled, since only the job can import their classes. Each is paired with
        whether its job had a `version`, which says how those classes are matched.
        """
        results = {
            upstream.dependency.id: (
                upstream.dependency.kind,
                [
                    (self._pickled(record), record.spec.options.version is not None)
                    for record in upstream.records
                ],
            )
            for upstream in self.upstream
            if upstream.dependency.passed
        }
        if results:
            (self._folder / protocol.RESULTS).write_bytes(pickle.dumps(results, protocol=4))

    def json_result(self, dependency: str) -> Any:
        """Return a job's result, or a list of a batch's, for a command's parameter."""
        found = next(upstream for upstream in self.upstream if upstream.dependency.id == dependency)
        results = [self._json(record) for record in found.records]
        return results if found.dependency.kind == "batch" else next(iter(results), None)

    def list_files(self, job: str) -> list[str]:
        return list(self._files_of(job))

    def fetch(self, job: str, path: str, to: str | None) -> str:
        """Download a dependency's file or folder, and return where it is.

        By default it goes beside the workspace, so that it is not taken for the job's own.
        """
        to = to or f"{self._folder}/fetched/{job}/"
        return str(downloads.download(self._files, self._files_of(job), path, to)[0])

    def _files_of(self, job: str) -> downloads.Files:
        if job not in self._records:
            raise NotFound(f"This job does not depend on {job}.")
        record = self._records[job]
        return downloads.relative_to_folder(
            record.spec.origin.folder, self._store.outputs.files(record.state.output)
        )

    def _json(self, record: Record) -> Any:
        if record.state.status is not Status.COMPLETED:
            return None
        text = self._store.outputs.json_result(record.state.output or "")
        if text is None:
            raise _was_reset(record.state.id)
        return json.loads(text)

    def _pickled(self, record: Record) -> bytes:
        is_completed = record.state.status is Status.COMPLETED
        if not (is_completed and isinstance(record.spec.target, Function)):
            return pickle.dumps(self._json(record), protocol=4)
        [result] = self._store.outputs.results([record.state.id])
        if isinstance(result, Stored):
            return b"".join(self._files.read(result))
        if not isinstance(result, bytes):
            raise _was_reset(record.state.id)
        return result


def _is_complete(upstream: Upstream) -> bool:
    """Return whether all of a dependency's jobs have completed. A set of shards has no jobs."""
    if upstream.dependency.kind == "shards":
        return True
    statuses = {record.state.status for record in upstream.records}
    return statuses == {Status.COMPLETED} and len(upstream.records) >= upstream.dependency.size


def _was_reset(dependency: str) -> WrongState:
    return WrongState(f"{dependency}, which it depends on, has been reset.")
