"""Chooses a fork server that has already imported what a job would, if that changes nothing.

What a function imports is learnt from its first job on this worker.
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
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.runtime.fork_server.preloading import HELPERS
from workers.launchers.host import variables
from workers.launchers.host.fork_server import ForkServer, ForkServerSpec
from workers.launchers.host.fork_server_pool import ForkServerPool
from workers.launchers.launcher import LaunchRequest

_MAX_PROFILES = 1000


@dataclasses.dataclass(frozen=True)
class PreloadProfile:
    """Holds what this worker has learnt about one function in one snapshot."""

    imports: frozenset[str] = frozenset()
    problem: str | None = None
    """Why nothing is preloaded for it."""
    shadows_stdlib: bool | None = None
    """Whether a module of its project is named like a standard one. None means not yet checked."""
    checked: ForkServerSpec | None = None
    """The last fork server whose modules were found to hide none of the project's."""


class Preloads:
    """Learns what functions import, and borrows fork servers to match. Any thread may use it."""

    def __init__(self, fork_servers: ForkServerPool, home: Path) -> None:
        self._home = home
        self._fork_servers = fork_servers
        self._lock = threading.RLock()
        """Guards `_profiles`."""
        self._profiles: LRUCache[Hashable, PreloadProfile] = LRUCache(_MAX_PROFILES)

    @contextlib.contextmanager
    def borrow(
        self, request: LaunchRequest, is_stopped: Callable[[], bool], note: Callable[[str], None]
    ) -> Iterator[ForkServer]:
        """Lend a fork server that has preloaded for this job, or else a plain one."""
        spec = request.record.spec
        plain = variables.plain_server_spec(request)
        if not isinstance(spec.target, Command):
            if self._shadows_stdlib(request):
                # Imported later, the helpers would get the project's `string.py`, not Python's.
                plain = plain._replace(preloads=HELPERS)
            profile = self.profile(spec)
            problem = profile.problem
            if preloaded := _preloaded_spec(plain, profile, request, self._home):
                with self._fork_servers.borrow(preloaded, is_stopped) as fork_server:
                    if not (problem := self._check(fork_server, request)):
                        yield fork_server
                        return
                self._update(spec, problem=problem)
            if spec.options.preload:
                note(f"Nothing was preloaded: {problem}.")
        with self._fork_servers.borrow(plain, is_stopped) as fork_server:
            yield fork_server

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

    def _shadows_stdlib(self, request: LaunchRequest) -> bool:
        shadows = self.profile(request.record.spec).shadows_stdlib
        if shadows is None:
            shadows = _find_in_project(sys.stdlib_module_names, request) is not None
            self._update(request.record.spec, shadows_stdlib=shadows)
        return shadows

    def _check(self, fork_server: ForkServer, request: LaunchRequest) -> str | None:
        """Return why the job must not use this fork server, or None if it may."""
        spec, readiness = request.record.spec, fork_server.readiness
        if readiness is None:  # The attempt was stopped meanwhile, so the job will not start.
            return None
        if readiness.problem:
            return readiness.problem
        # A snapshot never changes, but the project of a job that runs in place may have.
        if request.workspace.copy and self.profile(spec).checked == fork_server.spec:
            return None
        if name := _find_in_project(readiness.loaded, request):
            return f"the project has a module {name} of its own"
        self._update(spec, checked=fork_server.spec)
        return None


def _profile_key(spec: Spec) -> Hashable:
    origin = spec.origin
    project = origin.interpreter, origin.root, origin.snapshot, origin.paths
    return project, spec.environment and spec.environment.name, spec.title, spec.options.preload


def _preloaded_spec(
    plain: ForkServerSpec, profile: PreloadProfile, request: LaunchRequest, home: Path
) -> ForkServerSpec | None:
    """Describe a fork server that preloads for this job, or return None if none should."""
    named = request.record.spec.options.preload
    is_turned_off = named == ()
    wanted = profile.imports.union(named or ())
    if is_turned_off or profile.problem or not wanted:
        return None
    installation = find_installation(plain.interpreter, home)
    preloaded = plain._replace(
        preloads=tuple(sorted(wanted.union(plain.preloads))),
        packages=installation and installation.stamps,
    )
    if not preloaded.has_packages:
        return preloaded
    on_import = variables.import_time_variables(request)
    return preloaded._replace(env=tuple(sorted(on_import.items())))


def _find_in_project(modules: Collection[str], request: LaunchRequest) -> str | None:
    """Return one of these top-level modules that the job's import paths also have, if any."""
    for folder in request.record.spec.origin.paths:
        for name in modules:
            path = os.path.join(request.workspace.root, folder, name)
            if os.path.exists(f"{path}.py") or os.path.exists(f"{path}/__init__.py"):
                return name
    return None
