"""Uploads the files that a job writes in its workspace, and notes what else it changes there."""

import contextlib
import hashlib
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from more_itertools import chunked

from tasks_pkg.files.downloads import LAST_SAVED
from tasks_pkg.files.store import describe_location
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.places.paths import folders_of, relative_to
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.model.values.units import KB, counted
from tasks_pkg.project.ignores import is_environment
from tasks_pkg.store.outputs.layout import Deleted, Entry, Folder
from workers.saved_files.kept_files import ENTRIES_PER_COMMIT, KeptFiles
from workers.saved_files.unchanged_files import UnchangedFiles
from workers.saved_files.whole_files import Statuses, read_whole
from workers.workspace.project_copy import TreeDiff
from workers.workspace.workspace import Workspace

_SMALL_FILE = 128 * KB
_FEWEST_TOGETHER = 4

_OnError = Callable[[str, OSError | FileUnavailable], None]


class _Found(NamedTuple):
    """Names a regular file, a link or a folder in the workspace."""

    name: str
    path: str
    status: os.stat_result


class FileChoice(NamedTuple):
    """Says which of the files that a job leaves are kept."""

    is_wanted: Callable[[str], bool] = lambda _: True
    keeps_stored_version: Callable[[str], bool] = lambda _: False
    """Whatever the workspace has under such a name, the store's entry stays as it is."""


class _Survey(NamedTuple):
    """Says where to look for a job's changes."""

    scope: str
    """Any entry under this path that is not found again is dropped."""
    trees: Sequence[str]
    """These are looked at with all that is in them."""
    folders: Iterable[str]
    """Only the times and modes of these are looked at."""
    provided: Iterable[str]
    """The worker put these in the workspace, and the job may have deleted them."""
    choice: FileChoice = FileChoice()


