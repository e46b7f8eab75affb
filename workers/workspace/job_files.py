"""A job's files: those in its workspace that it has written."""

import hashlib
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks_pkg.files.store import FileStore, whereabouts
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.values.paths import folders_of, relative_to
from tasks_pkg.model.values.units import counted
from tasks_pkg.project.ignores import is_environment
from tasks_pkg.store.attempts.writer import AttemptWriter
from workers.workspace.workspace import Workspace

_FILES_PER_COMMIT = 200


class JobFiles:
    """Files go by their paths from the project's root, which may start with "../"."""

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
        self._uploads = uploads
        self._store = store
        self._note = note
        self.kept: dict[str, JobFile] = {}
        self.unread: list[str] = []
        """What could not be uploaded, and why."""
        self._unavailable: set[str] = set()
        self._lock = threading.Lock()

    def restore(
        self, kept: dict[str, JobFile], *, overwrite: bool, is_stopped: Callable[[], bool]
    ) -> None:
        """Bring back the files of the attempts before."""
        self.kept = dict(kept)
        for name, file in kept.items():
            path = Path(self._path(name))
            if is_stopped() or (os.path.lexists(path) and not overwrite):
                continue
            if self._name_of(path) is None:
                raise InvalidInput(f"The kept file {name!r} would land outside the workspace.")
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.link:
                path.unlink(missing_ok=True)
                path.symlink_to(file.link)
            elif file.content:
                try:
                    self._store.save(file.content, path, executable=file.executable)
                except FileUnavailable as error:
                    # A store may come back, but no other node will ever have this.
                    if not file.content.node_local_reason:
                        raise
                    self._unavailable.add(name)
                    self._note(f"This attempt starts without {name}. {error}")

    def save(self, path: str) -> None:
        """Upload a file or a folder that the job names, to where any node can get it."""
        if (name := self._name_of(Path(path))) is None:
            raise InvalidInput(f"It is outside the job's folder, {self._root}. Write it there.")
        if problems := self._sync([name], self._path(name), allow_local_fallback=False):
            raise FileUnavailable(problems[0])

    def collect(self, written: set[str]) -> None:
        """Upload these files and folders. What was kept and is not among them has gone."""
        if not (written or self.kept):
            return
        # With the root itself among them, or a folder above it, there is all to look at.
        if any(relative_to(str(self._root), self._path(name)) for name in written):
            written = {os.path.relpath(self._workspace.top, self._root)}
        outermost = [
            name
            for name in sorted(written)
            if not any(
                each in written or self._is_ignored(self._path(each)) for each in folders_of(name)
            )
        ]
        self.unread = self._sync(outermost, str(self._workspace.top), allow_local_fallback=True)
        for problem in self.unread[:20]:
            self._note(f"Not kept: {problem}")
        contents = [file.content for file in self.kept.values()]
        if local := [each for each in contents if each and each.node_local_reason]:
            self._note(
                f"{counted(len(local), 'file')} stayed on the node, such as "
                f"{whereabouts(local[0])}, because {local[0].node_local_reason}."
            )

    def _path(self, name: str) -> str:
        return os.path.normpath(f"{self._root}/{name}")

    def _is_ignored(self, folder: str) -> bool:
        is_unwanted = folder.endswith("/__pycache__") or is_environment(folder)
        return is_unwanted and not relative_to(str(self._root), folder)

    def _name_of(self, path: Path) -> str | None:
        real = os.path.join(os.path.realpath(path.parent), path.name)
        inside = relative_to(real, os.path.realpath(self._workspace.top))
        return inside and os.path.relpath(real, self._root)

    def _sync(self, names: list[str], top: str, *, allow_local_fallback: bool) -> list[str]:
        """One file that cannot be read costs no other, nor its own last version."""
        with self._lock:
            paths = {name: self._path(name) for name in self.kept}
            gone = {
                name for name, path in paths.items() if relative_to(path, top)
            } - self._unavailable
            changes: dict[str, JobFile | None] = {}
            problems = []

            def failed(path: str, error: OSError | FileUnavailable) -> None:
                gone.difference_update([name for name in gone if relative_to(paths[name], path)])
                reason = getattr(error, "strerror", None) or error
                problems.append(f"{os.path.relpath(path, self._root)}: {reason}")

            walks = (self._walk(self._path(name), failed) for name in names)
            for path, status in itertools.chain.from_iterable(walks):
                name = relative_to(path, str(self._root)) or os.path.relpath(path, self._root)
                gone.discard(name)
                try:
                    if name in self.kept or not self._workspace.is_untouched(name, status):
                        changes |= self._upload(name, path, status, allow_local_fallback)
                except (OSError, FileUnavailable) as error:
                    failed(path, error)
                if len(changes) >= _FILES_PER_COMMIT:
                    self._commit(changes)
            self._commit(changes | dict.fromkeys(gone))
            return problems

    def _walk(
        self, path: str, failed: Callable[[str, OSError], None]
    ) -> Iterator[tuple[str, os.stat_result]]:
        try:
            status = os.lstat(path)
            inside = os.listdir(path) if stat.S_ISDIR(status.st_mode) else None
        except FileNotFoundError:
            return
        except OSError as error:
            failed(path, error)
            return
        if inside is None:
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status
        elif not self._is_ignored(path):
            for each in sorted(inside):
                yield from self._walk(f"{path}/{each}", failed)

    def _upload(
        self, name: str, path: str, status: os.stat_result, allow_local_fallback: bool
    ) -> dict[str, JobFile]:
        """Nothing, if the store has this content already."""
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(path)
            if relative_to(target, str(self._workspace.top)):
                target = os.path.relpath(target, os.path.dirname(path))
            return {name: JobFile(link=target)}
        before = self.kept[name].content if name in self.kept else None
        with open(path, "rb") as file:
            if (
                before
                and before.size == status.st_size
                and (allow_local_fallback or not before.node_local_reason)
            ):
                if hashlib.file_digest(file, "sha256").hexdigest() == before.digest:
                    return {}
                file.seek(0)
            content = self._uploads.put(
                file,
                status.st_size,
                os.path.basename(path),
                replaces=before,
                allow_local_fallback=allow_local_fallback,
                is_final=allow_local_fallback,
            )
        return {name: JobFile(content, bool(status.st_mode & stat.S_IXUSR))}

    def _commit(self, changes: dict[str, JobFile | None]) -> None:
        if not changes:
            return
        self._writer.write_files(changes)
        replaced = [self.kept.pop(name, None) for name in changes]
        self.kept.update({name: file for name, file in changes.items() if file})
        changes.clear()
        # At once, or a job that saves a checkpoint every few seconds would fill the store.
        for file in replaced:
            if file and file.content:
                self._store.delete(file.content)
                self._uploads.forget(file.content)
