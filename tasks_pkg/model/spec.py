"""Describes what a job runs, as the user submitted it. A spec never changes."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, structs

from tasks_pkg.model.environment import EnvironmentRequest
from tasks_pkg.model.options import Options
from tasks_pkg.model.targets.commands import default_name, show_line
from tasks_pkg.model.values.text import one_line


class Function(Struct, frozen=True, omit_defaults=True, tag="function"):
    """The target of a job that calls a Python function."""

    name: str
    call: str
    """The pickled callable and its arguments, as a payload (see store/blobs/payloads.py)."""
    overrides: tuple[str, ...] = ()
    """Pickled dicts of arguments. Each overrides the call's arguments and the earlier dicts."""
    parameters: tuple[str, ...] | None = None
    """The names that an override may set, or None if the function accepts any name."""
    python: str | None = None
    """The Python version that the pickle needs, if it holds bytecode."""
    script: str | None = None
    """The path of the submitter's `__main__`, relative to the project."""
    log_level: int | None = None
    """The level of the submitter's logging, if it has set that up."""
    signature: str | None = None
    """The parameters and defaults that the cache key assumes. The job confirms them."""


class Command(Struct, frozen=True, omit_defaults=True, tag="command"):
    """The target of a job that runs a command."""

    line: str | tuple[str, ...]
    """A shell line or an argv, whose placeholders are not filled in yet."""
    moved: tuple[str, ...] = ()
    """The words and parameters that are paths into the project. They refer to the job's copy."""


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a job was submitted from, which decides how its process is set up.

    In a spec, its paths have Linux's form, whatever the submitter's system (see `places/paths.py`).
    """

    root: str
    """The project's folder on the submitter's machine."""
    interpreter: str
    folder: str = "."
    """The submitter's working folder, relative to the root."""
    paths: tuple[str, ...] = ()
    """The import paths. Those in the snapshot are relative to the root, and others are absolute."""
    snapshot: str | None = None
    """The blob that holds the manifest. An `in_place` job has none."""
    commit: str | None = None
    uncommitted: tuple[str, ...] | None = None
    """The first paths that differed from the commit. It is None if that was not found out."""
    inputs: tuple[str, ...] = ()
    """The paths of the inputs. They are relative to the root, or absolute if outside it."""
    outside: dict[str, str] = {}
    """For a cached job, the digests of the inputs that are not shipped."""
    modules: dict[str, str] = {}
    """The modules that editable installs provide by name, each with a path like those of `paths`.

    It is that of a package's folder, or that of a module's file without the suffix.
    """
    editables: tuple[str, ...] = ()
    """The folders of the projects that are installed as editable, in the form of `paths`."""
    copied_links: dict[str, str] = {}
    """The real path behind each link to a folder that was shipped as a copy, by the link's name."""
    aliases: tuple[str, ...] = ()
    """The other paths that led the submitter to the root, through links."""

    def with_paths(self, convert: Callable[[str], str]) -> "Origin":
        """Return a copy in which each path has been converted, as by `to_posix`."""
        return structs.replace(
            self,
            root=convert(self.root),
            interpreter=convert(self.interpreter),
            folder=convert(self.folder),
            paths=tuple(map(convert, self.paths)),
            inputs=tuple(map(convert, self.inputs)),
            outside={convert(path): digest for path, digest in self.outside.items()},
            modules={name: convert(path) for name, path in self.modules.items()},
            editables=tuple(map(convert, self.editables)),
            copied_links={name: convert(path) for name, path in self.copied_links.items()},
        )


class Dependency(Struct, frozen=True, omit_defaults=True):
    """A job, batch or shard set that a job waits for."""

    kind: str
    """One of "job", "batch" and "shards"."""
    id: str
    passed: bool = False
    """Whether it is among the job's arguments, so that the job receives its result."""
    size: int = 1
    """How many jobs it had at submission. If it has fewer now, some have been deleted."""


class Spec(Struct, frozen=True, omit_defaults=True):
    """Everything that a worker needs to know to run a job."""

    target: Function | Command
    origin: Origin
    options: Options
    params: dict[str, Any] = {}
    """The parameters as JSON values. For a function, they only show the pickled arguments."""
    after: tuple[Dependency, ...] = ()
    parent: str | None = None
    """The job that this one is a clone of."""
    identity: dict[str, str] = {}
    """For a cached job, a digest of each part of its cache key except its dependencies' results."""
    custom_key: bool = False
    """Whether the cache key comes from the option `cache_key`, or from a clone's pickles."""
    secrets: dict[str, str] = {}
    """The values of the variables that the option `secrets` names. No view may show them."""
    environment: EnvironmentRequest | None = None
    """A job has none if it has an image, or was submitted by Jobyard 0.1."""
    image_digest: str | None = None
    """For a cached job, its image's digest, if the submitter could tell that."""
    stored_flag_style: str | None = None
    """Only a stored spec has it. Jobyard 0.1 cannot read an option `flags` that is text."""

    @property
    def title(self) -> str:
        """The name of the function, or of the command's script or program."""
        target = self.target
        name = target.name if isinstance(target, Function) else default_name(target.line)
        return one_line(name, 200)

    @property
    def shown_target(self) -> str:
        """The command as one would type it, or the function as in `train()`."""
        target = self.target
        return show_line(target.line) if isinstance(target, Command) else f"{target.name}()"

    @property
    def code_version(self) -> str:
        """The text that tells apart the cache entries of one key: the snapshot's name.

        It is empty if the job has the option `version`, which makes all code count as the same.
        """
        if self.options.version:
            return ""
        return self.origin.snapshot or ""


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
    """The paths that were not shipped, each with the reason. A folder's path ends with a slash."""
    folders: tuple[str, ...] = ()
    """The folders that are created although they are empty. Jobs expect their output folders."""
