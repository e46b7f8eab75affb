"""Defines the reasons for which a path is left out of a snapshot, and words them for the user."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from tasks_pkg.model.places.paths import folders_of
from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE

_MODULE_FILE = re.compile(r"((?:.*/)?\w+)(?:\.py|(?:\.[\w-]+)?\.so)")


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
    REPORT = "is a report that Jobyard wrote"
    MISSING = "is a broken link, or has just been removed"
    UNREADABLE = "cannot be read ({detail})"
    OUTSIDE_LINK = "stays a link to {detail}"


# A manifest stores reasons as phrases, so its readers compare them with these values.
REPORTED_REASONS = (Reason.SECRET.value, Reason.LARGE_FILE.value, Reason.DATA_FOLDER.value)
"""The reasons that the user is told about, because no rule of theirs caused them."""


class Exclusion(NamedTuple):
    """Records why one path was left out."""

    reason: Reason
    detail: str | None = None
    """The error of an unreadable path, or the target of a link."""

    def describe(self) -> str:
        """Return the phrase that the manifest stores, and that the user sees."""
        template: str = self.reason.value
        return template.format(detail=self.detail)


def withheld(left_out: Mapping[str, str]) -> dict[str, str]:
    """Return the part of a manifest's `left_out` that a job may miss, and that inputs can ship."""
    return {
        path: reason
        for path, reason in left_out.items()
        if reason not in (Reason.ENVIRONMENT.value, Reason.MISSING.value)
        and link_target(reason) is None
    }


def link_target(reason: str) -> str | None:
    """Return the target of a path that stays a link, or None if it has any other reason."""
    start = Reason.OUTSIDE_LINK.value.format(detail="")
    return reason.removeprefix(start) if reason.startswith(start) else None


def left_out_as(name: str, left_out: Mapping[str, str]) -> str | None:
    """Return the key of `left_out` that is a path of the project, or the nearest folder of it."""
    folders = [f"{folder}/" for folder in reversed(folders_of(f"{name}/"))]
    return next((path for path in (name, *folders) if path in left_out), None)


def module_files(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each path that Python could import, with its module's name as a path."""
    for path in paths:
        if match := _MODULE_FILE.fullmatch(path):
            yield path, match[1].removesuffix("/__init__")


def say_not_shipped(path: str, reason: str) -> str:
    return f"{path} was not shipped, because it {reason}."


def say_how_to_ship(path: str, cwd: str) -> str:
    """Return the fix for a path that was left out. `cwd` is the job's, within the project."""
    otherwise = "use an absolute path that the node can read"
    if _MODULE_FILE.fullmatch(path):
        otherwise = f"list it after a ! in {JOBYARDIGNORE}"
    return f"Add it with inputs=[{posixpath.relpath(path, cwd)!r}] or --input, or {otherwise}."


def say_looked_for(name: str, path: str, reason: str, cwd: str) -> str:
    """Return the warning for a job that looked for `name`, which was left out as `path`."""
    subject = "it" if name == path else path
    return (
        f"It looked for {name}, which was not shipped, because {subject} {reason}. "
        f"{say_how_to_ship(path, cwd)}"
    )
