"""The code that a job is to run: the project as it is now, or as an earlier job had it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import structs

from tasks_pkg.cache.reads import Tree
from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.model.places.paths import folders_of, is_absolute, relative_to
from tasks_pkg.model.spec import Manifest, Origin
from tasks_pkg.model.targets.commands import Line
from tasks_pkg.project import discovery as projects
from tasks_pkg.project.aliases import aliases_of
from tasks_pkg.project.commits import changes_in, changes_in_place
from tasks_pkg.project.exclusions import REPORTED_REASONS, Reason
from tasks_pkg.project.git import inspect_repository
from tasks_pkg.project.snapshot import FileChanged, Snapshot, take_snapshot
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.imports import find_imports, link_trees
from tasks_pkg.store.blobs.blobs import LARGE, Blobs

_FLAG = re.compile(r"^[\w.-]+=")


class CodeBundle:
    """A snapshot, with where it came from. A job that runs in place has no snapshot."""

    def __init__(
        self,
        connection: Connection,
        origin: Origin,
        snapshot: Snapshot | None,
        script: str | None = None,
        *,
        is_current: bool = True,
    ) -> None:
        self._connection = connection
        self.origin = origin
        self.snapshot = snapshot
        self.script = script
        """The submitter's main script, relative to the project."""
        self._is_current = is_current

    @classmethod
    def now(cls, connection: Connection, options: Options, *, for_command: bool) -> "CodeBundle":
        """Take a snapshot of the submitter's project."""
        project = projects.find_project(for_command=for_command, in_place=options.in_place)
        root = project.root
        inputs = tuple(_locate(path, root, options.in_place) for path in options.inputs)
        python = projects.interpreter(for_command=for_command)
        import_paths = projects.import_paths(python, for_command=for_command)
        shipped = [path for path in inputs if not is_absolute(path)]
        shipped += link_trees(import_paths, root)
        snapshot = (
            None if options.in_place else take_snapshot(root, shipped, connection.settings.home)
        )
        imports = find_imports(python, import_paths, snapshot)
        commit, uncommitted = _commit(connection, root, snapshot)
        origin = Origin(
            root=str(root),
            interpreter=python,
            folder=str(project.cwd.relative_to(root)),
            paths=imports.paths,
            snapshot=snapshot.digest if snapshot else None,
            commit=commit,
            uncommitted=uncommitted,
            inputs=inputs,
            modules=imports.modules,
            editables=imports.editables,
            copied_links=snapshot.copied_links if snapshot else {},
            aliases=snapshot.aliases if snapshot else (),
        )
        if snapshot:
            _warn_of_surprises(connection, snapshot, project.cwd)
        script = projects.main_script()
        return cls(connection, origin, snapshot, project.relative(script) if script else None)

    @classmethod
    def as_it_was(cls, connection: Connection, origin: Origin) -> "CodeBundle":
        """Load the snapshot of an earlier job."""
        if origin.snapshot is None:
            return cls(connection, origin, None)
        manifest = decode(connection.store.blobs.get(origin.snapshot), Manifest)
        snapshot = Snapshot(
            Path(origin.root),
            manifest.entries,
            manifest.left_out,
            manifest.folders,
            aliases=aliases_of(origin.root),
        )
        return cls(connection, origin, snapshot, is_current=False)

    def trees(self) -> dict[str, Tree]:
        """Return this snapshot by its digest, if the cache cannot yet read it from the store."""
        snapshot, blobs = self.snapshot, self._connection.store.blobs
        if snapshot is None or not blobs.missing([snapshot.digest]):
            return {}
        manifest = Manifest(snapshot.entries, folders=snapshot.empty_folders)
        return {snapshot.digest: Tree(manifest, snapshot.read)}

    def large_files(self) -> list[str]:
        """Return the blobs of the files that may be on the pool's file server."""
        return list(_sizes_of_files(self.snapshot, LARGE)) if self.snapshot else []

    def ship(self, on_progress: OnProgress | None = None) -> None:
        try:
            if self.snapshot:
                ship_snapshot(self._connection.store.blobs, self.snapshot, on_progress)
        except FileChanged as error:
            if self._is_current:
                raise
            raise FileUnavailable(
                f"The job's {error.args[0]} has been deleted from the pool's file store, and this "
                "machine has no such copy. Clone it with current_code=True (--current-code)."
            ) from None

    def with_reachable_program(self, line: Line) -> Line:
        """Give a program that is not shipped, such as `.venv/bin/python`, its full path."""
        if isinstance(line, str) or not self.snapshot or "/" not in line[0]:
            return line
        program = os.path.abspath(line[0])
        relative = relative_to(program, self.origin.root)
        reasons = [self.snapshot.left_out.get(f"{path}/") for path in folders_of(relative or "")]
        is_in_environment = Reason.ENVIRONMENT.value in reasons
        return (program, *line[1:]) if relative is None or is_in_environment else line

    def paths_into_project(self, values: Iterable[object]) -> tuple[str, ...]:
        """Return the values that are paths into the snapshot, alone or as in --config=PATH."""
        if (snapshot := self.snapshot) is None:
            return ()
        words = (value for value in values if isinstance(value, str))
        return tuple(word for word in words if snapshot.workspace_path(_FLAG.sub("", word)))

    def without_alias(self, value: Any) -> Any:
        """Make a path into the snapshot start from the root, which is what a worker replaces."""
        if not (self.snapshot and self.snapshot.aliases and self.paths_into_project([value])):
            return value
        path = _FLAG.sub("", value)
        return value.removesuffix(path) + self.snapshot.from_root(path)

    def declare_inputs(self, inputs: Iterable[str]) -> None:
        """Replace the inputs of an earlier job. The paths are relative to its working folder."""
        origin, located = self.origin, []
        for path in inputs:
            full = os.path.normpath(os.path.join(origin.root, origin.folder, path))
            relative, snapshot = relative_to(full, origin.root), self.snapshot
            if relative and snapshot and relative not in {*snapshot.entries, *snapshot.folders}:
                raise InvalidInput(
                    f"The job's snapshot has no {path!r}. "
                    "Clone it with current_code=True (--current-code)."
                )
            located.append(relative or full)
        self.origin = structs.replace(origin, inputs=tuple(located))


