"""Finds the code that a job took from outside its copy, where later edits can reach it."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from tasks_pkg.model.places.paths import folders_of, relative_to
from tasks_pkg.project import ignores
from tasks_pkg.project.digests import digest_of
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.links import is_source_folder
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from workers.attempt.tracing.read_tracker import followed_links
from workers.attempt.tracing.shell import ShellText, is_script
from workers.attempt.tracing.trace import Trace
from workers.attempt.tracing.untraced_python import ADVICE, find_untraced_python
from workers.workspace.project_copy import TreeDiff, source_of


class LiveCode:
    """Lists the files that a job used in the original project, and the code that it used beyond."""

    def __init__(self, trace: Trace, shell: ShellText) -> None:
        self._trace = trace
        self._shell = shell
        self._entries = trace.copy.manifest.entries
        self._files = self._entries.keys() - trace.copy.links
        # An argument may reach the project through a link that its submitter knew nothing of.
        resolved = map(os.path.realpath, filter(os.path.isabs, shell.arguments()))
        named = [*trace.notes[tracer.OPENED], *shell.arguments(), *resolved]
        self.read_from_originals = self._originals(named)
        """The shipped files that the job reached by their original paths, not its copy's."""
        self.unshipped = self._unshipped(shell)
        """The real paths of the modules, packages' files and scripts that were never shipped."""
        self.untraced_python = find_untraced_python(trace, shell)
        """Where a Python may have run without the tracer, and so have imported anything."""

    def unshipped_beside_source(self, diff: TreeDiff) -> list[str]:
        """Return the real paths that the job reached in linked folders of source, but its inputs.

        Such a folder's data belongs to its code, so the cache must not pass over an edit there.
        """
        trace = self._trace
        originals = trace.origin.copied_links.values()
        noted = [*trace.notes[tracer.OPENED], *trace.notes[tracer.PROBED], *self._shell.arguments()]
        paths = {source_of(path) for path in noted if _is_in(path, originals)}
        for link in followed_links(trace, diff):
            target = trace.outside_links[link]
            is_part_of_a_copy = _is_in(link, trace.origin.copied_links)
            if is_part_of_a_copy or is_source_folder(target, WalkFingerprint()):
                paths.add(target)
        return sorted(path for path in paths if not _is_in(path, trace.origin.outside))

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each of these files that has changed since the job's submission."""
        for name in filter(self._was_edited, self.read_from_originals):
            yield f"It used {name} of the live project, which changed after it was submitted."
        modules = self._editable_files() if self.untraced_python else []
        if name := next(filter(self._was_edited, modules), ""):
            yield (
                f"It may have imported {name} from the live project, which changed after it was "
                "submitted. A Python that ignores the job's PYTHONPATH imports an editable install "
                f"from there. See {self.untraced_python}. {ADVICE}"
            )
        for path in self.unshipped:
            with contextlib.suppress(OSError):
                if os.stat(path).st_ctime > self._trace.submitted:
                    yield f"It used {path}, which is not shipped and changed after the submission."

    def _was_edited(self, name: str) -> bool:
        """Return whether a shipped file's original has changed, even if it was changed back."""
        original = f"{self._trace.origin.root}/{name}"
        try:
            status = os.stat(original)
            if status.st_ctime > self._trace.submitted:
                return True
            return digest_of(original, status) != self._entries[name].digest
        except OSError:
            return False

    def _originals(self, paths: Iterable[str]) -> list[str]:
        return sorted({self._name_of_original(path) for path in paths} & self._files)

    def _name_of_original(self, path: str) -> str:
        """Return the name that the snapshot would have for a path outside the copy, or ""."""
        origin, path = self._trace.origin, source_of(os.path.normpath(path))
        roots = ((".", root) for root in (origin.root, *origin.aliases))
        for link, folder in [*roots, *origin.copied_links.items()]:
            if name := relative_to(path, folder):
                return os.path.normpath(f"{link}/{name}")
        return ""

    def _unshipped(self, shell: ShellText) -> list[str]:
        trace = self._trace
        paths = {source_of(path) for path in trace.notes[tracer.OUTSIDE]}
        paths.difference_update(trace.notes[tracer.OVERWRITTEN])
        if trace.outside_links:
            opened = filter(self._leaves_by_link, map(source_of, trace.notes[tracer.OPENED]))
            paths.update(path for path in opened if _is_named_like_code(path))
            paths.update(filter(is_script, filter(self._leaves_by_link, shell.named_paths())))
        never_shipped = (path for path in paths if self._name_of_original(path) not in self._files)
        files = set(map(os.path.realpath, never_shipped))
        own = [str(trace.workspace.folder)]
        return sorted(file for file in filter(os.path.isfile, files) if not _is_in(file, own))

    def _leaves_by_link(self, path: str) -> bool:
        """Return whether a path in the copy passes through a link that leads out of it."""
        name = relative_to(os.path.normpath(path), str(self._trace.workspace.root)) or "."
        return any(part in self._trace.outside_links for part in (name, *folders_of(name)))

    def _editable_files(self) -> list[str]:
        """Return the shipped files that belong to the packages and modules of editable installs."""
        origin = self._trace.origin
        installed = [f"{folder}/" for folder in origin.editables if not os.path.isabs(folder)]
        tops = tuple("" if folder == "./" else folder for folder in installed)
        packages = [os.path.dirname(name) for name in self._files if name.endswith("/__init__.py")]
        places = [place for place in (*packages, *origin.paths) if f"{place}/".startswith(tops)]
        places += origin.modules.values()
        starts = tuple(place + end for place in places for end in ("/", ".py"))
        return sorted(name for name in self._files if name.startswith(starts))


def _is_named_like_code(path: str) -> bool:
    return ignores.is_source(os.path.basename(path)) or path.endswith(".so")


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(relative_to(path, folder) for folder in folders)
