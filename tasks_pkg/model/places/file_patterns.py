"""Matches a job's files against patterns that are written as in .gitignore."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from tasks_pkg.model.places.paths import folders_of


class FilePatterns:
    """Matches paths that are relative to the job's working folder."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec.from_lines(patterns)

    def matches(self, path: str) -> bool:
        """Return whether a file matches, or is in a folder that does."""
        return self._spec.match_file(path)

    def outermost_match(self, path: str) -> str | None:
        """Return the highest folder of a file that matches, or else the file if it does."""
        if not self.matches(path):
            return None
        return next((folder for folder in folders_of(path) if self.matches(f"{folder}/")), path)
