"""Decides whether a completed attempt may enter the cache, and on what it depends."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from operator import or_
from pathlib import Path

from msgspec import structs

from tasks_pkg.cache.outside import InputWatcher
from tasks_pkg.cache.packages import differences
from tasks_pkg.model.codec import encode
from tasks_pkg.model.environment import Imported
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import Attempt, Record
from tasks_pkg.model.spec import Function
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.cache.entries import NewEntry
from workers.attempt.tracing import untraced_python
from workers.attempt.tracing.import_tracker import ImportTracker

_UNSOUND = "unsound"
"""This is stored as an attempt's input key when it has none that a later attempt could match."""


class CacheRecorder:
    """Follows an attempt's inputs, and makes its cache entry.

    It is made before the job starts, so that it notices an input that changes and changes back.
    `key` is None if a dependency has been reset.
    """

    def __init__(
        self,
        record: Record,
        writer: AttemptWriter,
        key: str | None,
        imports: ImportTracker,
        home: Path,
    ) -> None:
        self._imports = imports
        self._provided = imports.provided
        self._record = record
        self._writer = writer
        self._key = key
        self._outside = InputWatcher(record.spec.origin, home)
        self._input_key: str | None = None
        self._input_problem: str | None = None

    def note_inputs_at_start(self) -> None:
        """Store which inputs and dependencies the attempt has.

        A checkpoint carries their effect into the attempts that resume this one.
        """
        self._note_inputs(self._outside.problem_at_start())

    def note_inputs_at_end(self) -> None:
        """Check that they have not changed under the job, and store it if they have."""
        self._note_inputs(self._outside.problem())

    def _note_inputs(self, problem: str | None) -> None:
        spec = self._record.spec
        self._input_problem = problem
        key = (None if problem else self._key) or _UNSOUND
        if spec.identity and (spec.after or spec.origin.outside) and key != self._input_key:
            self._input_key = key
            self._writer.write_input_key(len(self._record.state.attempts), key)

    def uncovered(self, files: Iterable[str]) -> tuple[str, ...]:
        """Return those of the files outside the snapshot that the cache key does not cover."""
        return self._outside.uncovered(files)

    def entry(self, store: Store, signature: str | None, own_reads: Reads | None) -> NewEntry:
        """Return the completed attempt's cache entry, or the reason why it can have none."""
        resumed = self._record.counted_attempts[:-1]
        problem = self._problem(signature)
        input_keys = {self._input_key, *map(store.outputs.input_key, resumed)}
        if not problem and input_keys - {None, self._key}:
            problem = "An attempt that it resumed had other inputs or dependencies."
        reads = None
        if not self._record.spec.options.version:
            reads = own_reads or Reads(everything=True)
            earlier = [store.outputs.reads(attempt) for attempt in resumed]
            reads = reduce(or_, earlier, reads)
            reads = structs.replace(reads, imported=self._all_imported(earlier))
            problem = problem or self._imports.problem()
            if any(map(partial(self._had_other_packages, store), resumed, earlier)):
                problem = "An attempt that it resumed had other versions of Python or of packages."
            if reads.live:
                problem = f"It used {reads.live[0]} of the live project, instead of its own copy."
            elif reads.unshipped:
                problem = (
                    f"It used {reads.unshipped[0]}, which is not shipped, so the cache would miss "
                    "an edit to it. Name it or its folder in inputs. To ship source from behind a "
                    "link, add the line !LINK to .jobyardignore."
                )
            elif reads.untraced:
                problem = (
                    "It may have run a Python without the job's PYTHONPATH, whose imports the "
                    f"cache cannot see. See {reads.untraced}. {untraced_python.ADVICE}"
                )
        if problem:
            return NewEntry(problem=one_line(problem, 400))
        return NewEntry(self._key, store.blobs.put_note(encode(reads)) if reads else None)

    def _all_imported(self, earlier: Sequence[Reads]) -> Imported:
        """Return what this attempt and those that it resumed have imported, as far as is known."""
        imported = self._imports.imported(everything=not all(reads.imported for reads in earlier))
        for other in filter(None, (reads.imported for reads in earlier)):
            elsewhere = {
                folder: other.elsewhere.get(folder, {}) | imported.elsewhere.get(folder, {})
                for folder in (*other.elsewhere, *imported.elsewhere)
            }
            imported = structs.replace(
                imported,
                packages=other.packages | imported.packages,
                python=imported.python or other.python,
                elsewhere=elsewhere,
                modules=tuple(sorted({*other.modules, *imported.modules})),
            )
        return imported

    def _had_other_packages(self, store: Store, attempt: Attempt, reads: Reads) -> bool:
        ours, environment = self._provided.ran_with, self._provided.environment
        if reads.imported and environment:
            return bool(differences(reads.imported, environment))
        theirs = store.outputs.environment(attempt.output, attempt.number) or ours
        return (theirs.name, theirs.image) != (ours.name, ours.image)

    def _problem(self, signature: str | None) -> str | None:
        target = self._record.spec.target
        if self._key is None:
            return "A dependency was reset as it started."
        if isinstance(target, Function) and target.signature not in (None, signature):
            return (
                f"{target.name}() had other parameters or defaults in the job than in the "
                "submitter, which may have imported an older version of it."
            )
        return self._input_problem
