"""Uploads the files that a job writes in its workspace, and restores them when it resumes."""

import contextlib
import hashlib
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from more_itertools import chunked

from tasks_pkg.files.store import FileStore, Target, describe_location
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.values.paths import folders_of, relative_to
from tasks_pkg.model.values.units import KB, counted
from tasks_pkg.project.ignores import is_environment
from tasks_pkg.store.attempts.writer import AttemptWriter
from workers.workspace.unchanged_files import UnchangedFiles
from workers.workspace.workspace import Workspace

_FILES_PER_COMMIT = 200
_SMALL_FILE = 128 * KB
_FEWEST_TOGETHER = 4


class _Found(NamedTuple):
    """Names a regular file or a link in the workspace."""

    name: str
    path: str
    status: os.stat_result


class JobFiles:
    """Keeps the store's list of a job's files in step with its workspace.

    A file's name is its path from the project's root, which may start with "../". The job's RPC
    threads may call `save` at the same time. The attempt's thread calls the rest, between runs.
    """

    def __init__(
        self,
        workspace: Workspace,
        writer: AttemptWriter,
        uploads: Uploads,
        store: FileStore,
        note: Callable[[str], None],
    ) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._writer = writer
        self._store = store
        self._note = note
        self._lock = threading.Lock()
        """Guards the fields below. It is held for the whole of an upload."""
        self._uploads = uploads
        self._kept: dict[str, JobFile] = {}
        self._unchanged = UnchangedFiles(workspace.folder)
        self._not_restored: set[str] = set()
        """Their absence from the workspace does not mean that the job deleted them."""

    def kept(self) -> dict[str, JobFile]:
        """Return the files that the store has, by name."""
        with self._lock:
            return dict(self._kept)

    def restore(
        self, kept: Mapping[str, JobFile], *, overwrite: bool, is_stopped: Callable[[], bool]
    ) -> None:
        """Bring back the files of the earlier attempts, until `is_stopped()` is true."""
        with self._lock:
            self._kept = dict(kept)
            wanted = {
                self._path(name): name
                for name in kept
                if overwrite or not os.path.lexists(self._path(name))
            }

            def on_unavailable(target: Target, error: FileUnavailable) -> None:
                # A file store may come back, but a file on another node never will be here.
                if not target.stored.node_local_reason:
                    raise error
                name = wanted[str(target.path)]
                self._not_restored.add(name)
                self._note(f"This attempt starts without {name}. {error}")

            # Links come first, so that every file's path is checked with all of them in place.
            for name in wanted.values():
                if link := kept[name].link:
                    path = self._make_room_for(name)
                    path.unlink(missing_ok=True)
                    path.symlink_to(link)
            targets = [
                Target(content, self._make_room_for(name), kept[name].executable)
                for name in wanted.values()
                if (content := kept[name].content)
            ]
            self._store.save_many(targets, on_unavailable=on_unavailable, is_stopped=is_stopped)

    def save(self, path: str) -> None:
        """Upload a file or a folder that the job names, to where any node can get it."""
        if (name := self._name_of(Path(path))) is None:
            raise InvalidInput(f"It is outside the job's folder, {self._root}. Write it there.")
        if problems := self._sync([name], self._path(name), allow_local_fallback=False):
            raise FileUnavailable(problems[0])

    def collect(self, written: set[str]) -> list[str]:
        """Upload these files and folders, and drop every kept file that is not among them.

        Return a description of each file that could not be uploaded.
        """
        if not (written or self.kept()):
            return []
        # If the root or a folder above it was replaced, everything has to be looked at.
        if any(relative_to(str(self._root), self._path(name)) for name in written):
            written = {os.path.relpath(self._workspace.top, self._root)}
        outermost = [
            name
            for name in sorted(written)
            if not any(
                folder in written or self._is_ignored(self._path(folder))
                for folder in folders_of(name)
            )
        ]
        problems = self._sync(outermost, str(self._workspace.top), allow_local_fallback=True)
        for problem in problems[:20]:
            self._note(f"Not kept: {problem}")
        contents = [file.content for file in self.kept().values() if file.content]
        if local := [content for content in contents if content.node_local_reason]:
            self._note(
                f"{counted(len(local), 'file')} stayed on the node, such as "
                f"{describe_location(local[0])}, because {local[0].node_local_reason}."
            )
        return problems

    def _make_room_for(self, name: str) -> Path:
        """Make the folder of a kept file, and return the file's path."""
        path = Path(self._path(name))
        if self._name_of(path) is None:
            raise InvalidInput(f"The kept file {name!r} would land outside the workspace.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _path(self, name: str) -> str:
        return os.path.normpath(f"{self._root}/{name}")

    def _is_ignored(self, folder: str) -> bool:
        """Return whether a folder holds bytecode or an environment, and not the project itself."""
        is_unwanted = folder.endswith("/__pycache__") or is_environment(folder)
        return is_unwanted and not relative_to(str(self._root), folder)

    def _name_of(self, path: Path) -> str | None:
        """Return the name of the file at a path, or None if that is outside the workspace."""
        real = os.path.join(os.path.realpath(path.parent), path.name)
        if not relative_to(real, os.path.realpath(self._workspace.top)):
            return None
        return os.path.relpath(real, self._root)

    def _sync(self, names: list[str], scope: str, *, allow_local_fallback: bool) -> list[str]:
        """Upload these files and folders, and drop any other kept file under the path `scope`.

        Return the problems. A file that cannot be read keeps its last version, and does not
        prevent the others from being uploaded.
        """
        with self._lock:
            paths = {name: self._path(name) for name in self._kept}
            in_scope = {name for name, path in paths.items() if relative_to(path, scope)}
            gone = in_scope - self._not_restored
            problems = []

            def on_error(path: str, error: OSError | FileUnavailable) -> None:
                gone.difference_update([name for name in gone if relative_to(paths[name], path)])
                reason = getattr(error, "strerror", None) or error
                problems.append(f"{os.path.relpath(path, self._root)}: {reason}")

            # After the job has ended, every file is read once more, whatever its stamp says.
            is_last_pass = allow_local_fallback
            if not is_last_pass:
                self._unchanged.begin_pass()

            def may_have_changed() -> Iterator[_Found]:
                walks = (self._walk(self._path(name), on_error) for name in names)
                for path, status in itertools.chain.from_iterable(walks):
                    name = relative_to(path, str(self._root)) or os.path.relpath(path, self._root)
                    gone.discard(name)
                    if name not in self._kept:
                        is_known = self._workspace.is_untouched(name, status)
                    else:
                        is_known = not is_last_pass and self._unchanged.has(name, status)
                    if not is_known:
                        yield _Found(name, path, status)

            for page in chunked(may_have_changed(), _FILES_PER_COMMIT):
                self._commit(self._upload_page(page, on_error, allow_local_fallback))
            for names_gone in chunked(gone, _FILES_PER_COMMIT):
                self._commit(dict.fromkeys(names_gone))
            return problems

    def _upload_page(
        self,
        page: Sequence[_Found],
        on_error: Callable[[str, OSError | FileUnavailable], None],
        allow_local_fallback: bool,
    ) -> dict[str, JobFile]:
        """Upload those of some files that have changed, and return their new entries."""
        changes, is_settled = self._upload_small(page)
        for name, path, status in page:
            try:
                if name not in is_settled and (
                    file := self._upload(name, path, status, allow_local_fallback)
                ):
                    changes[name] = file
                self._unchanged.note(name, status)
            except (OSError, FileUnavailable) as error:
                on_error(path, error)
        return changes

    def _upload_small(self, page: Sequence[_Found]) -> tuple[dict[str, JobFile], set[str]]:
        """Upload the small files together. Return their entries, and all that need nothing more."""
        small = [
            found
            for found in page
            if stat.S_ISREG(found.status.st_mode) and found.status.st_size <= _SMALL_FILE
        ]
        if len(small) < _FEWEST_TOGETHER:
            return {}, set()
        contents, unchanged = {}, set()
        for name, path, status in small:
            before = self._kept[name].content if name in self._kept else None
            with contextlib.suppress(OSError), open(path, "rb") as file:
                data = file.read(status.st_size)
                if not before or before.digest != hashlib.sha256(data).hexdigest():
                    contents[name] = data
                elif not before.node_local_reason:
                    unchanged.add(name)
        stored = self._uploads.put_small(contents)
        entries = {
            name: JobFile(stored[name], bool(status.st_mode & stat.S_IXUSR))
            for name, _, status in small
            if name in stored
        }
        return entries, unchanged | entries.keys()

    def _walk(
        self, path: str, on_error: Callable[[str, OSError], None]
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the regular files and the links at or below a path."""
        try:
            status = os.lstat(path)
            children = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
        except FileNotFoundError:
            return
        except OSError as error:
            on_error(path, error)
            return
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield path, status
        elif children and not self._is_ignored(path):
            for child in sorted(children):
                yield from self._walk(f"{path}/{child}", on_error)

    def _upload(
        self, name: str, path: str, status: os.stat_result, allow_local_fallback: bool
    ) -> JobFile | None:
        """Upload a file and return its new entry, or None if the store has this content already."""
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(path)
            if relative_to(target, str(self._workspace.top)):
                target = os.path.relpath(target, os.path.dirname(path))
            return JobFile(link=target)
        before = self._kept[name].content if name in self._kept else None
        with open(path, "rb") as file:
            if (
                before
                and before.size == status.st_size
                and (allow_local_fallback or not before.node_local_reason)
            ):
                if hashlib.file_digest(file, "sha256").hexdigest() == before.digest:
                    return None
                file.seek(0)
            content = self._uploads.put(
                file,
                status.st_size,
                os.path.basename(path),
                replaces=before,
                allow_local_fallback=allow_local_fallback,
                is_final=allow_local_fallback,
            )
        return JobFile(content, bool(status.st_mode & stat.S_IXUSR))

    def _commit(self, changes: Mapping[str, JobFile | None]) -> None:
        """Write new entries to the store's list. None removes a file."""
        if not changes:
            return
        self._writer.write_files(changes)
        replaced = [self._kept.pop(name, None) for name in changes]
        self._kept.update({name: file for name, file in changes.items() if file})
        # Old versions go at once, or a job that saves every few seconds would fill the store.
        old_versions = [file.content for file in replaced if file and file.content]
        self._store.delete_many(old_versions)
        for content in old_versions:
            self._uploads.forget(content)
