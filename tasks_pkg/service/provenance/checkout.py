"""Writes a job's code to a folder, with its lock file and a script that runs it again."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.job_inputs.files import write_configs
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound, WrongState
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.file_names import check_distinct
from tasks_pkg.model.places.paths import below
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Function, Manifest, Spec
from tasks_pkg.model.values.text import one_line
from tasks_pkg.project.exclusions import REPORTED_REASONS
from tasks_pkg.project.unpack import CodeCache, code_cache_folder
from tasks_pkg.runtime.tracing import jobyard_editables
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.provenance.rerun_script import write_rerun_script
from tasks_pkg.service.provenance.sources import job_that_ran
from tasks_pkg.service.reading.environments import lock_file

_LOCK_FILE = "requirements.txt"
_EDITABLES = "editables"
"""This folder stands for "/" in the copy of the editable installs outside the project."""
_HOOKS = "hooks"
_SITECUSTOMIZE = '''"""Points the editable installs that the job had at this copy of their code."""

import os

import jobyard_editables

root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
modules = (f"{{name}}={{root}}/{{path}}" for name, path in {modules!a}.items())
os.environ[jobyard_editables.MODULES_VARIABLE] = os.pathsep.join(modules)
jobyard_editables.Redirector().start(root, {original!a})
'''


class Checkout(NamedTuple):
    """Says what a checkout has written."""

    root: Path
    lock_file: Path | None
    script: Path | None
    caveats: list[str]
    """These say how it differs from what the user may expect."""


def checkout(connection: Connection, job: str, to: str) -> Checkout:
    """Fill a new or empty folder. If that fails, the folder is left as it was."""
    record, caveats = job_that_ran(connection, connection.store.records.get(job))
    origin, root = record.spec.origin, Path(to).expanduser()
    if not origin.snapshot:
        commit = f" Its commit was {origin.commit}." if origin.commit else ""
        raise NotFound(
            f"Job {job} ran in place in {origin.root}, so its code is not stored.{commit}"
        )
    is_new = not os.path.lexists(root)
    if not is_new and not (root.is_dir() and not any(root.iterdir())):
        raise InvalidInput(f"{to} is not an empty folder. Name a new one, so that nothing is lost.")
    try:
        written = _write(connection, record, origin.snapshot, root)
    except BaseException as error:
        _empty(root, remove=is_new)
        if isinstance(error, OSError) and error.strerror:
            raise FileUnavailable(
                f"Cannot write {error.filename or to}: {error.strerror}."
            ) from None
        raise
    return written._replace(caveats=caveats + written.caveats)


def _write(connection: Connection, record: Record, snapshot: str, root: Path) -> Checkout:
    spec = record.spec
    cache = CodeCache(code_cache_folder(connection.settings.home), connection.store.blobs)
    manifest = cache.manifest(snapshot)
    check_distinct(manifest.entries, "Check the job out on Linux.")
    cache.unpack(_without_links(manifest) if systems.IS_WINDOWS else manifest, root)
    real_root, own = root.resolve(), Path(f"jobyard-{record.state.id}")
    folder = real_root / own
    cwd = real_root if spec.origin.folder == "." else below(real_root, spec.origin.folder)
    folder.mkdir()
    cwd.mkdir(parents=True, exist_ok=True)
    write_configs(spec, folder, real_root, cwd)
    if spec.environment and spec.environment.editables:
        cache.unpack(cache.manifest(spec.environment.editables), folder / _EDITABLES)
    import_paths = _set_up_imports(spec, real_root, own)

    caveats = list(_caveats(spec, manifest, import_paths))
    lock, script = root / own / _LOCK_FILE, None
    try:
        lock_file(connection, record, lock, has_editables=True)
    except NotFound as error:
        caveats.append(f"There is no lock file. {error}")
    try:
        script = root / own / write_rerun_script(connection, record, folder, import_paths).name
    except WrongState:
        caveats.append("There is no script to run it, because a result that it took is gone.")
    return Checkout(root, lock if lock.exists() else None, script, caveats)


def _without_links(manifest: Manifest) -> Manifest:
    """Leave out the links, which only privileged users of Windows may make."""
    files = {name: entry for name, entry in manifest.entries.items() if entry.link is None}
    return structs.replace(manifest, entries=files)


def _set_up_imports(spec: Spec, root: Path, own: Path) -> list[str]:
    """Return the job's import paths, from the root. One that was not stored stays absolute."""

    def stored(location: str) -> str:
        copy = f"{own}/{_EDITABLES}{location}"
        exists = any(os.path.exists(f"{root}/{copy}{suffix}") for suffix in ("", ".py"))
        return copy if posixpath.isabs(location) and exists else location

    of_lock_file = spec.environment.paths if spec.environment else ()
    paths = list(dict.fromkeys(map(stored, (*spec.origin.paths, *of_lock_file))))
    copies = {name: stored(location) for name, location in spec.origin.modules.items()}
    if modules := {name: copy for name, copy in copies.items() if not posixpath.isabs(copy)}:
        _write_hooks(root / own / _HOOKS, modules, spec.origin.root)
        paths.insert(0, f"{own}/{_HOOKS}")
    return paths


def _write_hooks(folder: Path, modules: dict[str, str], original: str) -> None:
    """Have each Python find, as the job's did, the modules that no import path leads to."""
    folder.mkdir()
    shutil.copy(jobyard_editables.__file__, folder)
    source = _SITECUSTOMIZE.format(modules=modules, original=original)
    (folder / "sitecustomize.py").write_text(source, encoding="utf-8")


def _caveats(spec: Spec, manifest: Manifest, import_paths: list[str]) -> Iterator[str]:
    outside = [path for path in (*import_paths, *spec.origin.inputs) if posixpath.isabs(path)]
    left_out = [path for path, reason in manifest.left_out.items() if reason in REPORTED_REASONS]
    if unstored := [*outside, *left_out]:
        yield f"These were not stored with the job: {one_line(', '.join(unstored), 300)}"
    links = [name for name, entry in manifest.entries.items() if entry.link is not None]
    if links and systems.IS_WINDOWS:
        yield f"These links are not made on Windows: {one_line(', '.join(links), 300)}"
    if isinstance(spec.target, Function):
        yield "A function needs Jobyard too. Install it beside the job's packages."
    if spec.after:
        yield "It gets its dependencies' results as they are now, and not their files."


def _empty(root: Path, *, remove: bool) -> None:
    for path in [root] if remove else list(root.iterdir()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        elif os.path.lexists(path):
            path.unlink()
