"""Copies a job's files to this machine, and never outside the folder that was asked for."""

import fnmatch
import os
import posixpath
from pathlib import Path

from tasks_pkg.files.store import FileStore
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound, suggest
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.values.paths import below, relative_to

Files = dict[str, JobFile]


def as_seen_from(folder: str, files: Files) -> Files:
    """Files by the paths that the job itself used, with each link in place of its target."""
    seen = {}
    for name in files:
        for path, file in _resolve_links(name, files, 8).items():
            root = "/_" * (path.count("../") + 1)
            seen[posixpath.relpath(f"{root}/{path}", f"{root}/{folder}")] = file
    return dict(sorted(seen.items()))


def download(store: FileStore, files: Files, path: str, to: str) -> tuple[Path, list[Path]]:
    """`path` is a file, a folder or a pattern. Returns where it went, and each file written."""
    path, target = posixpath.normpath(path), Path(to).expanduser()
    try:
        if path in files:
            if to.endswith("/") or target.is_dir():
                target = below(target, posixpath.basename(path))
            _write(store, files[path], target, target.parent)
            return target, [target]
        chosen, is_folder = _choose(files, path)
        # As with cp, a folder goes into a folder that exists.
        if is_folder and path not in (".", "..") and (to.endswith("/") or target.is_dir()):
            target = below(target, posixpath.basename(path))
        for name, file in chosen.items():
            _write(store, file, below(target, name), target)
    except OSError as error:
        raise FileUnavailable(f"Cannot write to {to}: {error.strerror or error}.") from None
    return target, [target / name for name in chosen]


def _choose(files: Files, path: str) -> tuple[Files, bool]:
    inside = {
        relative_to(name, path) if path != "." else name: file for name, file in files.items()
    }
    chosen = {name: file for name, file in inside.items() if name}
    matching = chosen or {name: files[name] for name in fnmatch.filter(files, path)}
    if not files:
        raise NotFound("The job has written no files.")
    if not matching:
        raise NotFound(f"The job has no file {path!r}. {suggest(path, files)}")
    # What the job wrote above its own folder cannot go above the target, so it goes into it.
    return {name.replace("../", "_parent_/"): file for name, file in matching.items()}, bool(chosen)


def _resolve_links(name: str, files: Files, hops: int) -> Files:
    if (link := files[name].link) is None:
        return {name: files[name]}
    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
    found = {}
    for other in files if hops else ():
        if other != name and relative_to(other, target):
            for path, file in _resolve_links(other, files, hops - 1).items():
                found[name + path.removeprefix(target)] = file
    return found


def _write(store: FileStore, file: JobFile, path: Path, folder: Path) -> None:
    assert file.content is not None
    if relative_to(os.path.realpath(path.parent), os.path.realpath(folder)) is None:
        raise InvalidInput(f"A link would lead {path} out of {folder}. Download to another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    store.save(file.content, path, executable=file.executable)
