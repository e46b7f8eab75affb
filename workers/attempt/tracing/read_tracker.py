"""Finds what a cached job read, from the access times in its private workspace."""

import contextlib
import os
import re
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from tasks_pkg.model.reads import Reads
from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.runtime.messages import read_bytes
from tasks_pkg.runtime.protocol import Launch
from tasks_pkg.runtime.tracing import sitecustomize as tracer
from workers.workspace.project_copy import TreeDiff, source_of
from workers.workspace.workspace import Workspace

_MAX_NOTES = 50_000
_WORD = re.compile(r"[\w./+-]{1,4000}")
_WRITTEN_BY_SHELL = re.compile(r"(?:(?<!>)>(?!>)|\bmkdir +-p )\s*[\w./+-]+")
_MAX_CD_STEPS = 3


class ReadTracker:
    """Combines access times with the notes of the tracer in the job's Python processes."""

    def __init__(self, workspace: Workspace, live_root: str) -> None:
        assert workspace.copy is not None
        self._root = workspace.root
        self._live_root = live_root
        self._configs = workspace.configs.keys()
        self._entries = workspace.copy.manifest.entries
        self._folders = workspace.copy.folders
        self._links = workspace.copy.links
        self._has_access_times = _keeps_access_times(os.path.dirname(workspace.folder))
        self._trace = f"{workspace.folder}/trace"

    def variables(self) -> dict[str, str]:
        """Return the variables that turn the tracer on."""
        return {
            tracer.ROOT_VARIABLE: str(self._root),
            tracer.LIVE_VARIABLE: self._live_root,
            tracer.TRACE_VARIABLE: self._trace,
        }

    def collect(self, diff: TreeDiff, launch: Launch, preloaded: Sequence[str]) -> Reads:
        """Return what the job depended on. If that cannot be known, it is the whole snapshot."""
        notes = self._read_notes()
        argv = launch.argv or []
        live = self._in_live_project([*notes[tracer.OPENED], *_WORD.findall(" ".join(argv))])
        if not self._has_access_times or not self._can_rely_on(notes):
            return Reads(live=live, everything=True)

        may_have_links = bool(self._links or diff.added or diff.changed)

        def names_of(paths: Iterable[str]) -> set[str]:
            return self._names_of(paths, follow_links=may_have_links)

        # What was changed, moved or removed may have been read first. A link always counts.
        accessed = diff.read | diff.changed | self._links
        used = accessed & self._entries.keys()
        compiled = {source_of(name) for name in diff.read if name.endswith(".pyc")}
        # These need no access time, which a copy by reference, as on XFS, may not leave.
        named = names_of(notes[tracer.OPENED])
        named |= self._named_in_shell(launch, used | self._configs, follow_links=may_have_links)

        files = used | (named & self._entries.keys())
        files -= names_of(notes[tracer.OVERWRITTEN])
        files |= compiled & self._entries.keys()
        probed = (names_of(notes[tracer.PROBED]) | named) - files
        imports = names_of(notes[tracer.IMPORTED])
        # Python would have looked for these modules in the project, had they not been preloaded.
        for folder in names_of(launch.function.paths if launch.function else []):
            imports |= {module if folder == "." else f"{folder}/{module}" for module in preloaded}
        return Reads(
            files=tuple(sorted(files - self._configs)),
            listed=tuple(sorted(accessed & self._folders)),
            probed=tuple(sorted(probed - self._configs)),
            imports=tuple(sorted(imports)),
            live=live,
        )

    def _read_notes(self) -> defaultdict[str, list[str]]:
        """Return the paths that the tracer has noted, by the kind of note."""
        notes = defaultdict(list)
        with contextlib.suppress(FileNotFoundError):
            trace = os.fsdecode(read_bytes(self._trace))
            for note in set(trace.split("\0")[:-1]):
                notes[note[0]].append(note[1:])
        return notes

    def _can_rely_on(self, notes: Mapping[str, list[str]]) -> bool:
        """Return whether the notes are complete, and few enough to keep."""
        with contextlib.suppress(FileNotFoundError):
            # The tracer makes its file executable to say that it could not write a note.
            if os.stat(self._trace).st_mode & stat.S_IXUSR:
                return False
        return sum(map(len, notes.values())) <= _MAX_NOTES

    def _named_in_shell(self, launch: Launch, used: set[str], *, follow_links: bool) -> set[str]:
        """Return every path that a word of the job's shell scripts could mean, from any folder.

        This has to guess, because a test such as `[ -f name ]` leaves no trace.
        """
        scripts = [
            self._root / name for name in used if name.endswith((".sh", ".bash", "Makefile"))
        ]
        texts = [path.read_text(errors="replace") for path in scripts if path.is_file()]
        match launch.argv:
            case [shell, "-c", line, *_] if shell.endswith("sh"):
                texts.append(line)
        if not texts:
            return set()
        words = set(_WORD.findall(_WRITTEN_BY_SHELL.sub(" ", "\n".join(texts))))
        starts = {launch.cwd, *(str(path.parent) for path in scripts)}
        reached: set[str] = set()
        # A word that names a folder may be the target of a `cd`, or one step of it.
        for _ in range(_MAX_CD_STEPS):
            paths = [os.path.join(start, word) for start in starts for word in words]
            reached = self._names_of(paths, follow_links=follow_links)
            starts |= {str(self._root / folder) for folder in reached & self._folders}
        return reached - {"."}

    def _in_live_project(self, paths: list[str]) -> tuple[str, ...]:
        """Return the shipped files that the job reached by their original paths, not its copy's."""
        names = (relative_to(os.path.normpath(path), self._live_root) for path in paths)
        sources = {source_of(name) for name in names if name}
        return tuple(
            sorted(name for name in sources & self._entries.keys() if not self._entries[name].link)
        )

    def _names_of(self, paths: Iterable[str], *, follow_links: bool) -> set[str]:
        """Return those of the paths that are in the copy, relative to its root."""
        resolve = os.path.realpath if follow_links else os.path.normpath
        names = (relative_to(resolve(path), str(self._root)) for path in set(paths))
        return {name for name in names if name}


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
