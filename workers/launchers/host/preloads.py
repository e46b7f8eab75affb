"""Chooses a fork server that has already imported what a job would, if that changes nothing.

What a function imports is learnt from its first job on this worker. A script's imports are read
from its source.
"""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from tasks_pkg.environments.installed.installation import find_installation
from tasks_pkg.model.spec import Spec
from tasks_pkg.runtime.fork_server.preloading import HELPERS
from tasks_pkg.runtime.wire.protocol import Launch
from workers.launchers.host import variables
from workers.launchers.host.fork_server import ForkServer, ForkServerSpec
from workers.launchers.host.fork_server_pool import ForkServerPool
from workers.launchers.host.scripts.leading_imports import package_of
from workers.launchers.host.scripts.python_command import PythonCommand
from workers.launchers.host.scripts.server_spec import script_server_spec
from workers.launchers.launcher import LaunchRequest, Preloaded
from workers.workspace.unseen import list_unseen

_MAX_PROFILES = 1000
_MODULE_SUFFIXES = (".py", ".pyc", ".so")
_ONLY_LEADING_IMPORTS = "A script must import a package before any other code or unknown package."
_NOT_A_SCRIPT = "the command does not simply run a script or a module with the job's Python"


@dataclasses.dataclass(frozen=True)
class PreloadProfile:
    """Holds what this worker has learnt about one function or script in one snapshot."""

    imports: frozenset[str] = frozenset()
    problem: str | None = None
    """Why nothing is preloaded for it."""
    shadows_stdlib: bool | None = None
    """Whether a module of its project is named like a standard one. None means not yet checked."""


class Preloads:
    """Finds what jobs import, and borrows fork servers to match. Any thread may use it."""

    def __init__(self, fork_servers: ForkServerPool, home: Path) -> None:
        self._home = home
        self._fork_servers = fork_servers
        self._lock = threading.RLock()
        """Guards `_profiles`."""
        self._profiles: LRUCache[Hashable, PreloadProfile] = LRUCache(_MAX_PROFILES)

    @contextlib.contextmanager
    def borrow(
        self,
        request: LaunchRequest,
        launch: Launch,
        is_stopped: Callable[[], bool],
        note: Callable[[str], None],
    ) -> Iterator[tuple[ForkServer, Preloaded]]:
        """Lend a fork server that has preloaded for this job, or else a plain one."""
        spec = request.record.spec
        command = PythonCommand.of(launch, request.provided.interpreter)
        code = launch.function or command
        folders = code.paths if code else ()
        plain = variables.plain_server_spec(request)
        if launch.function and self._shadows_stdlib(request, folders):
            # Imported later, the helpers would get the project's `string.py`, not Python's.
            plain = plain._replace(preloads=HELPERS)

        wanted = self._wanted_server(request, launch, command, plain)
        if isinstance(wanted, ForkServerSpec):
            with self._fork_servers.borrow(wanted, is_stopped) as fork_server:
                if not (problem := _problem_with(fork_server, request, folders)):
                    if command and (names := _left_out(spec.options.preload or (), wanted)):
                        note(f"Not preloaded: {names}. {_ONLY_LEADING_IMPORTS}")
                    yield fork_server, _preloaded_in(fork_server, folders)
                    return
            self._update(spec, problem=problem)
        else:
            problem = wanted
        if spec.options.preload:
            note(f"Nothing was preloaded: {problem}.")
        with self._fork_servers.borrow(plain, is_stopped) as fork_server:
            yield fork_server, _preloaded_in(fork_server, folders)

    def learn(self, spec: Spec, imported: Sequence[str], changed_variable: str | None) -> None:
        """Remember a job's imports, or that it sets a variable which packages read on import."""
        if changed_variable:
            self._update(spec, problem=f"the job sets {changed_variable}")
        elif imported:
            with self._lock:
                self._update(spec, imports=self.profile(spec).imports.union(imported))

    def profile(self, spec: Spec) -> PreloadProfile:
        with self._lock:
            return self._profiles.get(_profile_key(spec)) or PreloadProfile()

    def _update(self, spec: Spec, **changes: Any) -> None:
        with self._lock:
            self._profiles[_profile_key(spec)] = dataclasses.replace(self.profile(spec), **changes)

    def _wanted_server(
        self,
        request: LaunchRequest,
        launch: Launch,
        command: PythonCommand | None,
        plain: ForkServerSpec,
    ) -> ForkServerSpec | str:
        """Return the fork server that would preload for a job, or the reason why none should."""
        spec = request.record.spec
        if spec.options.preload == ():
            return "preloading is turned off"
        if problem := self.profile(spec).problem:
            return problem
        if launch.function:
            return self._function_server(request, plain)
        return (
            script_server_spec(request, launch, command, self._home) if command else _NOT_A_SCRIPT
        )

    def _function_server(
        self, request: LaunchRequest, plain: ForkServerSpec
    ) -> ForkServerSpec | str:
        spec = request.record.spec
        wanted = self.profile(spec).imports.union(spec.options.preload or ())
        if not wanted:
            return "the function is not known to import anything"
        installation = find_installation(plain.interpreter, self._home)
        preloaded = plain._replace(
            preloads=tuple(sorted(wanted.union(plain.preloads))),
            packages=installation and installation.stamps,
        )
        if not preloaded.has_packages:
            return preloaded
        on_import = variables.import_time_variables(request)
        return preloaded._replace(env=tuple(sorted(on_import.items())))

    def _shadows_stdlib(self, request: LaunchRequest, folders: Sequence[str]) -> bool:
        shadows = self.profile(request.record.spec).shadows_stdlib
        if shadows is None:
            shadows = _find_in_project(sys.stdlib_module_names, request, folders) is not None
            self._update(request.record.spec, shadows_stdlib=shadows)
        return shadows


def _problem_with(
    fork_server: ForkServer, request: LaunchRequest, folders: Sequence[str]
) -> str | None:
    """Return why the job must not use this fork server, or None if it may."""
    readiness = fork_server.readiness
    if readiness is None:  # The attempt was stopped meanwhile, so the job will not start.
        return None
    if readiness.problem:
        return readiness.problem
    if name := _find_in_project(readiness.loaded, request, folders):
        return f"the project has a module {name} of its own"
    return None


def _left_out(asked_for: Sequence[str], server: ForkServerSpec) -> str:
    packages = set(map(package_of, server.preloads))
    return ", ".join(name for name in asked_for if package_of(name) not in packages)


def _preloaded_in(fork_server: ForkServer, folders: Sequence[str]) -> Preloaded:
    modules = fork_server.readiness.loaded if fork_server.readiness else ()
    return Preloaded(modules, folders, fork_server.spec.has_packages)


def _profile_key(spec: Spec) -> Hashable:
    origin = spec.origin
    project = origin.interpreter, origin.root, origin.snapshot, origin.paths
    return project, spec.environment and spec.environment.name, spec.title, spec.options.preload


def _find_in_project(
    modules: Collection[str], request: LaunchRequest, folders: Sequence[str]
) -> str | None:
    """Return one of these top-level modules that the job would find in its own code, if any."""
    own = {name.partition(".")[0] for name in request.record.spec.origin.modules}
    for folder in folders:
        with contextlib.suppress(OSError):
            entries = list_unseen(os.path.realpath(folder))
            own |= {name.partition(".")[0] for name in entries if name.endswith(_MODULE_SUFFIXES)}
            packages = entries.keys() & modules
            own |= {name for name in packages if os.path.exists(f"{folder}/{name}/__init__.py")}
    return min(own.intersection(modules), default=None)
