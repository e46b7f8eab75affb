"""Decides which of a job's curves a logger's scalars belong to.

docs/how-to/training.md has the rules.
"""

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tasks_pkg.model.metrics import Curve, Series

_EVALUATION = re.compile(r"(val|valid|validation|eval|evaluation|test|testing|dev)", re.IGNORECASE)
_NAMED_FOR_A_RUN = re.compile(r"version_\d+|.*(\d{4}|\d\d[-_:.]\d\d).*|[0-9a-f]{8,}")
"""Such a folder is named for a time or a count, so a resumed job gives it another name."""


class Assignment(NamedTuple):
    """Names the curve that a series goes to."""

    name: str
    series: Series
    is_continued: bool
    """Whether an earlier attempt began the curve."""
    yields_to: str | None = None
    """The name that it would have had, if another folder's series had not taken that."""


class Names:
    """Gives each series of one attempt a name. `curves` are those of the earlier attempts."""

    def __init__(self, curves: Mapping[str, Curve]) -> None:
        inherited = [(name, curve.series) for name, curve in curves.items() if curve.series]
        self._uncontinued = dict(sorted(inherited, key=lambda item: -item[1].order))
        """The earlier attempts' series that none has continued yet, with the newest first."""
        self._taken = set(self._uncontinued)
        self._orders = itertools.count(1 + max((item.order for _, item in inherited), default=0))
        self._kinds: dict[str, str] = {}
        self.event_folders: set[str] = set()
        """The folders that are known to have event files."""

    def assign(self, kind: str, folder: str, tag: str) -> Assignment | None:
        """Name a new series, or return None if another kind of logger already gives its tag."""
        if self._kinds.setdefault(tag, kind) != kind:
            return None
        series = Series(kind, folder, tag, next(self._orders))
        if name := self._continued_by(series):
            del self._uncontinued[name]
            return Assignment(name, series, is_continued=True)
        name = next(name for name in self._candidates(folder, tag) if name not in self._taken)
        self._taken.add(name)
        best = next(self._candidates(folder, tag))
        return Assignment(
            name, series, is_continued=False, yields_to=None if name == best else best
        )

    def _continued_by(self, new: Series) -> str | None:
        """Return the earlier curve of the same folder, or else of a folder like it."""
        earlier = {name: old for name, old in self._uncontinued.items() if old.tag == new.tag}
        same = (name for name, old in earlier.items() if old.folder == new.folder)
        alike = (
            name
            for name, old in earlier.items()
            if old.kind != new.kind
            or _without_run_names(old.folder) == _without_run_names(new.folder)
        )
        return next(itertools.chain(same, alike), None)

    def _candidates(self, folder: str, tag: str) -> Iterator[str]:
        """Yield the names that a series may have, from the best on."""
        last = posixpath.basename(folder)
        if member := self._member_of_group(folder, tag):
            name = f"{tag}/{member}"
        elif _EVALUATION.fullmatch(last) and not tag.lower().startswith(last.lower()):
            name = f"{last}/{tag}"
        else:
            name = tag
        yield name
        if name == tag and last != "." and not _NAMED_FOR_A_RUN.fullmatch(last):
            yield f"{last}/{tag}"
        yield from (f"run{number}/{name}" for number in itertools.count(2))

    def _member_of_group(self, folder: str, tag: str) -> str | None:
        """Return "val" for a series that `add_scalars(tag, {"val": ...})` writes.

        It goes in a folder below the writer's own: TAG_val from PyTorch, TAG/val from tensorboardX.
        """
        for start in (f"/{tag.replace('/', '_')}_", f"/{tag}/"):
            parent, is_found, member = f"./{folder}".rpartition(start)
            if is_found and (parent.removeprefix("./") or ".") in self.event_folders:
                return member
        return None


def _without_run_names(folder: str) -> list[str]:
    return ["" if _NAMED_FOR_A_RUN.fullmatch(part) else part for part in folder.split("/")]
