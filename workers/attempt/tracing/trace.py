"""Turns on the tracer in a job's Python processes, and reads the notes that it leaves."""

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Function
from tasks_pkg.project.exclusions import Reason, withheld
from tasks_pkg.runtime.tracing import jobyard_editables as editables
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from tasks_pkg.runtime.wire.messages import read_bytes
from workers.workspace.project_copy import ProjectCopy
from workers.workspace.workspace import Workspace

_MAX_NOTES = 50_000


class Trace:
    """Gives access to what one attempt's tracer has noted. Read it only after the job's end."""

    def __init__(self, workspace: Workspace, copy: ProjectCopy, record: Record) -> None:
        spec = record.spec
        self.workspace = workspace
        self.copy = copy
        self.origin = origin = spec.origin
        self.submitted = record.state.created
        self.for_cache = bool(spec.identity and not spec.options.version)
        """Whether all that the job reads is noted, and not only what its user may need to know."""
        self._is_command = not isinstance(spec.target, Function)
        self._file = f"{workspace.folder}/trace"
        places = (*origin.paths, *origin.modules.values(), *origin.editables)
        self._outside_code = sorted(set(filter(os.path.isabs, places)))

    @classmethod
    def if_needed(cls, workspace: Workspace, record: Record) -> "Trace | None":
        """Return a job's trace, or None if there is nothing that tracing it could show."""
        if workspace.copy is None:
            return None
        trace = cls(workspace, workspace.copy, record)
        return trace if trace.for_cache or trace.may_give_a_warning() else None

    def may_give_a_warning(self) -> bool:
        """Return whether the job could miss a file or reach live code."""
        origin = self.origin
        has_outside_parts = self._outside_code or self.outside_links or origin.copied_links
        left_out = self.copy.manifest.left_out
        may_miss_its_python = self._is_command and Reason.ENVIRONMENT.value in left_out.values()
        may_miss_a_file = may_miss_its_python or withheld(left_out)
        return bool(has_outside_parts or origin.editables or may_miss_a_file)

    @cached_property
    def outside_links(self) -> dict[str, str]:
        """Return the target of each link that leads out of the copy."""
        targets = {name: self.copy.manifest.entries[name].link or "" for name in self.copy.links}
        return {name: target for name, target in targets.items() if os.path.isabs(target)}

    def variables(self) -> dict[str, str]:
        """Return the variables that turn the tracer on."""
        root, links = self.workspace.root, self.origin.copied_links
        return {
            editables.LINKS_VARIABLE: "\n".join(f"{links[name]}\n{root}/{name}" for name in links),
            tracer.LINKED_VARIABLE: os.pathsep.join(links.values()),
            tracer.ALIASES_VARIABLE: os.pathsep.join(self.origin.aliases),
            tracer.TRACE_VARIABLE: self._file,
            tracer.OUTSIDE_VARIABLE: os.pathsep.join(self._outside_code),
            tracer.BRIEF_VARIABLE: "" if self.for_cache else "1",
        }

    @cached_property
    def notes(self) -> defaultdict[str, list[str]]:
        """Map each kind of note to the absolute paths that were noted."""
        notes = defaultdict(list)
        with contextlib.suppress(FileNotFoundError):
            trace = os.fsdecode(read_bytes(self._file))
            for note in set(trace.split("\0")[:-1]):
                notes[note[0]].append(note[1:])
        return notes

    def is_reliable(self) -> bool:
        """Return whether the notes are complete, and few enough to keep."""
        with contextlib.suppress(FileNotFoundError):
            # The tracer makes its file executable to say that it could not write a note.
            if os.stat(self._file).st_mode & stat.S_IXUSR:
                return False
        return sum(map(len, self.notes.values())) <= _MAX_NOTES

    def names_of(self, paths: Iterable[str], *, follow_links: bool) -> set[str]:
        """Return those of the paths that are in the copy, relative to its root."""
        resolve = os.path.realpath if follow_links else os.path.normpath
        names = (relative_to(resolve(path), str(self.workspace.root)) for path in set(paths))
        return {name for name in names if name}