def ship_snapshot(blobs: Blobs, snapshot: Snapshot, on_progress: OnProgress | None) -> None:
    """Upload what the store lacks. The manifest goes last, so that it implies its files."""
    is_new = bool(blobs.use([snapshot.digest], "snapshots"))
    # Large files are looked for each time, because someone may have deleted them from a disk.
    sizes = _sizes_of_files(snapshot, 0 if is_new else LARGE)
    if missing := blobs.use(list(sizes)):
        blobs.put(sum(sizes[digest] for digest in missing), snapshot.contents(missing), on_progress)
    if is_new:
        blobs.write(snapshot.digest, len(snapshot.manifest), [snapshot.manifest])


def _sizes_of_files(snapshot: Snapshot, least: int) -> dict[str, int]:
    files = snapshot.entries.values()
    return {file.digest: file.size for file in files if file.size >= least and not file.link}


def _commit(
    connection: Connection, root: Path, snapshot: Snapshot | None
) -> tuple[str | None, tuple[str, ...] | None]:
    """Return the project's commit and the paths that differ from it, as far as git can tell."""
    commit = None
    try:
        if commit := inspect_repository(root).commit:
            return commit, changes_in(snapshot, commit) if snapshot else changes_in_place(root)
    except JobyardError as error:
        unknown = "How the code differs from its commit" if commit else "The job's commit"
        connection.say_once(f"{unknown} is not recorded. {error}")
    return commit, None


def _warn_of_surprises(connection: Connection, snapshot: Snapshot, cwd: Path) -> None:
    """Tell the user where a job's folder may differ from what they expect."""
    if cwd != Path.cwd().resolve():
        connection.say_once(f"The working folder is outside the project; jobs run in {cwd}.")
    left_out = [
        f"{path} {why}" for path, why in snapshot.left_out.items() if why in REPORTED_REASONS
    ]
    if left_out:
        more = f"; and {len(left_out) - 4} more" if len(left_out) > 4 else ""
        connection.say_once(
            f"Not shipped: {'; '.join(left_out[:4])}{more}. "
            "Name them in inputs to ship them, or in .jobyardignore to quiet this."
        )


def _locate(path: str, root: Path, in_place: bool) -> str:
    """Return an input's path, relative to the root if it is in the project."""
    if not os.path.exists(path):
        raise InvalidInput(f"The input {path!r} does not exist in {os.getcwd()}.")
    # The last part stays as it is, so that naming a link ships its target's content.
    folder, name = os.path.split(full := os.path.abspath(path))
    real = os.path.join(os.path.realpath(folder), name)
    if relative := relative_to(real, str(root)):
        return relative
    if not (os.path.isabs(path) or in_place or relative_to(full, str(root))):
        raise InvalidInput(
            f"The input {path!r} is outside the project {root}, so it is not shipped, and the job "
            "would not find it there. Use its absolute path."
        )
    return real
