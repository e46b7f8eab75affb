"""Makes a fresh workspace look as the job's earlier attempts left it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tasks_pkg.files.store import FileStore, Target
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.places.paths import folders_of
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.values.units import counted
from tasks_pkg.store.outputs.layout import Deleted, Entry, Folder, content_of
from workers.saved_files.file_times import Attributes, apply_in_order, filesystem_now
from workers.saved_files.kept_files import KeptFiles
from workers.workspace.removal import remove
from workers.workspace.workspace import Workspace


class Restorer:
    """Puts a job's entries in its workspace, until `is_stopped()` is true.

    In a job that runs in place, it touches no path that is there already.
    """

    def __init__(
        self,
        workspace: Workspace,
        store: FileStore,
        note: Callable[[str], None],
        is_stopped: Callable[[], bool],
    ) -> None:
        self._workspace = workspace
        self._store = store
        self._note = note
        self._is_stopped = is_stopped

    def restore(self, kept: KeptFiles) -> set[str]:
        """Restore the workspace, and return the names of the files that are on another node."""
        laid_out_ns = filesystem_now(self._workspace.folder)
        entries = self._wanted(kept.entries)
        unavailable = self._place(entries)
        if kept.should_roll_back(unavailable):
            unavailable = {
                name: error for name, error in unavailable.items() if name not in kept.last_saved
            }
            entries |= self._roll_back(kept)
        for name, error in unavailable.items():
            self._note(f"This attempt starts without {name}. {error}")
            del entries[name]
        self._workspace.cwd.mkdir(parents=True, exist_ok=True)
        attributes = (
            Attributes(entry.mtime_ns, self._workspace.path(name), entry.mode)
            for name, entry in entries.items()
            if not isinstance(entry, Deleted) and entry.mtime_ns is not None
        )
        apply_in_order(attributes, laid_out_ns)
        return set(unavailable)

    def _wanted(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        """Return the entries to restore. One below a file or a link is left from an older state."""
        is_in_place = self._workspace.copy is None
        return {
            name: entry
            for name, entry in entries.items()
            if not any(isinstance(entries.get(folder), JobFile) for folder in folders_of(name))
            and not (is_in_place and os.path.lexists(self._workspace.path(name)))
        }

    def _roll_back(self, kept: KeptFiles) -> dict[str, Entry]:
        versions = self._wanted(kept.last_saved)
        self._place(versions)
        if not self._is_stopped():
            self._note(
                "The newest files are on another node, so this attempt starts with the last saved "
                f"version of {counted(len(versions), 'file')}, such as {min(versions)}."
            )
            kept.roll_back()
        return versions

    def _place(self, entries: Mapping[str, Entry]) -> dict[str, FileUnavailable]:
        """Create or remove these paths. Return the error of each file that is on another node."""
        names: dict[Path, str] = {}
        targets = []
        # Files come last, so that their paths are checked with all the links in place.
        for name in sorted(entries, key=lambda name: (bool(content_of(entries[name])), name)):
            entry, path = entries[name], self._checked_path(name)
            if isinstance(entry, Folder) and _is_folder(path):
                continue
            if os.path.lexists(path):
                remove(path)
            if isinstance(entry, Deleted):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(entry, Folder):
                path.mkdir()
            elif entry.link:
                path.symlink_to(entry.link)
            elif entry.content:
                names[path] = name
                targets.append(Target(entry.content, path, entry.executable))

        unavailable = {}

        def on_unavailable(target: Target, error: FileUnavailable) -> None:
            # A file store may come back, but a file on another node never will be here.
            if not target.stored.node_local_reason:
                raise error
            unavailable[names[target.path]] = error

        self._store.save_many(targets, on_unavailable=on_unavailable, is_stopped=self._is_stopped)
        return unavailable

    def _checked_path(self, name: str) -> Path:
        path = Path(self._workspace.path(name))
        if self._workspace.name_of(path) is None:
            raise InvalidInput(f"The kept file {name!r} would land outside the workspace.")
        return path


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
