"""What the user submitted. A spec never changes."""

from typing import Any

from msgspec import Struct

from tasks_pkg.model.options import Options
from tasks_pkg.model.targets.commands import default_name
from tasks_pkg.model.values.text import one_line


class Function(Struct, frozen=True, omit_defaults=True, tag="function"):
    name: str
    call: str
    """The pickled callable and its arguments, as a payload (see store/payloads.py)."""
    overrides: tuple[str, ...] = ()
    """Pickled dicts of arguments, each laid over what comes before it."""
    parameters: tuple[str, ...] | None = None
    """The names that an override may have; None if any will do."""
    python: str | None = None
    """The Python version that the pickle needs, if it holds bytecode."""
    script: str | None = None
    """The submitter's `__main__`, relative to the project."""
    log_level: int | None = None
    """The level of the submitter's logging, if it has set that up."""
    signature: str | None = None
    """The parameters and defaults that the cache key assumes, for the job to confirm."""


class Command(Struct, frozen=True, omit_defaults=True, tag="command"):
    line: str | tuple[str, ...]
    """A shell line or argv, with its placeholders still in."""
    moved: tuple[str, ...] = ()
    """Those of its words and parameters that are paths into the project, and so mean the copy."""


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a job came from, and so how to lay out its process."""

    root: str
    interpreter: str
    folder: str = "."
    """The submitter's working folder, relative to the root."""
    paths: tuple[str, ...] = ()
    """Import paths: relative to the root if in the snapshot, else absolute."""
    snapshot: str | None = None
    """The blob that holds the manifest. An `in_place` job has none."""
    commit: str | None = None
    inputs: tuple[str, ...] = ()
    """Relative to the root, or absolute if outside it."""
    outside: dict[str, str] = {}
    """For a cached job, the digests of the inputs that are not shipped."""


class Dependency(Struct, frozen=True, omit_defaults=True):
    kind: str
    """One of job, batch and shards."""
    id: str
    passed: bool = False
    """Whether it stands among the arguments, for its result."""
    size: int = 1
    """How many jobs it had. With fewer, some have been deleted."""


class Spec(Struct, frozen=True, omit_defaults=True):
    target: Function | Command
    origin: Origin
    options: Options
    params: dict[str, Any] = {}
    """In JSON's types. For a function they are only a view of the pickled arguments."""
    after: tuple[Dependency, ...] = ()
    parent: str | None = None
    identity: dict[str, str] = {}
    """A cached job's digest of each thing that its key covers, its dependencies' results apart."""
    custom_key: bool = False

    @property
    def title(self) -> str:
        """The function's name, or the script's."""
        target = self.target
        return one_line(
            target.name if isinstance(target, Function) else default_name(target.line), 200
        )

    @property
    def code_version(self) -> str:
        """What tells apart the entries of one key. A `version` makes all code alike."""
        return "" if self.options.version else self.origin.snapshot or ""


class Entry(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A file or a symbolic link in a snapshot."""

    digest: str
    size: int
    executable: bool = False
    link: str | None = None


class Manifest(Struct, frozen=True, omit_defaults=True):
    """A snapshot's table of contents."""

    entries: dict[str, Entry]
    left_out: dict[str, str] = {}
    """Paths that were not shipped, each with its reason. A folder's ends with a slash."""
    folders: tuple[str, ...] = ()
    """Those that are made although they hold nothing: jobs expect their output folders."""
