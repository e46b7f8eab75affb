"""Finds which installed packages a job has imported, in any of its Python processes."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tasks_pkg.environments.installed.installation import find_installation, pins_in
from tasks_pkg.model.environment import MINE, Environment, Imported, Source, providers
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.targets.commands import show_line
from tasks_pkg.runtime.tracing import jobyard_packages
from tasks_pkg.runtime.wire.messages import read_bytes, write_bytes
from tasks_pkg.store.blobs.blobs import Blobs
from workers.launchers.launcher import Provided

_MAX_PACKAGES_NAMED = 10


class ImportTracker:
    """Has the job's Pythons note their imports, if the cache or the submitter needs to know.

    It is made before the job starts, so that it notices a package that is changed under the job.
    """

    def __init__(
        self, spec: Spec, provided: Provided, folder: Path, blobs: Blobs, home: Path
    ) -> None:
        self._spec = spec
        self.provided = provided
        self._folder = folder
        self._file = folder / "imports"
        self._home = home
        self._began = time.time()
        self._submitted = self._other_than_provided(blobs)
        is_for_cache = bool(spec.identity and not spec.options.version)
        is_needed = provided.environment and (is_for_cache or self._submitted)
        self._installation = find_installation(provided.interpreter, home) if is_needed else None
        self._pins_at_start = self._installation.environment.pins if self._installation else {}

    def variables(self) -> dict[str, str]:
        """Return the variable that turns the notes on or off."""
        if self._installation is None:
            return {}
        write_bytes(str(self._file), b"")
        return {jobyard_packages.IMPORTS_VARIABLE: str(self._file)}

    def imported(self, *, everything: bool = False) -> Imported:
        """Return what the job depended on, or with `everything` all that it could have."""
        provided, installation = self.provided, self._installation
        if installation is None or provided.environment is None:
            return Imported(provided.source, image=provided.digest)
        environment, request = provided.environment, self._spec.environment
        modules, folders = self._notes
        pins = environment.pins
        # These keep their links, which may lead to other packages by the time of a lookup.
        others = sorted(folders.keys() - self._own_folders)
        names = pins if everything else {*self._own(), *providers(environment.packages, modules)}
        uses_own = everything or self._uses_own_python() or bool(self._run_programs)
        return Imported(
            provided.source,
            modules=tuple(sorted(modules)),
            python=environment.python if uses_own else "",
            packages={name: pins[name] for name in pins if uses_own and name in names},
            elsewhere={folder: pins_in(folder, self._home, modules) for folder in others},
            interpreter=self._spec.origin.interpreter,
            editables=request.editables if request and provided.has_request else None,
        )

    def problem(self) -> str | None:
        """Return a sentence if the job's imports are unknown, or were changed while it ran."""
        if self._installation is None:
            is_image = self.provided.source is Source.IMAGE
            return None if is_image else "The packages of its Python could not be listed."
        if not self._is_complete():
            return "Its imports could not all be noted."
        if link := self._moved_link():
            return f"The link {link} was made or changed while it ran."
        now = find_installation(self.provided.interpreter, self._home)
        if now is None or now is self._installation:
            return None
        modules, _ = self._notes
        for name in (*self._own(), *providers(now.environment.packages, modules)):
            if now.environment.pins.get(name) != self._pins_at_start.get(name):
                return f"{name} was installed or changed while it ran."
        return None

    def warnings(self) -> Iterator[str]:
        """Yield a sentence on what the job has imported in another version than its submitter's."""
        submitted, request = self._submitted, self._spec.environment
        if not (submitted and request):
            return
        ours, theirs = self._pins_at_start, submitted.pins
        others = [
            f"{name} {ours[name]} instead of {theirs[name]}"
            for name in self._own()
            if name in ours and theirs.get(name, ours[name]) != ours[name]
        ]
        if others:
            whose = "its submitter has" if request.label == MINE else f"{request.label} asks for"
            more = ", and more" if len(others) > _MAX_PACKAGES_NAMED else ""
            yield (
                f"It imported other versions than {whose}: "
                f"{', '.join(others[:_MAX_PACKAGES_NAMED])}{more}. "
                f"To run with those, set environment={request.label!r}."
            )

    def _other_than_provided(self, blobs: Blobs) -> Environment | None:
        """Return the job's request, if the job has a node's own packages and those differ."""
        request, provided = self._spec.environment, self.provided
        if not (request and provided.environment) or provided.has_request:
            return None
        if (submitted := blobs.find_environment(request.name)) is None:
            return None
        return None if submitted.has_same_packages(provided.environment) else submitted

    def _own(self) -> list[str]:
        """Return the distributions of the job's own Python that it has used."""
        if not (self._installation and self._uses_own_python()):
            return self._run_programs
        modules, _ = self._notes
        imported = providers(self._installation.environment.packages, modules)
        return sorted({*imported, *self._run_programs})

    def _uses_own_python(self) -> bool:
        _, folders = self._notes
        return not self._own_folders.isdisjoint([*folders, *folders.values()])

    @property
    def _own_folders(self) -> set[str]:
        """The folders of packages of the job's own Python, with their links and without."""
        installation = self._installation
        return {*installation.folders, *installation.import_paths} if installation else set()

    def _moved_link(self) -> Path | None:
        """Return a link to a folder of packages that has been made or changed under the job."""
        _, folders = self._notes
        linked = (Path(folder) for folder, real in folders.items() if folder != real)
        for path in (part for folder in linked for part in (folder, *folder.parents)):
            if path.is_symlink() and path.lstat().st_ctime >= self._began:
                return path
        return None

    @cached_property
    def _run_programs(self) -> list[str]:
        """Return the distributions whose programs the command names, which may not be Python's."""
        target = self._spec.target
        if not (self._installation and isinstance(target, Command)):
            return []
        words = set(re.findall(r"[\w.+-]+", show_line(target.line)))
        if words.isdisjoint(self._installation.environment.programs):
            return []
        installed = self._installation.distributions
        return [name for name, found in installed.items() if words.intersection(found.programs)]

    @cached_property
    def _notes(self) -> tuple[set[str], dict[str, str]]:
        """The top-level modules that were asked for, and the folders of packages that were in use.

        Each folder has its real path. Those in the workspace are left out, since the job has made
        them from its own files.
        """
        notes = set()
        with contextlib.suppress(FileNotFoundError):
            notes = set(os.fsdecode(read_bytes(str(self._file))).split("\0")[:-1])
        real_paths = {note: os.path.realpath(note) for note in notes if note.startswith("/")}
        own = f"{self._folder}/"
        folders = {
            real if note.startswith(own) else note: real
            for note, real in real_paths.items()
            if not real.startswith(own)
        }
        return {note for note in notes if note.isidentifier()}, folders

    def _is_complete(self) -> bool:
        try:
            return not self._file.stat().st_mode & stat.S_IXUSR
        except FileNotFoundError:
            return False
