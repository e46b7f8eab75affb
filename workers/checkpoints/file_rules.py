"""Applies the options `sync`, `outputs` and `resume_args` to the names of a job's files."""

from collections.abc import Collection, Iterator

from tasks_pkg.model.options import Options
from tasks_pkg.model.states import Cause
from tasks_pkg.model.targets.resuming import checkpoint_patterns
from tasks_pkg.model.values.file_patterns import FilePatterns
from workers.workspace.workspace import Workspace


class FileRules:
    """Says which files are uploaded while the job runs, and which are kept when it ends."""

    def __init__(self, options: Options, workspace: Workspace) -> None:
        self._options = options
        self._from_cwd = workspace.from_cwd
        self._sync = FilePatterns(options.sync)
        self._outputs = FilePatterns(options.outputs)
        self._checkpoints = [
            FilePatterns([pattern]) for pattern in checkpoint_patterns(options.resume_args)
        ]

    @staticmethod
    def has_any(options: Options) -> bool:
        return bool(options.sync or options.outputs or options.resume_args)

    @property
    def syncs(self) -> bool:
        return bool(self._options.sync or self._checkpoints)

    def synced_with(self, name: str) -> str | None:
        """Return what a file is uploaded as a part of, or None if it is not synced.

        That is the file itself or a checkpoint's folder, by its path from the working folder.
        """
        path = self._from_cwd(name)
        checkpoints = (patterns.outermost_match(path) for patterns in self._checkpoints)
        return next(filter(None, checkpoints), path if self._sync.matches(path) else None)

    def is_output(self, name: str) -> bool:
        return not self._options.outputs or self._outputs.matches(self._from_cwd(name))

    def warnings(self, kept: Collection[str], cause: Cause) -> Iterator[str]:
        """Yield a sentence for each way in which an attempt's end may cost its user files."""
        paths = list(map(self._from_cwd, kept))
        if cause is Cause.COMPLETED:
            for pattern in self._options.outputs:
                if not (
                    pattern.startswith("!") or any(map(FilePatterns([pattern]).matches, paths))
                ):
                    yield f"No file matches {pattern} of its outputs, and no other files are kept."
        elif cause.spoils_output:
            checkpoints = (path for path in paths for own in self._checkpoints if own.matches(path))
            if checkpoint := next(checkpoints, None):
                yield (
                    "After an error, another attempt starts afresh and deletes this one's files, "
                    f"such as {checkpoint}. Copy what you need before you resume it."
                )
