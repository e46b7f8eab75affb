"""Finds what a cached job read, from the access times in its private workspace."""

import contextlib
import os
import re
import stat
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

from tasks_pkg.model.reads import Reads
from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.runtime import protocol
from tasks_pkg.runtime.protocol import Launch, Readiness
from tasks_pkg.runtime.tracing import sitecustomize as tracer
from workers.workspace.project_copy import TreeDiff, source_of
from workers.workspace.workspace import Workspace

_MOST_NOTES = 50_000
_WORD = re.compile(r"[\w./+-]{1,4000}")
_WRITTEN_BY_SHELL = re.compile(r"(?:(?<!>)>(?!>)|\bmkdir +-p )\s*[\w./+-]+")


class ReadTracker:
    def __init__(self, workspace: Workspace, live_root: str) -> None:
        assert workspace.copy is not None
        self._root = workspace.root
        self._live_root = live_root
        self._configs = workspace.configs.keys()
        self._entries = workspace.copy.manifest.entries
        self._folders = workspace.copy.folders
        self._links = workspace.copy.links
        self._works = _records_reads(os.path.dirname(workspace.folder))
        self._trace = f"{workspace.folder}/trace"

    def variables(self) -> dict[str, str]:
        """Those that turn Python's tracer on."""
        return {
            tracer.ROOT_VARIABLE: str(self._root),
            tracer.LIVE_VARIABLE: self._live_root,
            tracer.TRACE_VARIABLE: self._trace,
        }

    def collect(self, diff: TreeDiff, launch: Launch, readiness: Readiness | None) -> Reads:
        cwd, argv = launch.cwd, launch.argv or []
        notes, trace, is_whole = defaultdict(list), b"", self._works
        with contextlib.suppress(FileNotFoundError):
            trace = protocol.read_bytes(self._trace)
            is_whole &= not os.stat(self._trace).st_mode & stat.S_IXUSR
        for note in set(os.fsdecode(trace).split("\0")[:-1]):
            notes[note[0]].append(note[1:])
        self._may_have_links = bool(self._links or diff.added or diff.changed)
        live = self._in_live_project([*notes[tracer.OPENED], *_WORD.findall(" ".join(argv))])
        if not is_whole or sum(map(len, notes.values())) > _MOST_NOTES:
            return Reads(live=live, everything=True)

        # What was changed, moved or removed may have been read first. A link always counts.
        met = diff.read | diff.changed | self._links
        used = {name for name in met if name in self._entries}
        compiled = {source_of(name) for name in diff.read if name.endswith(".pyc")}
        listed = met & self._folders
        # These need no access time, which a copy by reference, as on XFS, may not leave.
        named = self._inside(notes[tracer.OPENED]) | self._shell_words(
            cwd, argv, used | self._configs
        )
        files = (used | named & self._entries.keys()) - self._inside(notes[tracer.OVERWRITTEN])
        files |= {name for name in compiled if name in self._entries}
        probed = (self._inside(notes[tracer.PROBED]) | named) - files
        # Python would have looked for these in the project, had they not been preloaded.
        imports = self._inside(notes[tracer.IMPORTED]) | {
            name if folder == "." else f"{folder}/{name}"
            for folder in self._inside(launch.function.paths if launch.function else [])
            for name in (readiness.loaded if readiness else ())
        }
        return Reads(
            files=tuple(sorted(files - self._configs)),
            listed=tuple(sorted(listed)),
            probed=tuple(sorted(probed - self._configs)),
            imports=tuple(sorted(imports)),
            live=live,
        )

    def _shell_words(self, cwd: str, argv: list[str], used: set[str]) -> set[str]:
        """A shell tells nothing of `[ -f name ]`, so each word counts, from any folder."""
        scripts = [
            self._root / name for name in used if name.endswith((".sh", ".bash", "Makefile"))
        ]
        texts = [path.read_text(errors="replace") for path in scripts if path.is_file()]
        texts += argv[2:3] if argv[1:2] == ["-c"] and argv[0].endswith("sh") else []
        if not texts:
            return set()
        words = set(_WORD.findall(_WRITTEN_BY_SHELL.sub(" ", "\n".join(texts))))
        starts = {cwd, *(str(path.parent) for path in scripts)}
        for _ in range(3):  # For each `cd`, or each step of one.
            reached = self._inside(
                [os.path.join(start, word) for start in starts for word in words]
            )
            starts |= {str(self._root / folder) for folder in reached & self._folders}
        return reached - {"."}

    def _in_live_project(self, paths: list[str]) -> tuple[str, ...]:
        """Shipped files that the job reached by their original paths instead of in its copy."""
        names = (relative_to(os.path.normpath(path), self._live_root) for path in paths)
        sources = {source_of(name) for name in names if name}
        return tuple(
            sorted(name for name in sources & self._entries.keys() if not self._entries[name].link)
        )

    def _inside(self, paths: list[str]) -> set[str]:
        resolve = os.path.realpath if self._may_have_links else os.path.normpath
        found = (relative_to(resolve(path), str(self._root)) for path in set(paths))
        return {path for path in found if path}


@cache
def _records_reads(workdirs: str) -> bool:
    """A filesystem may be mounted with noatime, or with nodiratime."""
    with tempfile.TemporaryDirectory(dir=workdirs) as folder:
        (file := Path(folder, "file")).write_bytes(b"?")
        for path in (folder, file):
            os.utime(path, (0, 0))
        os.listdir(folder), file.read_bytes()
        return all(os.stat(path).st_atime_ns for path in (folder, file))
