"""Hashes a job's inputs and the code outside its snapshot, for its cache key."""

import os
from pathlib import Path

from tasks_pkg.cache.outside import CODE_ONLY, digest_files, list_files
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import is_absolute, relative_to
from tasks_pkg.service.submit.code_bundle import CodeBundle


class InputDigests:
    """Hashes what the jobs of one submission may read, and each outside path only once."""

    def __init__(self, code: CodeBundle, home: Path) -> None:
        self._code = code
        self._home = home
        self._outside_digests: dict[str, str] = {}

    def input_contents(self, path: str, outside: dict[str, str]) -> object:
        """Return the digests of an input, and add those of its unshipped parts to `outside`."""
        if is_absolute(path):
            if path not in self._outside_digests:
                try:
                    files = list_files(path, self._code.origin.root)
                    self._outside_digests[path] = digest_files(path, files, self._home)
                except OSError as error:
                    raise InvalidInput(
                        f"Cannot read {error.filename} to hash it: {error.strerror}. "
                        "Submit from a machine that has it, or turn the cache off."
                    ) from None
            outside[path] = self._outside_digests[path]
            return outside[path]
        return self._shipped_contents(path, outside, frozenset())

    def code_outside(self, outside: dict[str, str]) -> list[object]:
        """Return the digests of the importable source that is neither shipped nor installed."""
        paths = [path + CODE_ONLY for path in self._code.origin.paths if is_absolute(path)]
        return [self.input_contents(path, outside) for path in paths]

    def editable_modules(self, outside: dict[str, str]) -> list[object]:
        """Return the place or else the digest of each module that no import path leads to."""
        facts: list[object] = []
        for name, location in self._code.origin.modules.items():
            folder, last_part = os.path.split(location)
            if last_part == name and (folder or ".") in self._code.origin.paths:
                continue
            if is_absolute(location):
                source = location if os.path.isdir(location) else f"{location}.py"
                facts.append([name, self.input_contents(source + CODE_ONLY, outside)])
            else:
                facts.append([name, location])
        return facts

    def _shipped_contents(self, path: str, outside: dict[str, str], via: frozenset[str]) -> object:
        """Return the digests of the files under a path. `via` has the links followed so far."""
        assert self._code.snapshot is not None
        contents: dict[str, object] = {}
        for name, entry in self._code.snapshot.entries.items():
            # A link above the input leads to it, too.
            below = relative_to(path, name) if entry.link else None
            if name in via or not (below or path == "." or relative_to(name, path)):
                continue
            contents[name] = entry.digest
            if entry.link:
                target = os.path.normpath(
                    os.path.join(os.path.dirname(name), entry.link, below or ".")
                )
                contents[name] = (
                    self.input_contents(target, outside)
                    if is_absolute(target)
                    else self._shipped_contents(target, outside, via | {name})
                )
        return contents
