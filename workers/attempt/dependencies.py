"""Gives a job the results and the files of those that it depends on."""

import json
import pickle
from pathlib import Path
from typing import Any

from tasks_pkg.cache.upstream import read_upstream
from tasks_pkg.files import downloads
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.errors import JobyardError, NotFound
from tasks_pkg.model.record import Record, Stored
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.model.states import Status
from tasks_pkg.runtime import protocol
from tasks_pkg.store import Store


class Dependencies:
    def __init__(self, store: Store, spec: Spec, folder: Path) -> None:
        self._store = store
        self._files = FileStore(store.file_chunks)
        self._folder = folder
        self.upstream = [read_upstream(store, each) for each in spec.after]
        self._records = {
            record.state.id: record for each in self.upstream for record in each.records
        }
        for each in self.upstream:
            if each.dependency.kind == "shards":
                continue
            statuses = {record.state.status for record in each.records}
            is_whole = statuses == {Status.COMPLETED} and len(each.records) >= each.dependency.size
            if not (is_whole or spec.options.always):
                raise JobyardError(f"{each.dependency.id}, which it depends on, has been reset.")

    def describe(self) -> list[dict[str, Any]]:
        """For `current_job().dependencies`."""
        return [
            {
                "id": job,
                "name": each.state.name,
                "status": str(each.state.status),
                "params": each.spec.params,
            }
            for job, each in self._records.items()
        ]

    def write_results(self) -> None:
        """For a function. They stay pickled, since only the job can import their classes."""
        results = {
            each.dependency.id: (each.dependency.kind, list(map(self._pickled, each.records)))
            for each in self.upstream
            if each.dependency.passed
        }
        if results:
            (self._folder / protocol.RESULTS).write_bytes(pickle.dumps(results, protocol=4))

    def json_result(self, dependency: str) -> Any:
        """For a command."""
        found = next(each for each in self.upstream if each.dependency.id == dependency)
        results = [self._json(record) for record in found.records]
        return results if found.dependency.kind == "batch" else next(iter(results), None)

    def list_files(self, job: str) -> list[str]:
        return list(self._files_of(job))

    def fetch(self, job: str, path: str, to: str | None) -> str:
        """By default beside the workspace, so that it is not taken for the job's own file."""
        to = to or f"{self._folder}/fetched/{job}/"
        return str(downloads.download(self._files, self._files_of(job), path, to)[0])

    def _files_of(self, job: str) -> downloads.Files:
        if job not in self._records:
            raise NotFound(f"This job does not depend on {job}.")
        record = self._records[job]
        return downloads.as_seen_from(
            record.spec.origin.folder, self._store.outputs.files(record.state.output)
        )

    def _json(self, record: Record) -> Any:
        if record.state.status is not Status.COMPLETED:
            return None
        return json.loads(
            self._present(record, self._store.outputs.json_result(record.state.output or ""))
        )

    def _pickled(self, record: Record) -> bytes:
        if record.state.status is not Status.COMPLETED or not isinstance(
            record.spec.target, Function
        ):
            return pickle.dumps(self._json(record), protocol=4)
        [result] = self._store.outputs.results([record.state.id])
        if isinstance(result, Stored):
            return b"".join(self._files.read(result))
        return self._present(record, result if isinstance(result, bytes) else None)

    def _present(self, record: Record, data: bytes | None) -> bytes:
        if data is None:
            raise JobyardError(f"{record.state.id}, which it depends on, has been reset.")
        return data
