"""Finds the files that a job looked for in vain, because they were left out of its snapshot."""

import os
from collections.abc import Iterator
from pathlib import PurePath

from tasks_pkg.model.values.paths import folders_of
from tasks_pkg.project.exclusions import left_out_as, module_files, say_looked_for, withheld
from tasks_pkg.runtime.tracing import sitecustomize as tracer
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace
from workers.workspace.project_copy import TreeDiff


class MissedFiles:
    """Compares what a job looked for with what was left out."""

    def __init__(self, trace: Trace, shell: ShellText, diff: TreeDiff) -> None:
        self._trace = trace
        self._shell = shell
        self._diff = diff
        self._left_out = withheld(trace.copy.manifest.left_out)
        self._output_folders = {folder for name in diff.added for folder in folders_of(name)}

    def warnings(self) -> Iterator[str]:
        """Yield one sentence for each file or folder that was left out and then looked for."""
        if not self._left_out:
            return
        sought: dict[str, str] = {}
        for name in sorted({*self._asked_for(), *self._matched(), *self._imported()}):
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
        paths = [*notes[tracer.PROBED], *notes[tracer.OPENED], *self._shell.sought_paths()]
        return self._trace.names_of(paths, follow_links=bool(self._trace.copy.links))

    def _matched(self) -> Iterator[str]:
        """Yield the files that a glob pattern would have matched."""
        for pattern in self._noted(tracer.GLOBBED):
            for path in self._left_out:
                if not path.endswith("/") and PurePath("/", path).match(f"/{pattern}"):
                    yield path

    def _imported(self) -> Iterator[str]:
        """Yield the files that an import would have found."""
        imports = self._noted(tracer.IMPORTED)
        yield from (path for path, module in module_files(self._left_out) if module in imports)
        # A folder is named like a module too often, as `wandb` is, to be taken for one unseen.
        for marker in (f"{name}/__init__.py" for name in imports if f"{name}/" in self._left_out):
            if os.path.exists(f"{self._trace.origin.root}/{marker}"):
                yield marker

    def _listed(self) -> Iterator[str]:
        """Yield the folders that the job listed for their own sake, and did not write to."""
        listed = self._noted(tracer.LISTED)
        for folder in sorted(self._diff.read - self._output_folders):
            is_part_of_a_walk = (os.path.dirname(folder) or ".") in listed
            if f"{folder}/" in self._left_out and not is_part_of_a_walk:
                original = f"{self._trace.origin.root}/{folder}"
                if not os.path.isdir(original) or _has_entries(original):
                    yield f"{folder}/"

    def _was_missed(self, name: str, left_out_path: str) -> bool:
        """Return whether the original project has a path that the job neither found nor made.

        Of a folder that was left out, the snapshot does not know the contents. A node that has the
        original can look there. Any other assumes the worst, unless the job wrote to the folder.
        """
        if "/__pycache__/" in name or os.path.lexists(self._trace.workspace.root / name):
            return False
        if not left_out_path.endswith("/"):
            return True
        live_root = self._trace.origin.root
        if os.path.isdir(f"{live_root}/{left_out_path}"):
            return os.path.lexists(f"{live_root}/{name}")
        return left_out_path.removesuffix("/") not in self._output_folders


def _has_entries(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(entries)
