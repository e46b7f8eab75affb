"""Finds the files that a job looked for in vain, because they were left out of its snapshot."""

import contextlib
import os
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from tasks_pkg.model.places.paths import folders_of
from tasks_pkg.project.exclusions import Reason, left_out_as, module_files, say_looked_for, withheld
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from workers.attempt.tracing import globs
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace
from workers.workspace.project_copy import TreeDiff

_MAX_FILES_OF_A_FOLDER = 200
_MAX_ENTRIES = 5_000
"""These bound the search in the originals of left-out folders for a glob pattern's matches."""


class MissedFiles:
    """Compares what a job looked for with what was left out."""

    def __init__(self, trace: Trace, shell: ShellText, diff: TreeDiff) -> None:
        self._trace = trace
        self._sought_by_shell = shell.sought_paths()
        self._diff = diff
        self._live = trace.origin.root
        self._entries_left = _MAX_ENTRIES
        self._left_out = withheld(trace.copy.manifest.left_out)
        self._output_folders = {folder for name in diff.added for folder in folders_of(name)}

    def warnings(self) -> Iterator[str]:
        """Yield one sentence for each file or folder that was left out and then looked for."""
        yield from self._activations()
        if not self._left_out:
            return
        sought: dict[str, str] = {}
        names = {*self._asked_for(), *self._matched(), *self._imported()}
        for name in sorted(names - self._noted(tracer.REMOVED)):
            path = left_out_as(name, self._left_out)
            if path and path not in sought and self._was_missed(name, path):
                sought[path] = name
        for path in self._listed():
            sought.setdefault(path, path)
        for path, name in sought.items():
            yield say_looked_for(name, path, self._left_out[path], self._trace.origin.folder)

    def _noted(self, kind: str) -> set[str]:
        return self._trace.names_of(self._trace.notes[kind], follow_links=False)

    def _asked_for(self) -> set[str]:
        notes = self._trace.notes
        paths = [*notes[tracer.PROBED], *notes[tracer.OPENED], *self._sought_by_shell]
        return self._trace.names_of(paths, follow_links=bool(self._trace.copy.links))

    def _matched(self) -> Iterator[str]:
        """Yield the files that a glob pattern would have matched."""
        # A search for every name at any depth is a walk, which says nothing of what the job wants.
        noted = self._noted(tracer.GLOBBED)
        patterns = [pattern for pattern in noted if not pattern.endswith(("**", "**/*"))]
        files = [path for path in self._left_out if not path.endswith("/")]
        yield from globs.matches(patterns, files)
        folders = [path for path in self._left_out if path.endswith("/")]
        for folder in globs.entered(patterns, folders):
            inside = islice(self._original_files(folder), _MAX_FILES_OF_A_FOLDER)
            yield from islice(globs.matches(patterns, inside), 1)

    def _original_files(self, folder: str) -> Iterator[str]:
        """Yield the files in a left-out folder, if this node has them, while the budget lasts."""
        folders = deque([folder])
        while folders and self._entries_left > 0:
            parent = folders.popleft()
            with contextlib.suppress(OSError), os.scandir(f"{self._live}/{parent}") as entries:
                for entry in islice(entries, _MAX_FILES_OF_A_FOLDER):
                    self._entries_left -= 1
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{parent}{entry.name}/")
                    else:
                        yield parent + entry.name

    def _imported(self) -> Iterator[str]:
        """Yield the files that an import would have found."""
        imports = self._noted(tracer.IMPORTED)
        yield from (path for path, module in module_files(self._left_out) if module in imports)
        # A folder is named like a module too often, as `wandb` is, to be taken for one unseen.
        for marker in (f"{name}/__init__.py" for name in imports if f"{name}/" in self._left_out):
            if os.path.exists(f"{self._live}/{marker}"):
                yield marker

    def _listed(self) -> Iterator[str]:
        """Yield the folders that the job listed for their own sake, and did not write to."""
        walked = self._walked()
        for folder in sorted(self._diff.read - self._output_folders):
            if f"{folder}/" in self._left_out and _parent_of(folder) not in walked:
                original = f"{self._live}/{folder}"
                if not os.path.isdir(original) or _has_entries(original):
                    yield f"{folder}/"

    def _walked(self) -> set[str]:
        """Return the folders that the job listed with most of their subfolders, as `du` would."""
        read = self._diff.read
        visible = {name for name in self._trace.copy.folders if "/." not in f"/{name}"}
        present = Counter(map(_parent_of, visible))
        listed = Counter(map(_parent_of, visible & read))
        return {name for name in listed.keys() & read if listed[name] > max(1, present[name] / 2)}

    def _activations(self) -> Iterator[str]:
        """Yield a sentence for each environment of the project that a script tries to activate."""
        left_out = self._trace.copy.manifest.left_out
        for name in sorted(self._trace.names_of(self._sought_by_shell, follow_links=False)):
            path = left_out_as(name, left_out)
            is_environment = path and left_out[path] == Reason.ENVIRONMENT.value
            if is_environment and not os.path.lexists(self._trace.workspace.root / name):
                yield (
                    f"It looked for {name}, which was not shipped, because {path} is an "
                    "environment. So it may have run another Python. Use the absolute path."
                )

    def _was_missed(self, name: str, left_out_path: str) -> bool:
        """Return whether the original project has a path that the job neither found nor made.

        Of a folder that was left out, the snapshot does not know the contents. A node that has the
        original can look there. Any other assumes the worst, unless the job wrote to the folder.
        """
        if "/__pycache__/" in name or os.path.lexists(self._trace.workspace.root / name):
            return False
        if not left_out_path.endswith("/"):
            return True
        if os.path.isdir(f"{self._live}/{left_out_path}"):
            return os.path.lexists(f"{self._live}/{name}")
        return left_out_path.removesuffix("/") not in self._output_folders


def _parent_of(name: str) -> str:
    return os.path.dirname(name) or "."


def _has_entries(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(entries)
