"""Defines what the supervisor needs from any way of running a job."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from tasks_pkg.cache.packages import Prospect
from tasks_pkg.model.environment import Environment, RanWith, Source
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Spec
from tasks_pkg.runtime.wire.protocol import Exit, Launch
from tasks_pkg.store.blobs.blobs import Blobs
from workers.environments.builder import Builder
from workers.workspace.workspace import Workspace


@dataclass(frozen=True)
class Provided:
    """Describes the Python or the image that a launcher has made ready for a job."""

    source: Source
    interpreter: str
    environment: Environment | None = None
    """An image has none, since its digest stands for its packages."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """What `Job.packages` gives."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """These must be set as its Python starts. The job's own `env` overrides them."""
    image: str = ""
    digest: str = ""

    @property
    def has_request(self) -> bool:
        """Whether it has the packages of the job's request, as opposed to a node's own."""
        return self.source in (Source.NAMED, Source.DEFAULT)

    @property
    def ran_with(self) -> RanWith:
        name = self.environment.name if self.environment else None
        return RanWith(self.source, name, self.digest)


@dataclass(frozen=True)
class LaunchRequest:
    """Describes a job to run, in terms that do not depend on the launcher."""

    record: Record
    workspace: Workspace
    provided: Provided
    default_variables: Mapping[str, str]
    """The job's own `env` overrides these."""
    gpu_variables: Mapping[str, str]
    """These select the GPUs that the job was granted, and override its `env`."""
    trace_variables: Mapping[str, str]
    """These turn on the tracing of reads. There are none if the job is not traced."""
    rpc_address: str
    """The name of the socket through which `current_job()` reaches the supervisor."""
    dependency_result: Callable[[str], Any]
    """Returns a dependency's result as JSON data, for a command that takes it as a parameter."""
    import_variables: Mapping[str, str] = field(default_factory=dict)
    """These turn on the notes of which packages it imports."""
    logger_variables: Mapping[str, str] = field(default_factory=dict)
    """These turn on our hooks in its loggers."""
    resume_words: Sequence[str] = ()
    """These are added to a command."""
    node_has_gpus: bool = False
    has_terminal: bool = False


class Preloaded(NamedTuple):
    """Describes what was imported for a job before it started."""

    modules: Sequence[str] = ()
    """The top-level modules, with any that were looked for in vain."""
    folders: Sequence[str] = ()
    """The job would have looked for them in these first."""
    has_packages: bool = False
    """Whether any of them may have read the environment as it was imported."""


class JobProcess(Protocol):
    """Controls one job's process tree. Only `pids` may be called from another thread."""

    @property
    def launch(self) -> Launch:
        """The folder, the variables and the command or function that the job is given."""

    @property
    def preloaded(self) -> Preloaded:
        """What was imported for the job before it started."""

    def start(self, streams: Sequence[int]) -> None:
        """Start the job with these descriptors as its stdin, stdout and stderr."""

    def terminate(self) -> None:
        """Ask the job's programs to end, and the helpers of each once it has."""

    def terminate_helpers(self) -> None:
        """Ask the helpers to end too, since most of the grace has passed."""

    def kill(self) -> None:
        """Kill the job's processes."""

    def fileno(self) -> int:
        """Return a descriptor that becomes readable when `wait` will not block."""

    def wait(self) -> Exit | None:
        """Wait for the whole tree to end. Return None if the launcher lost track of it."""

    def pids(self, children: dict[int, list[int]]) -> list[int]:
        """Return the processes whose memory is the job's, given each host process's children."""


class Launcher(Protocol):
    """Runs jobs in one kind of environment. All of a worker's slots share one instance."""

    def foresee(self, record: Record, blobs: Blobs) -> Prospect:
        """Say what a job would run in now, for the cache. Nothing is built or fetched."""

    def provide(
        self, record: Record, blobs: Blobs, builder: Builder
    ) -> AbstractContextManager[Provided]:
        """Make the job's Python or image ready, and keep it so until the context ends."""

    def open(
        self, request: LaunchRequest, is_stopped: Callable[[], bool], note: Callable[[str], None]
    ) -> AbstractContextManager[JobProcess]:
        """Get ready to start a job. When the context ends, none of the job's processes is alive.

        Getting ready ends early once `is_stopped()` is true, and the caller must then not start
        the job. `note` adds a line to the job's log.
        """

    def learn(self, spec: Spec, imported: Sequence[str], changed_variable: str | None) -> None:
        """Take note of what a job imported and changed, so that jobs like it can start faster."""
