"""Chooses a job's fork server: one that has imported what the job would, if that changes nothing.

What a function imports is learnt from its first job on this worker.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.runtime.fork_server.preloading import HELPERS
from tasks_pkg.runtime.protocol import Report
from workers.launchers.host import packages
from workers.launchers.host.fork_servers import ForkServer, ForkServerPool, ForkServerSpec
from workers.launchers.host.launch_plan import interpreter_for
from workers.workspace.workspace import Workspace

# Python, the dynamic linker and the C library read these as a process starts.
_READ_AT_START = ("PYTHON", "LD_", "MALLOC_", "GLIBC_", "LC_", "LANG", "TZ")
_REMEMBERED = 1000


@dataclass
class PreloadProfile:
    imports: frozenset[str] = field(default_factory=frozenset)
    problem: str | None = None
    """Why nothing is preloaded for it."""
    hides_python: bool | None = None
    """Whether a module of its project is named like one of the standard library's."""
    checked: ForkServerSpec | None = None
    """The last whose modules were found to hide none of the project's."""


class Preloads:
    def __init__(self, fork_servers: ForkServerPool) -> None:
        self.fork_servers = fork_servers
        self._profiles: dict[object, PreloadProfile] = {}

    @contextlib.contextmanager
    def borrow(
        self,
        spec: Spec,
        workspace: Workspace,
        variables: Mapping[str, str],
        is_stopped: Callable[[], object],
        note: Callable[[str], None],
    ) -> Iterator[ForkServer]:
        """`variables` has the job's `env`, thread counts and GPUs, which imports may read."""
        server_spec = ForkServerSpec(sys.executable)
        if not isinstance(spec.target, Command):
            early = [
                each for each in spec.options.env.items() if each[0].startswith(_READ_AT_START)
            ]
            server_spec = ForkServerSpec(interpreter_for(spec), tuple(sorted(early)))
            profile, named = self._profile(spec), spec.options.preload
            if profile.hides_python is None:
                profile.hides_python = bool(_own_module(sys.stdlib_module_names, spec, workspace))
            # Imported later, the helpers would get the project's `string.py` in place of Python's.
            server_spec = server_spec._replace(preloads=HELPERS * profile.hides_python)
            wanted = set() if named == () else profile.imports.union(named or ())
            names = tuple(sorted({*wanted, *server_spec.preloads})) if wanted else ()
            if names and not profile.problem:
                listing = packages.stamp(server_spec.interpreter)
                loaded = server_spec._replace(preloads=names, packages=listing)
                if has_packages(loaded):
                    loaded = loaded._replace(env=tuple(sorted(variables.items())))
                with self.fork_servers.borrow(loaded, is_stopped) as fork_server:
                    profile.problem = _objection(fork_server, profile, spec, workspace)
                    if not profile.problem:
                        yield fork_server
                        return
            if named:
                note(f"Nothing was preloaded: {profile.problem}.")
        with self.fork_servers.borrow(server_spec, is_stopped) as fork_server:
            yield fork_server

    def learn(self, spec: Spec, report: Report, changed: str | None) -> None:
        """`changed` names a variable that the job has set, and that the packages may read."""
        if changed:
            self._profile(spec).problem = f"the job sets {changed}"
        elif report.imported:
            self._profile(spec).imports |= set(report.imported)

    def _profile(self, spec: Spec) -> PreloadProfile:
        origin = spec.origin
        key = origin.interpreter, origin.root, origin.snapshot, origin.paths
        if len(self._profiles) > _REMEMBERED:
            self._profiles.clear()
        return self._profiles.setdefault((key, spec.title, spec.options.preload), PreloadProfile())


def has_packages(server_spec: ForkServerSpec) -> bool:
    return any(name not in HELPERS for name in server_spec.preloads)


def _own_module(names: Collection[str], spec: Spec, workspace: Workspace) -> str | None:
    for folder in spec.origin.paths:
        for name in names:
            path = os.path.join(workspace.root, folder, name)
            if any(map(os.path.exists, (f"{path}.py", f"{path}/__init__.py"))):
                return name
    return None


def _objection(
    fork_server: ForkServer, profile: PreloadProfile, spec: Spec, workspace: Workspace
) -> str | None:
    if fork_server.readiness is None:
        return None
    if fork_server.readiness.problem or (
        workspace.copy and profile.checked == fork_server.server_spec
    ):
        return fork_server.readiness.problem
    if name := _own_module(fork_server.readiness.loaded, spec, workspace):
        return f"the project has a module {name} of its own"
    profile.checked = fork_server.server_spec
    return None
