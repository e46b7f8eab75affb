"""Implements `Launcher` with a container runtime, which a fork server runs as it would a command.

So the container's processes are among the fork server's descendants, and cannot outlive the job.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.cache.packages import Prospect
from tasks_pkg.environments.images import find_runtimes
from tasks_pkg.model.environment import Source
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.places import images
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.project.fingerprint import stamp_of
from tasks_pkg.runtime.tracing import jobyard_packages
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Launch
from tasks_pkg.settings import Settings
from tasks_pkg.store.blobs.blobs import Blobs
from workers.environments.builder import Builder
from workers.environments.folders import BuiltFolders
from workers.launchers.container.apptainer import Apptainer
from workers.launchers.container.podman import Podman
from workers.launchers.container.runtime import Container, Runtime
from workers.launchers.host.fork_server import BOOT
from workers.launchers.host.launch_plan import plan_launch
from workers.launchers.host.launcher import HostLauncher
from workers.launchers.host.variables import runtime_modules
from workers.launchers.launcher import JobProcess, LaunchRequest, Provided

_FROM_THE_WORKER = ("PYTHONUNBUFFERED", "JOBYARD_URL", jobyard_packages.RUNTIME_VARIABLE)
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LOOK_INSIDE = """
echo "inside PATH=$PATH"
echo "inside PYTHONPATH=$PYTHONPATH"
for name in python3 python; do
    $name -c 'import sys; sys.version_info >= (3, 11) and print("inside python=" + sys.executable)'
done 2>/dev/null
true
"""


class _Inside(NamedTuple):
    """Holds what an image has. The defaults are for one that has no shell to ask."""

    PATH: str = _USUAL_PATH
    PYTHONPATH: str = ""
    python: str = "python3"
    """A Python that can run a function. It is empty if there is none."""


class ContainerLauncher:
    """Runs jobs that have an image, with the runtimes that the node has."""

    def __init__(self, settings: Settings, host: HostLauncher, folders: BuiltFolders) -> None:
        self._host = host
        self.runtimes: dict[str, Runtime] = {}
        programs = find_runtimes()
        if program := programs.get(images.APPTAINER):
            self.runtimes[images.APPTAINER] = Apptainer(program, folders, settings.home)
        if program := programs.get(images.PODMAN):
            self.runtimes[images.PODMAN] = Podman(program, settings.home)
        self._insides: dict[object, _Inside] = {}

    def foresee(self, record: Record, blobs: Blobs) -> Prospect:
        image = record.spec.options.image or ""
        return Prospect(image=self._runtime_for(image).digest(image))

    @contextlib.contextmanager
    def provide(self, record: Record, blobs: Blobs, builder: Builder) -> Iterator[Provided]:
        spec, image = record.spec, record.spec.options.image or ""
        if (path := images.path_of(image)) and not os.path.exists(path):
            raise JobyardError(f"The image {path} does not exist there. Copy it, or mount it.")
        runtime = self._runtime_for(image)
        with runtime.fetch(image, builder) as fetched:
            inside = self._look_inside(runtime, fetched, builder)
            if isinstance(spec.target, Function) and not inside.python:
                raise InvalidInput(
                    f"The image {image} has no Python 3.11 or newer on its PATH, which a function "
                    "needs. Add one, or run a command."
                )
            # Hashing a file or a folder takes long the first time, and only the cache needs it.
            digest = runtime.digest(image) if spec.identity or not path else None
            variables = {"PATH": inside.PATH, "PYTHONPATH": inside.PYTHONPATH}
            # Apptainer mounts the user's home, with any packages that are installed there.
            variables["PYTHONNOUSERSITE"] = "1"
            yield Provided(
                Source.IMAGE, inside.python, variables=variables, image=fetched, digest=digest or ""
            )

    @contextlib.contextmanager
    def open(
        self, request: LaunchRequest, is_stopped: Callable[[], bool], note: Callable[[str], None]
    ) -> Iterator[JobProcess]:
        spec, folder, provided = request.record.spec, request.workspace.folder, request.provided
        inherited = {
            name: value for name, value in self._host.inherited.items() if name in _FROM_THE_WORKER
        }
        launch = plan_launch(request, inherited)
        argv, variables = launch.argv, inherited | launch.env
        if argv is None:
            # The function's process sets the other variables itself, as a fork does.
            messages.write_file(f"{folder}/{protocol.LAUNCH}", Message(Kind.LAUNCH, launch))
            argv = [provided.interpreter, "-P", str(BOOT), protocol.Mode.ONE_JOB, str(folder)]
            variables = {**inherited, **provided.variables, **spec.options.env}
        (scratch := folder / "container").mkdir()
        container = Container(
            provided.image,
            argv,
            scratch,
            launch.cwd,
            variables,
            _mounts(request),
            has_gpus=bool(request.gpu_variables),
            may_get_gpus=request.node_has_gpus,
        )
        with self._runtime_for(spec.options.image or "").command(container) as command:
            outer = Launch("/", command.variables, command.argv, None)
            with self._host.open_tool(outer, scratch, is_stopped, inner=launch) as process:
                yield process

    def learn(self, spec: Spec, imported: Sequence[str], changed_variable: str | None) -> None:
        """Nothing is preloaded in a container."""

    def trim(self) -> None:
        for runtime in self.runtimes.values():
            runtime.clean_up()

    def _runtime_for(self, image: str) -> Runtime:
        """Prefer Apptainer for a path, and Podman for a name, as it may have that image already."""
        order = images.RUNTIMES if images.path_of(image) else images.RUNTIMES[::-1]
        only = images.only_runtime_of(image)
        return next(
            self.runtimes[name] for name in ([only] if only else order) if name in self.runtimes
        )

    def _look_inside(self, runtime: Runtime, image: str, builder: Builder) -> _Inside:
        key = image, image.startswith("/") and stamp_of(os.stat(image))
        if key in self._insides:
            return self._insides[key]
        with (
            tempfile.TemporaryDirectory() as scratch,
            runtime.command(Container(image, ["/bin/sh", "-c", _LOOK_INSIDE], Path(scratch))) as sh,
        ):
            finished = builder.run(sh.argv, sh.variables, quiet=True)
        if finished.code:  # If the runtime is at fault, the job's own start will say so.
            return _Inside()
        lines = (line for line in finished.output.splitlines() if line.startswith("inside "))
        found = dict(line.removeprefix("inside ").split("=", 1) for line in reversed(list(lines)))
        self._insides[key] = _Inside(**{"python": "", **found})
        return self._insides[key]


def _mounts(request: LaunchRequest) -> dict[str, bool]:
    """Return what the job must see: its folders, its outside inputs and links, and our runtime."""
    workspace, origin = request.workspace, request.record.spec.origin
    entries = workspace.copy.manifest.entries.values() if workspace.copy else ()
    links = [entry.link for entry in entries if entry.link and os.path.isabs(entry.link)]
    ours = [path.removesuffix("/__init__.py") for path in runtime_modules().values()]
    mounts = dict.fromkeys([*ours, *filter(os.path.isabs, origin.inputs)], False)
    mounts |= dict.fromkeys([*links, str(workspace.folder)], True)
    if workspace.copy is None:
        mounts[str(workspace.root)] = True
    return {path: writable for path, writable in mounts.items() if os.path.exists(path)}
