"""Drops files from old jobs, by pattern or by size. The records, results, logs and curves stay."""

from collections.abc import Iterator
from typing import NamedTuple

from more_itertools import map_reduce

from tasks_pkg.files import downloads
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import parsers
from tasks_pkg.model.places.file_patterns import FilePatterns
from tasks_pkg.model.record import JobFile, Record, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import parse_size
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.upkeep.cutoff import Cutoff
from tasks_pkg.service.upkeep.prune import PrunedFile, Pruner, PruneReport


class FileFilter(NamedTuple):
    """Matches the files that fit the patterns, if there are any, and that exceed a size."""

    patterns: FilePatterns | None
    larger_than: int

    @classmethod
    def of(cls, patterns: object, larger_than: object) -> "FileFilter | None":
        """Check a user's values. If neither is given, the prune is of whole jobs."""
        if patterns is None and larger_than is None:
            return None
        return cls(
            None if patterns is None else FilePatterns(parsers.file_patterns(patterns, "files")),
            -1 if larger_than is None else _parse_threshold(larger_than),
        )

    def matches(self, path: str, content: Stored) -> bool:
        fits = self.patterns is None or self.patterns.matches(path)
        return fits and content.size > self.larger_than


def _parse_threshold(value: object) -> int:
    """Return a size in bytes. Text needs a unit, since 100 bytes for 100 MB would drop all."""
    size = parse_size(value, "larger_than")
    if size and isinstance(value, str) and not value.strip()[-1].isalpha():
        raise InvalidInput(f"The size {value} needs a unit, as in {value}MB.")
    return size


class _Drop(NamedTuple):
    """Lists what is to go from one output."""

    sharers: list[Record]
    """The jobs that have it. The first made it, unless that job has been deleted."""
    contents: dict[str, Stored]
    """These are by their paths from the project's root."""

    @property
    def files(self) -> list[PrunedFile]:
        record = self.sharers[0]
        entries = {path: JobFile(content) for path, content in self.contents.items()}
        shown = _as_users_see(record.spec.origin.folder, entries)
        return [
            PrunedFile(record.state.id, path, file.content.size)
            for path, file in shown.items()
            if file.content
        ]


class FilePruner:
    """Drops the chosen files of the jobs that a cutoff matches, unless other jobs need them."""

    def __init__(self, connection: Connection, cutoff: Cutoff, file_filter: FileFilter) -> None:
        self._connection = connection
        self._store = connection.store
        self._cutoff = cutoff
        self._file_filter = file_filter

    def preview(self) -> PruneReport:
        """Report what `remove` would drop, and change nothing."""
        drops, spared = self._choose()
        return _report(drops, spared, set(self._store.entries.jobs()))

    def remove(self, previewed: PruneReport) -> PruneReport:
        """Drop what a preview listed, except for what has become needed since, and report it."""
        drops, spared = self._choose()
        listed, cached = set(previewed.files), set(self._store.entries.jobs())
        dropped = [drop for drop in drops if listed.issuperset(drop.files) and self._apply(drop)]
        self._connection.empty_trash()
        return _report(dropped, spared, cached)

    def _choose(self) -> tuple[list[_Drop], int]:
        """Return the drops, and how many old jobs keep their files."""
        records, cutoff = list(self._store.records.all())[::-1], self._cutoff
        cutoff.check_tags(record.state for record in records)
        needed = {
            dependency.id
            for record in records
            if record.state.status is not Status.COMPLETED and not cutoff.may_touch(record.state)
            for dependency in record.spec.after
        }
        drops, spared = [], 0
        for output, sharers in map_reduce(records, lambda record: record.state.output).items():
            sharers.sort(key=lambda record: record.state.source is not None)
            states = [record.state for record in sharers]
            if not (output and any(map(cutoff.is_old, states))):
                continue
            if not (contents := dict(self._chosen_files(output, sharers[0].spec.origin.folder))):
                continue
            is_needed = any(state.id in needed or state.batch in needed for state in states)
            if all(map(cutoff.may_touch, states)) and not is_needed:
                drops.append(_Drop(sharers, contents))
            else:
                spared += sum(map(cutoff.is_old, states))
        return drops, spared

    def _chosen_files(self, output: str, folder: str) -> Iterator[tuple[str, Stored]]:
        """Yield the files to drop. One stays if a link that does not match leads to it."""
        files = self._store.outputs.files(output)
        seen = _as_users_see(folder, files)
        kept = {
            file.content
            for path, file in seen.items()
            if file.content and not self._file_filter.matches(path, file.content)
        }
        for path, file in files.items():
            if file.content and file.content not in kept:
                yield path, file.content

    def _apply(self, drop: _Drop) -> bool:
        # Content that several paths have goes with the last of them.
        last_paths = {content: path for path, content in drop.contents.items()}
        files = {
            path: content if last_paths[content] == path else None
            for path, content in drop.contents.items()
        }
        sharers = [record.state for record in drop.sharers]
        return self._store.space.drop_files(sharers, files, self._cutoff.keep_tags)


def _as_users_see(folder: str, files: downloads.Files) -> downloads.Files:
    """Return a job's files and their last saved versions, by the paths that `cp` takes."""
    return downloads.relative_to_folder(folder, files) | downloads.last_saved(files)


def _report(drops: list[_Drop], spared: int, cached: set[str]) -> PruneReport:
    return PruneReport(
        jobs=[],
        shard_sets=[],
        spared=spared,
        cache_entries=sum(drop.sharers[0].state.id in cached for drop in drops),
        file_bytes=sum(content.size for drop in drops for content in set(drop.contents.values())),
        blob_bytes=0,
        files=[file for drop in drops for file in drop.files],
    )


def pruner_for(
    connection: Connection, cutoff: Cutoff, file_filter: FileFilter | None
) -> Pruner | FilePruner:
    return (
        Pruner(connection, cutoff)
        if file_filter is None
        else FilePruner(connection, cutoff, file_filter)
    )
