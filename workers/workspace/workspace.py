"""Lays out an attempt's folder with the project's copy, the configs and the pickled call."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tasks_pkg.job_inputs.files import write_configs, write_large_pickles
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.project.fingerprint import stamp_of
from tasks_pkg.project.unpack import CodeCache, code_cache_folder
from tasks_pkg.store import Store
from tasks_pkg.store.outputs.layout import Dates
from workers.workspace.project_copy import ProjectCopy
from workers.workspace.workdirs import Workdir


@dataclass(frozen=True)
class Workspace:
    """Says where a job's project and working folder are on this node."""

    folder: Path
    """The real path of the attempt's folder, for what the worker and the job pass each other."""
    copy: ProjectCopy | None
    """It is None for a job that runs in place."""
    top: Path
    """The highest folder that holds the job's files. It is `root`, or a folder above it."""
    root: Path
    """The root of the project, or of its copy."""
    cwd: Path
    configs: Mapping[str, tuple[int, ...]]
    """The paths in the project that configs were written to, each with its stamp."""
    dates: Dates | None
    """They are None for a job that runs in place."""
    editables: Path | None = None
    """The folder that stands for "/" in its copy of outside editable installs, if it has one."""

    def copy_of(self, location: str) -> str | None:
        """Return where the job has a copy of an import path or a module, as `Origin` gives them."""
        if not os.path.isabs(location):
            return str(self.root / location)
        path = f"{self.editables}{location}"
        exists = self.editables and (os.path.exists(path) or os.path.exists(f"{path}.py"))
        return path if exists else None

    def path(self, name: str) -> str:
        """Return the path of a name, which starts from the project's root."""
        return os.path.normpath(f"{self.root}/{name}")

    def real_path(self, name: str) -> str:
        """Return the path of a name as the kernel gives it, without following the name itself."""
        return _resolve_folder_of(Path(self.path(name)))

    def from_cwd(self, name: str) -> str:
        """Return the path of a name from the job's working folder."""
        return os.path.relpath(self.path(name), self.cwd)

    def name_of(self, path: Path) -> str | None:
        """Return the name of the file at a path, or None if that is outside the workspace."""
        real = _resolve_folder_of(path)
        if not relative_to(real, os.path.realpath(self.top)):
            return None
        return os.path.relpath(real, self.root)

    def provides(self, name: str) -> bool:
        """Return whether the worker put a file, a link or a folder of this name here."""
        copy = self.copy
        is_shipped = copy is not None and (name in copy.manifest.entries or name in copy.folders)
        return is_shipped or name in self.configs

    def provided_in(self, folder: str) -> list[str]:
        """Return the names of all that the worker put below a folder's path."""
        if self.copy is None:
            return []
        names = [*self.copy.manifest.entries, *self.copy.folders, *self.configs]
        return [name for name in names if relative_to(f"{self.root}/{name}", folder)]

    def is_untouched(self, name: str, status: os.stat_result) -> bool:
        """Return whether a file is still as the worker put it there."""
        if name in self.configs:
            return self.configs[name] == stamp_of(status)
        return self.copy is not None and self.copy.is_as_shipped(name, status)


def bytes_of_code(workdir: Workdir, spec: Spec, store: Store, home: Path) -> int:
    """Return the disk space that `lay_out` would take for the job's code."""
    if workdir.copy or not spec.origin.snapshot:
        return 0
    cache = CodeCache(code_cache_folder(home), store.blobs)
    return cache.bytes_to_unpack(cache.manifest(spec.origin.snapshot))


def lay_out(
    workdir: Workdir, spec: Spec, store: Store, home: Path, dates: Dates | None
) -> Workspace:
    """Put a job's code, configs and call in place, with the `dates` of any earlier attempt."""
    origin, copy = spec.origin, None
    top = root = Path(origin.root)
    if origin.snapshot:
        copy = workdir.prepare(origin, CodeCache(code_cache_folder(home), store.blobs))
        top, root = copy.top, copy.root
        dates = dates or Dates(copy.date_ns, time.time_ns() - 10**9)
        copy.set_date(dates.project_ns)
    cwd = root if origin.folder == "." else root / origin.folder
    if copy is None and not cwd.is_dir():
        raise JobyardError(
            f"It runs in place, and this node has no folder {cwd}. "
            "Mount it there, or submit without in_place."
        )
    if copy is not None and origin.folder not in copy.folders:
        cwd.mkdir(parents=True, exist_ok=True)
    configs = _place_configs(spec, workdir.folder, root, cwd, dates)
    if isinstance(spec.target, Function):
        write_large_pickles(spec.target, workdir.folder, store)
    return Workspace(workdir.folder, copy, top, root, cwd, configs, dates)


def with_editables(workspace: Workspace, snapshot: str, store: Store, home: Path) -> Workspace:
    """Add a copy of the editable installs that are outside the project."""
    # The tracer takes whatever is under such a name for installed, and the snapshot covers it.
    folder = workspace.folder / "site-packages"
    cache = CodeCache(code_cache_folder(home), store.blobs)
    cache.unpack(cache.manifest(snapshot), folder)
    return replace(workspace, editables=folder)


def _place_configs(
    spec: Spec, folder: Path, root: Path, cwd: Path, dates: Dates | None
) -> dict[str, tuple[int, ...]]:
    """Write the configs, and return the stamps of those that are in the project."""
    stamps = {}
    for path in write_configs(spec, folder, root, cwd):
        if dates:
            os.utime(path, ns=(dates.configs_ns, dates.configs_ns))
        stamps[str(path.relative_to(root))] = stamp_of(path.lstat())
    return stamps


def _resolve_folder_of(path: Path) -> str:
    """Resolve the links in all but the last part of a path."""
    return os.path.join(os.path.realpath(path.parent), path.name)