class JobFiles:
    """Keeps the store's list of a job's files in step with its workspace.

    A file's name is its path from the project's root, which may start with "../". The job's RPC
    threads and its sync may save files at the same time. The attempt's thread calls `collect`.
    """

    def __init__(
        self,
        workspace: Workspace,
        kept: KeptFiles,
        not_restored: set[str],
        uploads: Uploads,
        note: Callable[[str], None],
    ) -> None:
        """The absence of a file in `not_restored` does not mean that the job has deleted it."""
        self._workspace = workspace
        self._root = workspace.root
        self._not_restored = not_restored
        self._note = note
        self._lock = threading.Lock()
        """Guards the fields below. It is held for the whole of an upload."""
        self._uploads = uploads
        self._kept = kept
        self._unchanged = UnchangedFiles(workspace.folder)

    def kept(self) -> dict[str, JobFile]:
        """Return the files that the store has, by name."""
        with self._lock:
            return self._kept.files()

    def save(self, path: str) -> None:
        """Upload a file or a folder that the job names, to where any node can get it."""
        if (name := self._workspace.name_of(Path(path))) is None:
            raise InvalidInput(f"It is outside the job's folder, {self._root}. Write it there.")
        scope = self._workspace.path(name)
        provided = self._workspace.provided_in(scope) if os.path.isdir(scope) else []
        survey = _Survey(scope, [name], [".", *folders_of(name)], provided)
        if problems := self._sync(survey, is_last_pass=False):
            raise FileUnavailable(problems[0])

    def save_whole(self, statuses: Statuses) -> None:
        """Upload files that the job may yet change, and store either all of them or none."""
        with self._lock, contextlib.ExitStack() as on_failure:
            uploaded: list[Stored] = []
            on_failure.callback(self._kept.discard, uploaded)
            entries = {name: self._whole_entry(name, statuses[name], uploaded) for name in statuses}
            on_failure.pop_all()
            self._kept.commit(entries)

    def drop(self, deleted: set[str]) -> None:
        """Remove files from the store, since the job has deleted them."""
        with self._lock:
            self._kept.commit(dict.fromkeys(deleted - self._not_restored))

    def collect(self, diff: TreeDiff, choice: FileChoice) -> list[str]:
        """Upload all that the job has changed, and drop every entry that is no longer true.

        Return a description of each file that could not be uploaded.
        """
        workspace, written = self._workspace, diff.added | diff.changed
        if not (written or self._kept.entries or workspace.configs):
            return []
        # If the root or a folder above it was replaced, everything has to be looked at.
        if any(relative_to(str(self._root), workspace.path(name)) for name in written):
            written = {os.path.relpath(workspace.top, self._root)}
        outermost = [
            name
            for name in sorted(written)
            if not any(
                folder in written or self._is_ignored(workspace.path(folder))
                for folder in folders_of(name)
            )
        ]
        provided = filter(workspace.provides, diff.changed | workspace.configs.keys())
        survey = _Survey(str(workspace.top), outermost, diff.altered_folders, provided, choice)
        problems = self._sync(survey, is_last_pass=True)
        for problem in problems[:20]:
            self._note(f"Not kept: {problem}")
        if local := self._kept.node_local():
            self._note(
                f"{counted(len(local), 'file')} stayed on the node, such as "
                f"{describe_location(local[0])}, because {local[0].node_local_reason}."
            )
        if self._kept.last_saved:
            self._note(f"The last saved versions can be downloaded from {LAST_SAVED}.")
        return problems

    def _is_ignored(self, folder: str) -> bool:
        """Return whether a folder holds bytecode or an environment, and not the project itself."""
        is_unwanted = folder.endswith("/__pycache__") or is_environment(folder)
        return is_unwanted and not relative_to(str(self._root), folder)

    def _sync(self, survey: _Survey, *, is_last_pass: bool) -> list[str]:
        """Bring the store up to date with a part of the workspace, and return the problems.

        A file that cannot be read keeps its last version, and does not prevent the others from
        being uploaded. In the last pass, after the job has ended, a file may stay on this node.
        """
        with self._lock:
            paths = {name: self._workspace.path(name) for name in self._kept.entries}
            in_scope = {name for name, path in paths.items() if relative_to(path, survey.scope)}
            is_wanted, keeps_stored_version = survey.choice
            gone = {
                name for name in in_scope - self._not_restored if not keeps_stored_version(name)
            }
            deleted = [name for name in survey.provided if _is_missing(self._workspace.path(name))]
            problems = []

            def on_error(path: str, error: OSError | FileUnavailable) -> None:
                gone.difference_update([name for name in gone if relative_to(paths[name], path)])
                reason = getattr(error, "strerror", None) or error
                problems.append(f"{os.path.relpath(path, self._root)}: {reason}")

            if not is_last_pass:
                self._unchanged.begin_pass()

            def changed_among(candidates: Iterable[_Found]) -> Iterator[_Found]:
                for found in candidates:
                    if keeps_stored_version(found.name) or not is_wanted(found.name):
                        continue
                    gone.discard(found.name)
                    if not self._is_known(found, is_last_pass):
                        yield found

            def may_have_changed() -> Iterator[_Found]:
                has_changes = bool(deleted or self._kept.entries)
                walks = (self._walk(self._workspace.path(name), on_error) for name in survey.trees)
                for found in changed_among(itertools.chain.from_iterable(walks)):
                    has_changes = True
                    yield found
                # Bytecode alters its folder too, and is not worth a call to the store.
                if has_changes:
                    yield from changed_among(self._folders_among(survey.folders))

            for page in chunked(may_have_changed(), ENTRIES_PER_COMMIT):
                self._kept.commit(self._upload_page(page, on_error, is_last_pass))
            deletions = {name: Deleted() for name in deleted if name not in self._not_restored}
            self._kept.commit({**dict.fromkeys(gone), **deletions})
            self._kept.drop_needless_versions()
            return problems

    def _is_known(self, found: _Found, is_last_pass: bool) -> bool:
        """Return whether a path is certainly as it was shipped, or as it was uploaded."""
        if found.name not in self._kept.entries:
            return self._workspace.is_untouched(found.name, found.status)
        # After the job has ended, every file is read once more, whatever its stamp says.
        return not is_last_pass and self._unchanged.has(found.name, found.status)

    def _walk(self, path: str, on_error: _OnError) -> Iterator[_Found]:
        """Yield the regular files, the links and the folders at or below a path."""
        try:
            status = os.lstat(path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and self._is_ignored(path):
                return
            children = os.listdir(path) if is_folder else []
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            on_error(path, error)
            return
        if is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            name = relative_to(path, str(self._root)) or os.path.relpath(path, self._root)
            yield _Found(name, path, status)
        for child in sorted(children):
            yield from self._walk(f"{path}/{child}", on_error)

    def _folders_among(self, names: Iterable[str]) -> Iterator[_Found]:
        for name in names:
            path = self._workspace.path(name)
            with contextlib.suppress(OSError):
                if stat.S_ISDIR((status := os.lstat(path)).st_mode) and not self._is_ignored(path):
                    yield _Found(name, path, status)

    def _upload_page(
        self, page: Sequence[_Found], on_error: _OnError, is_last_pass: bool
    ) -> dict[str, Entry]:
        """Return the entries of some paths, after uploading the content that the store lacks."""
        small = self._upload_small(page)
        entries: dict[str, Entry] = {}
        for found in page:
            name, path, status = found
            mode, mtime_ns = stat.S_IMODE(status.st_mode), status.st_mtime_ns
            try:
                if stat.S_ISDIR(status.st_mode):
                    entries[name] = Folder(mode, mtime_ns)
                elif stat.S_ISLNK(status.st_mode):
                    entries[name] = JobFile(link=self._target_of(path), mtime_ns=mtime_ns)
                else:
                    content = small.get(name) or self._upload(found, is_last_pass)
                    executable = bool(mode & stat.S_IXUSR)
                    entries[name] = JobFile(content, executable, mode=mode, mtime_ns=mtime_ns)
                self._unchanged.note(name, status)
            except (OSError, FileUnavailable) as error:
                on_error(path, error)
        return entries

    def _whole_entry(self, name: str, status: os.stat_result, uploaded: list[Stored]) -> JobFile:
        """Upload a file that must stay as `status` saw it, and add its content to `uploaded`."""
        path, mode = self._workspace.path(name), stat.S_IMODE(status.st_mode)
        stored = self._kept.entries.get(name)
        if isinstance(stored, JobFile) and stored.mtime_ns == status.st_mtime_ns:
            return stored
        if stat.S_ISLNK(status.st_mode):
            return JobFile(link=self._target_of(path), mtime_ns=status.st_mtime_ns)
        with read_whole(path, status) as (file, size):
            content = self._uploads.put(
                file,
                size,
                os.path.basename(path),
                replaces=self._kept.content(name),
                allow_local_fallback=False,
            )
            uploaded.append(content)
        return JobFile(content, bool(mode & stat.S_IXUSR), mode=mode, mtime_ns=status.st_mtime_ns)

    def _target_of(self, link: str) -> str:
        """Return a link's target, in a form that also holds in another attempt's workspace."""
        target = os.readlink(link)
        if relative_to(target, str(self._workspace.top)):
            return os.path.relpath(target, os.path.dirname(link))
        return target

    def _upload_small(self, page: Sequence[_Found]) -> dict[str, Stored]:
        """Upload the small files together, and return the content of those that are now stored."""
        small = [
            found
            for found in page
            if stat.S_ISREG(found.status.st_mode) and found.status.st_size <= _SMALL_FILE
        ]
        if len(small) < _FEWEST_TOGETHER:
            return {}
        changed, unchanged = {}, {}
        for name, path, status in small:
            before = self._kept.content(name)
            with contextlib.suppress(OSError), open(path, "rb") as file:
                data = file.read(status.st_size)
                if not before or before.digest != hashlib.sha256(data).hexdigest():
                    changed[name] = data
                elif not before.node_local_reason:
                    unchanged[name] = before
        return unchanged | self._uploads.put_small(changed)

    def _upload(self, found: _Found, is_last_pass: bool) -> Stored:
        """Return a file's stored content, after uploading it unless the store has it already."""
        before, size = self._kept.content(found.name), found.status.st_size
        with open(found.path, "rb") as file:
            if before and before.size == size and (is_last_pass or not before.node_local_reason):
                if hashlib.file_digest(file, "sha256").hexdigest() == before.digest:
                    return before
                file.seek(0)
            return self._uploads.put(
                file,
                size,
                os.path.basename(found.path),
                replaces=before,
                allow_local_fallback=is_last_pass,
                is_final=is_last_pass,
            )


def _is_missing(path: str) -> bool:
    """Return whether a path is certainly gone, and not merely in a folder that cannot be read."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
