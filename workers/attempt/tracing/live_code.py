"""Finds the code that a job took from outside its copy, where later edits can reach it."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.project import ignores
from tasks_pkg.project.snapshot import digest_of
from tasks_pkg.runtime.tracing import sitecustomize as tracer
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace
from workers.workspace.project_copy import source_of


class LiveCode:
    """Lists the files that a job used in the original project, and the code that it used beyond."""

    def __init__(self, trace: Trace, shell: ShellText) -> None:
        self._trace = trace
        self._entries = trace.copy.manifest.entries
        self.in_project = self._originals([*trace.notes[tracer.OPENED], *shell.arguments()])
        """The shipped files that the job reached by their original paths, not its copy's."""
        self.unshipped = self._unshipped(shell)
        """The real paths of the modules, packages' files and scripts that were never shipped."""
        self.unseen = self._editable_modules() if shell.hides_python() else []
        """The shipped modules whose originals a Python may have imported without the tracer."""

    def edited(self, names: Iterable[str]) -> list[str]:
        """Return those of the shipped files whose originals now have another content."""
        edited = []
        for name in names:
            original = f"{self._trace.origin.root}/{name}"
            with contextlib.suppress(OSError):
                if digest_of(original, os.stat(original)) != self._entries[name].digest:
                    edited.append(name)
        return edited

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each of these files that has changed since the job's submission."""
        for name in self.edited(self.in_project):
            yield f"It used {name} of the live project, which changed after it was submitted."
        for name in self.edited(self.unseen)[:1]:
            yield (
                f"It may have imported {name} from the live project, which changed after it was "
                "submitted. A Python that ignores the job's PYTHONPATH imports an editable install "
                "from there. Add to that variable instead of replacing it, and drop -I and -E."
            )
        for path in self.unshipped:
            with contextlib.suppress(OSError):
                if os.stat(path).st_ctime > self._trace.submitted:
                    yield f"It used {path}, which is not shipped and changed after the submission."

    def _originals(self, paths: Iterable[str]) -> list[str]:
        names = (relative_to(os.path.normpath(path), self._trace.origin.root) for path in paths)
        sources = {source_of(name) for name in names if name}
        return sorted(sources & self._entries.keys() - self._trace.copy.links)

    def _unshipped(self, shell: ShellText) -> list[str]:
        trace, root = self._trace, str(self._trace.workspace.root)
        files = {os.path.realpath(source_of(path)) for path in trace.notes[tracer.OUTSIDE]}
        if trace.outside_links:
            named = shell.paths_of([*shell.words(), *shell.arguments()])
            for path in map(source_of, [*trace.notes[tracer.OPENED], *named]):
                is_code = ignores.is_source(os.path.basename(path)) or path.endswith(".so")
                if is_code and relative_to(os.path.normpath(path), root):
                    files.add(os.path.realpath(path))
        return sorted(file for file in filter(os.path.isfile, files) if not relative_to(file, root))

    def _editable_modules(self) -> list[str]:
        folders = [folder for folder in self._trace.origin.editables if not os.path.isabs(folder)]
        prefixes = tuple("" if folder == "." else f"{folder}/" for folder in folders)
        files = self._entries.keys() - self._trace.copy.links
        return sorted(name for name in files if name.startswith(prefixes) and name.endswith(".py"))
