"""Copies a job's files to this machine, and never outside the folder that was asked for."""

import fnmatch
import os
import posixpath
from pathlib import Path

from tasks_pkg.files.progress import OnProgress
from tasks_pkg.files.store import FileStore, Target
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound, suggest
from tasks_pkg.model.places.file_names import check_distinct
from tasks_pkg.model.places.paths import below, posix_relative_to, relative_to, with_slashes
from tasks_pkg.model.record import JobFile

Files = dict[str, JobFile]

LAST_SAVED = ".jobyard-last-saved/"
"""The folder that has the saved versions of files whose newest could not leave their node.

They are in the job's list of files, so that any version of Jobyard frees them.
"""

_MAX_LINK_HOPS = 8


def relative_to_folder(folder: str, files: Files) -> Files:
    """Return a job's files by their paths from its working folder, with links resolved.

    `folder` and the names in `files` are relative to the project's root. A link is replaced by the
    files that it leads to, and is dropped if none of them is in `files`. Last saved versions
    are left out, or they could be taken for the newest.
    """
    resolved = {}
    for name in files:
        if name.startswith(LAST_SAVED):
            continue
        for path, file in _resolve_links(name, files, _MAX_LINK_HOPS).items():
            resolved[_relative_path(path, folder)] = file
    return dict(sorted(resolved.items()))


def last_saved(files: Files) -> Files:
    """Return the last saved versions among a job's files."""
    return {
        name: file for name, file in files.items() if name.startswith(LAST_SAVED) and file.content
    }


def download(
    store: FileStore, files: Files, path: str, to: str, on_progress: OnProgress | None = None
) -> tuple[Path, list[Path]]:
    """Download the file, folder or glob pattern `path` to `to`.

    Return the path of the downloaded file or folder, and the paths of all the files written.
    """
    path = posixpath.normpath(path if path in files else with_slashes(path))
    try:
        if path in files:
            destination = _destination(path, to)
            targets = [_prepare(files[path], destination, destination.parent)]
        else:
            destination, targets = _prepare_many(files, path, to)
        store.save_many(targets, on_progress=on_progress)
    except OSError as error:
        raise FileUnavailable(f"Cannot write to {to}: {error.strerror or error}.") from None
    return destination, [target.path for target in targets]


def _prepare_many(files: Files, path: str, to: str) -> tuple[Path, list[Target]]:
    """Prepare for the files in the folder `path`, or else those that match it as a pattern."""
    if not files:
        raise NotFound("The job has written no files.")
    in_folder = _files_in_folder(files, path)
    chosen = in_folder or {name: files[name] for name in files if fnmatch.fnmatchcase(name, path)}
    if not chosen:
        raise NotFound(f"The job has no file {path!r}. {suggest(path, files)}")
    # What the job wrote above its working folder must not land above the target.
    chosen = {name.replace("../", "_parent_/"): file for name, file in chosen.items()}
    check_distinct(chosen, "Download each by its name.")

    is_named_folder = bool(in_folder) and path not in (".", "..")
    folder = _destination(path, to) if is_named_folder else Path(to).expanduser()
    return folder, [_prepare(file, below(folder, name), folder) for name, file in chosen.items()]


def _destination(path: str, to: str) -> Path:
    """Return where a file or folder goes. As with `cp`, it goes into `to` if that is a folder."""
    target = Path(to).expanduser()
    if with_slashes(to).endswith("/") or target.is_dir():
        return below(target, posixpath.basename(path))
    return target


def _files_in_folder(files: Files, folder: str) -> Files:
    """Return the files under a folder, by their paths relative to it."""
    found = {}
    for name, file in files.items():
        relative = name if folder == "." else posix_relative_to(name, folder)
        if relative:
            found[relative] = file
    return found


def _relative_path(path: str, folder: str) -> str:
    """Return `path` relative to `folder`, where both start from the project's root."""
    # `relpath` drops any ".." that goes above "/", so both are put under a deep enough dummy root.
    dummy_root = "/_" * (path.count("../") + 1)
    return posixpath.relpath(f"{dummy_root}/{path}", f"{dummy_root}/{folder}")


def _resolve_links(name: str, files: Files, hops_left: int) -> Files:
    """Return the regular files that `name` stands for, by their paths through `name`.

    A regular file stands for itself, and a link for the file or the folder's files that it targets.
    """
    link = files[name].link
    if link is None:
        return {name: files[name]}
    if hops_left == 0:
        return {}
    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
    found = {}
    for other in files:
        if other != name and posix_relative_to(other, target):
            for path, file in _resolve_links(other, files, hops_left - 1).items():
                found[name + path.removeprefix(target)] = file
    return found


def _prepare(file: JobFile, path: Path, folder: Path) -> Target:
    """Make the folder for a file, unless a link on this machine would put it outside `folder`."""
    assert file.content is not None
    if relative_to(os.path.realpath(path.parent), os.path.realpath(folder)) is None:
        raise InvalidInput(f"A link would lead {path} out of {folder}. Download to another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return Target(file.content, path, file.executable)
