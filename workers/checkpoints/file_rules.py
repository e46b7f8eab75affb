"""Applies the options `sync`, `outputs` and `resume_args` to a job's files."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator

from tasks_pkg.model.options import Options
from tasks_pkg.model.places.file_patterns import FilePatterns
from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.states import Cause
from tasks_pkg.model.targets.resuming import checkpoint_patterns
from workers.saved_files.whole_files import Statuses
from workers.workspace.unseen import walk_unseen
from workers.workspace.workspace import Workspace

_CLOCK_ERROR_NS = 10**9


class FileRules:
    """Says which files are uploaded while the job runs, and which are kept when it ends."""

    def __init__(self, options: Options, workspace: Workspace) -> None:
        self._options = options
        self._workspace = workspace
        self._began_ns = time.time_ns() - _CLOCK_ERROR_NS
        self._sync = FilePatterns(options.sync)
        self._outputs = FilePatterns(options.outputs)
        self._to_resume_from = [
            FilePatterns([pattern]) for pattern in checkpoint_patterns(options.resume_args)
        ]

    @staticmethod
    def has_any(options: Options) -> bool:
        return bool(options.sync or options.outputs or options.resume_args)

    @property
    def syncs(self) -> bool:
        return bool(self._options.sync or self._to_resume_from)

    @property
    def limits_outputs(self) -> bool:
        return bool(self._options.outputs)

    def is_output(self, name: str) -> bool:
        return not self.limits_outputs or self._outputs.matches(self._workspace.from_cwd(name))

    def is_synced(self, name: str) -> bool:
        return self._sync.matches(self._workspace.from_cwd(name)) or self.is_resumed_from(name)

    def is_resumed_from(self, name: str) -> bool:
        path = self._workspace.from_cwd(name)
        return any(patterns.matches(path) for patterns in self._to_resume_from)

    def checkpoint_of(self, name: str) -> str:
        """Return the path of the folder that a file is uploaded with, or else of the file."""
        path = self._workspace.from_cwd(name)
        matches = (patterns.outermost_match(path) for patterns in self._to_resume_from)
        return os.path.normpath(self._workspace.cwd / next(filter(None, matches), path))

    def find(self, is_wanted: Callable[[str], bool], top: str | None = None) -> dict[str, Statuses]:
        """Return each wanted file that the job has written, anywhere or at or below `top`.

        Each comes with its status. A link also comes with those of the files that it leads to.
        """
        found: dict[str, Statuses] = {}
        for name, status in self._written(top or str(self._workspace.top), is_wanted):
            statuses = {name: status}
            if stat.S_ISLNK(status.st_mode):
                statuses.update(self._written(self._target_of(name), lambda _: True))
            found[name] = statuses
        return found

    def warnings(self, kept: Collection[str], cause: Cause) -> Iterator[str]:
        """Yield a sentence for each way in which an attempt's end may cost its user files."""
        if cause is Cause.COMPLETED and self.limits_outputs:
            paths = list(map(self._workspace.from_cwd, kept))
            for pattern in self._options.outputs:
                if not (
                    pattern.startswith("!") or any(map(FilePatterns([pattern]).matches, paths))
                ):
                    yield f"No file matches {pattern} of its outputs, and no other files are kept."
        elif cause.spoils_output and (name := next(filter(self.is_resumed_from, kept), None)):
            yield (
                "After an error, another attempt starts afresh and deletes this one's files, "
                f"such as {self._workspace.from_cwd(name)}. Copy what you need first."
            )

    def _written(
        self, top: str | None, is_wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, os.stat_result]]:
        for path in walk_unseen(top) if top else ():
            name = os.path.relpath(path, self._workspace.root)
            if is_wanted(name):
                with contextlib.suppress(OSError):
                    status = os.lstat(path)
                    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                    if is_file and self._is_by_job(name, status):
                        yield name, status

    def _is_by_job(self, name: str, status: os.stat_result) -> bool:
        if self._workspace.copy is None:  # In place, only its time tells a file from older ones.
            return status.st_mtime_ns >= self._began_ns
        return not self._workspace.is_untouched(name, status)

    def _target_of(self, link: str) -> str | None:
        """Return the path that a link leads to, if that is in the workspace."""
        top = str(self._workspace.top)
        inside = relative_to(os.path.realpath(self._workspace.path(link)), os.path.realpath(top))
        return os.path.join(top, inside) if inside else None
