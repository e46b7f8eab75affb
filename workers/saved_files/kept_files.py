"""Updates the store's list of a job's files, and deletes the content that has been replaced."""

import re
from collections.abc import Collection, Iterable, Mapping

from more_itertools import chunked

from tasks_pkg.files.downloads import LAST_SAVED
from tasks_pkg.files.store import FileStore
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.outputs.layout import Entry, SavedWorkspace, content_of, mtime_of
from workers.workspace.workspace import Workspace

ENTRIES_PER_COMMIT = 200

Changes = Mapping[str, Entry | None]
"""New entries by name. None removes one."""


class KeptFiles:
    """Mirrors the entries that the store has for a job, and makes every change to them.

    Once an upload has had to stay on this node, other nodes cannot have the newest state. From then
    on, each file that is replaced or removed is kept as its *last saved* version.
    """

    def __init__(
        self,
        saved: SavedWorkspace,
        workspace: Workspace,
        writer: AttemptWriter,
        uploads: Uploads,
        store: FileStore,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.last_saved: dict[str, JobFile] = {}
        for name, entry in saved.entries.items():
            if name.startswith(LAST_SAVED) and isinstance(entry, JobFile):
                self.last_saved[_original_name(name)] = entry
            else:
                self.entries[name] = entry
        self._workspace = workspace
        self._writer = writer
        self._uploads = uploads
        self._store = store
        self._has_fallen_back = False

    def files(self) -> dict[str, JobFile]:
        return {name: entry for name, entry in self.entries.items() if isinstance(entry, JobFile)}

    def content(self, name: str) -> Stored | None:
        return content_of(self.entries.get(name))

    def node_local(self) -> list[Stored]:
        """Return the content that only the node which wrote it can read."""
        contents = filter(None, map(content_of, self.entries.values()))
        return [content for content in contents if content.node_local_reason]

    def commit(self, changes: Changes) -> None:
        """Write those of the entries that differ from the store's."""
        changed = [name for name, entry in changes.items() if entry != self.entries.get(name)]
        self._has_fallen_back |= any(
            _is_node_local(changes[name]) and content_of(changes[name]) != self.content(name)
            for name in changed
        )
        for names in chunked(changed, ENTRIES_PER_COMMIT):
            page = {name: changes[name] for name in names}
            self._write(page, self._changes_to_last_saved(page))

    def discard(self, contents: Collection[Stored]) -> None:
        """Delete content that no entry refers to."""
        self._store.delete_many(list(contents))
        for content in contents:
            self._uploads.forget(content)

    def retime(self, fitted: SavedWorkspace) -> None:
        """Write the entries whose times were moved, in an order that is safe to interrupt."""
        moved = [name for name, entry in self.entries.items() if fitted.entries[name] != entry]
        moved.sort(key=lambda name: mtime_of(self.entries[name]) or 0)
        self.commit({name: fitted.entries[name] for name in moved})
        # These reach the store if they are rolled back to.
        for name in self.last_saved:
            if isinstance(file := fitted.entries[_listed_name(name)], JobFile):
                self.last_saved[name] = file

    def should_roll_back(self, unavailable: Collection[str]) -> bool:
        """Return whether files that this node cannot get may have taken the place of saved ones."""
        return bool(unavailable) and any(
            name in unavailable or not isinstance(self.entries.get(name), JobFile)
            for name in self.last_saved
        )

    def roll_back(self) -> None:
        """Make the last saved versions the job's files again."""
        for names in chunked(list(self.last_saved), ENTRIES_PER_COMMIT):
            self._write({name: self.last_saved[name] for name in names}, dict.fromkeys(names))

    def drop_needless_versions(self) -> None:
        """Delete the last saved versions, if any node can get all of the newest."""
        if self.last_saved and not self.node_local():
            for names in chunked(list(self.last_saved), ENTRIES_PER_COMMIT):
                self._write({}, dict.fromkeys(names))

    def _changes_to_last_saved(self, changes: Changes) -> dict[str, JobFile | None]:
        """Return the versions that these changes add to `last_saved`, or make out of date."""
        versions: dict[str, JobFile | None] = {}
        for name, new in changes.items():
            old = self.entries.get(name)
            if _is_same_but_for_attributes(old, new):
                continue
            if not self._has_fallen_back:
                if name in self.last_saved:
                    versions[name] = None
            elif isinstance(old, JobFile) and not (name in self.last_saved or _is_node_local(old)):
                versions[name] = old
        return versions

    def _write(self, changes: Changes, versions: Mapping[str, JobFile | None]) -> None:
        """Change entries and last saved versions in one step."""
        listed = {**changes, **{_listed_name(name): file for name, file in versions.items()}}
        before = _contents([*map(self.entries.get, changes), *map(self.last_saved.get, versions)])
        dates, folder = self._workspace.dates, self._workspace.folder
        self._writer.write_files(listed, reused=before, dates=dates, folder=folder)
        for name, entry in changes.items():
            self.entries.pop(name, None)
            if entry:
                self.entries[name] = entry
        for name, file in versions.items():
            self.last_saved.pop(name, None)
            if file:
                self.last_saved[name] = file
        # Old content goes at once, or a job that saves every few seconds would fill the store.
        self.discard(before - _contents(listed.values()))


def _contents(entries: Iterable[Entry | None]) -> set[Stored]:
    return set(filter(None, map(content_of, entries)))


def _is_same_but_for_attributes(old: Entry | None, new: Entry | None) -> bool:
    if isinstance(old, JobFile) and isinstance(new, JobFile):
        return (old.content, old.link) == (new.content, new.link)
    return False


def _is_node_local(entry: Entry | None) -> bool:
    content = content_of(entry)
    return bool(content and content.node_local_reason)


def _listed_name(name: str) -> str:
    """Return the name under which a file's last saved version is listed."""
    return LAST_SAVED + re.sub(r"(?<![^/])\.\./", "_parent_/", name)


def _original_name(listed: str) -> str:
    return re.sub(r"(?<![^/])_parent_/", "../", listed.removeprefix(LAST_SAVED))
