"""Defines the reasons for which a path is left out of a snapshot."""

from enum import Enum
from typing import NamedTuple

from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE


class Reason(Enum):
    """Says why a path is not shipped. Each value continues a sentence that starts with the path.

    The values are stored in manifests, so a change to one changes the digests of snapshots.
    """

    IN_GITIGNORE = f"is in {GITIGNORE}"
    IN_JOBYARDIGNORE = f"is in {JOBYARDIGNORE}"
    SECRET = "may be a secret"
    LARGE_FILE = "is a large file"
    DATA_FOLDER = "holds a lot of data"
    ENVIRONMENT = "is an environment"
    MISSING = "is a broken link, or has just been removed"
    UNREADABLE = "cannot be read ({detail})"
    OUTSIDE_LINK = "stays a link to {detail}"


class Exclusion(NamedTuple):
    """Records why one path was left out."""

    reason: Reason
    detail: str | None = None
    """The error of an unreadable path, or the target of a link."""

    def describe(self) -> str:
        """Return the phrase that the manifest stores, and that the user sees."""
        template: str = self.reason.value
        return template.format(detail=self.detail)
