"""Finds what a cached job read, from the access times in its private workspace."""

import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tasks_pkg.model.reads import Reads
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace
from workers.launchers.launcher import Preloaded
from workers.workspace.project_copy import TreeDiff, source_of

_MAX_CD_STEPS = 3


class ReadTracker:
    """Combines access times with the notes of the tracer in the job's Python processes."""

    def __init__(self, trace: Trace, shell: ShellText) -> None:
        self._trace = trace
        self._shell = shell
        self._root = trace.workspace.root
        self._configs = trace.workspace.configs.keys()
        self._entries = trace.copy.manifest.entries
        self._folders = trace.copy.folders
        self._links = trace.copy.links

    def collect(self, diff: TreeDiff, preloaded: Preloaded) -> Reads:
        """Return what the job depended on. If that cannot be known, it is the whole snapshot."""
        has_access_times = _keeps_access_times(os.path.dirname(self._trace.workspace.folder))
        if not has_access_times or not self._trace.is_reliable():
            return Reads(everything=True)

        notes = self._trace.notes
        may_have_links = bool(self._links or diff.added or diff.changed)

        def names_of(paths: Iterable[str]) -> set[str]:
            return self._trace.names_of(paths, follow_links=may_have_links)

        # What was changed, moved or removed may have been read first. A link always counts.
        accessed = diff.read | diff.changed | self._links
        used = accessed & self._entries.keys()
        compiled = {source_of(name) for name in diff.read if name.endswith(".pyc")}
        # These need no access time, which a copy by reference, as on XFS, may not leave.
        named = names_of(notes[tracer.OPENED]) | self._named_in_shell(follow_links=may_have_links)

        files = used | (named & self._entries.keys())
        files -= names_of(notes[tracer.OVERWRITTEN])
        files |= compiled & self._entries.keys()
        probed = (names_of(notes[tracer.PROBED]) | named) - files
        imports = names_of(notes[tracer.IMPORTED])
        # Python would have looked for these modules in the project, had they not been preloaded.
        for folder in names_of(preloaded.folders):
            imports |= {name if folder == "." else f"{folder}/{name}" for name in preloaded.modules}
        return Reads(
            files=tuple(sorted(files - self._configs)),
            listed=tuple(sorted(accessed & self._folders)),
            probed=tuple(sorted(probed - self._configs)),
            imports=tuple(sorted(imports)),
        )

    def _named_in_shell(self, *, follow_links: bool) -> set[str]:
        """Return every path that a word of the job's shell scripts could mean, from any folder.

        This has to guess, because a test such as `[ -f name ]` leaves no trace.
        """
        words, starts = self._shell.words(), set(self._shell.folders)
        reached: set[str] = set()
        # A word that names a folder may be the target of a `cd`, or one step of it.
        for _ in range(_MAX_CD_STEPS):
            paths = [os.path.join(start, word) for start in starts for word in words]
            reached = self._trace.names_of(paths, follow_links=follow_links)
            starts |= {str(self._root / folder) for folder in reached & self._folders}
        return reached - {"."}


def followed_links(trace: Trace, diff: TreeDiff) -> set[str]:
    """Return the links out of the copy that the job may have followed, in any language."""
    links = set(trace.outside_links)
    if links and _keeps_times_of_links(os.path.dirname(trace.workspace.folder)):
        return links & (diff.read | diff.changed)
    return links


@cache
def _keeps_times_of_links(parent: str) -> bool:
    """Test whether following a link gives it an access time, on a folder's filesystem."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        link = Path(folder, "link")
        link.symlink_to(".")
        os.utime(link, (0, 0), follow_symlinks=False)
        link.stat()
        return bool(link.lstat().st_atime_ns)


@cache
def _keeps_access_times(parent: str) -> bool:
    """Test a folder's filesystem, which may be mounted with noatime or with nodiratime."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        file = Path(folder, "file")
        file.write_bytes(b"?")
        for path in (folder, file):
            os.utime(path, (0, 0))
        os.listdir(folder)
        file.read_bytes()
        return all(os.stat(path).st_atime_ns for path in (folder, file))
