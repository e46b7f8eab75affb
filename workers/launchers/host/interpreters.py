"""Chooses the Python that a job gets on the host, and has its environment built if need be."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import partial

from tasks_pkg.environments.installed.installation import find_installation, own_installation
from tasks_pkg.model.environment import MINE, Environment, EnvironmentRequest, Source
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.runtime.tracing import jobyard_packages
from tasks_pkg.settings import Settings
from tasks_pkg.store.blobs.blobs import Blobs
from workers.environments import installing
from workers.environments.builder import Builder, BuildFailed
from workers.environments.folders import BuiltFolders
from workers.launchers.launcher import Provided

_DIGITS_OF_FOLDER = 16
_TOO_OLD_CLOUDPICKLES = ("0.", "1.", "2.", "3.0.")
"""These cannot load what the submitter's has pickled."""


class Interpreters:
    """Provides the jobs of one worker with their Pythons. Any thread may use it."""

    def __init__(self, settings: Settings, folders: BuiltFolders) -> None:
        self._settings = settings
        self._folders = folders

    def foresee(self, record: Record, blobs: Blobs) -> Environment | None:
        """Return the environment that a job would get now, without building it."""
        if (request := self._request_to_build(record)) is None:
            return self._of_node(record.spec).environment
        return None if request.problem else blobs.environment(request.name)

    @contextlib.contextmanager
    def provide(self, record: Record, blobs: Blobs, builder: Builder) -> Iterator[Provided]:
        request = self._request_to_build(record)
        with contextlib.ExitStack() as stack:
            try:
                built = request and stack.enter_context(
                    self._built(record.spec, request, blobs, builder)
                )
            except BuildFailed:
                if self._must_build(record):
                    raise
                builder.note("The environment of its batch cannot be built, so it has the node's.")
                built = None
            yield built or self._of_node(record.spec)

    @contextlib.contextmanager
    def _built(
        self, spec: Spec, request: EnvironmentRequest, blobs: Blobs, builder: Builder
    ) -> Iterator[Provided]:
        if request.problem:
            raise InvalidInput(f"Its environment cannot be built. {request.problem}")
        wanted = blobs.environment(request.name)
        source = Source.NAMED if spec.options.names_environment else Source.DEFAULT
        for interpreter in (spec.origin.interpreter, sys.executable):
            found = find_installation(interpreter, self._settings.home)
            if found and found.matches(wanted):
                yield Provided(source, interpreter, wanted, found.versions)
                return

        build = installing.Installer(wanted, builder, self._folders, blobs, self._settings).build
        name, fingerprint = wanted.name[:_DIGITS_OF_FOLDER], partial(installing.fingerprint, wanted)
        with self._folders.use(name, builder, build, fingerprint) as prefix:
            interpreter = installing.interpreter_in(prefix)
            variables = {
                # Otherwise `uv run` would make another environment in the workspace.
                "UV_NO_PROJECT": "1",
                "UV_PYTHON": interpreter,
                "CONDA_PREFIX" if wanted.conda else "VIRTUAL_ENV": str(prefix),
                # The worker's own settings would bring in packages that are not on the list.
                "PYTHONPATH": "",
                "PYTHONNOUSERSITE": "1",
                **_cloudpickle_for(spec, wanted, builder),
            }
            yield Provided(source, interpreter, wanted, wanted.versions, variables)

    def _request_to_build(self, record: Record) -> EnvironmentRequest | None:
        request, is_unnamed = record.spec.environment, record.spec.options.environment is None
        follows_batch = (
            is_unnamed and record.state.follows_batch and request and not request.problem
        )
        return request if follows_batch or self._must_build(record) else None

    def _must_build(self, record: Record) -> bool:
        options = record.spec.options
        by_default = bool(record.state.falls_back_for) or self._settings.environment == MINE
        return options.names_environment or (options.environment is None and by_default)

    def _of_node(self, spec: Spec) -> Provided:
        """Return the submitter's Python if this node has it, and otherwise the worker's own."""
        interpreter = spec.origin.interpreter
        if not os.access(interpreter, os.X_OK):
            own = own_installation(self._settings.home)
            return Provided(Source.WORKER, own.interpreter, own.environment, own.versions)
        if (found := find_installation(interpreter, self._settings.home)) is None:
            return Provided(Source.SUBMITTER, interpreter)  # Starting it will say what is wrong.
        return Provided(Source.SUBMITTER, interpreter, found.environment, found.versions)


def _cloudpickle_for(spec: Spec, environment: Environment, builder: Builder) -> dict[str, str]:
    """Return the variable that gives a function the worker's cloudpickle, if its own is too old."""
    version = environment.versions.get("cloudpickle", "")
    if not (isinstance(spec.target, Function) and version.startswith(_TOO_OLD_CLOUDPICKLES)):
        return {}
    builder.note(f"cloudpickle {version} is too old to load a function, so it has the worker's.")
    return {jobyard_packages.PREFERRED_VARIABLE: "cloudpickle"}
