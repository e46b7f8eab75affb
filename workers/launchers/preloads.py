"""Chooses a job's keeper: one that has imported what the job would, where that changes nothing.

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
from workers.launchers import packages
from workers.launchers.fork_servers import ForkServer, ForkServerPool, ForkServerSpec
from workers.launchers.launch_plan import interpreter_for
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
        self._lessons: dict[object, PreloadProfile] = {}

    @contextlib.contextmanager
    def lend(
        self,
        spec: Spec,
        workspace: Workspace,
        variables: Mapping[str, str],
        halted: Callable[[], object],
        note: Callable[[str], None],
    ) -> Iterator[ForkServer]:
        """`variables` has the job's `env`, thread counts and cards, which imports may read."""
        recipe = ForkServerSpec(sys.executable)
        if not isinstance(spec.target, Command):
            early = [
                each for each in spec.options.env.items() if each[0].startswith(_READ_AT_START)
            ]
            recipe = ForkServerSpec(interpreter_for(spec), tuple(sorted(early)))
            lesson, named = self._lesson(spec), spec.options.preload
            if lesson.hides_python is None:
                lesson.hides_python = bool(_own_module(sys.stdlib_module_names, spec, workspace))
            # Imported later, the helpers would get the project's `string.py` in place of Python's.
            recipe = recipe._replace(preloads=HELPERS * lesson.hides_python)
            wanted = set() if named == () else lesson.imports.union(named or ())
            names = tuple(sorted({*wanted, *recipe.preloads})) if wanted else ()
            if names and not lesson.problem:
                listing = packages.stamp(recipe.interpreter)
                loaded = recipe._replace(preloads=names, packages=listing)
                if has_packages(loaded):
                    loaded = loaded._replace(env=tuple(sorted(variables.items())))
                with self.fork_servers.lend(loaded, halted) as fork_server:
                    lesson.problem = _objection(fork_server, lesson, spec, workspace)
                    if not lesson.problem:
                        yield fork_server
                        return
            if named:
                note(f"Nothing was preloaded: {lesson.problem}.")
        with self.fork_servers.lend(recipe, halted) as fork_server:
            yield fork_server

    def learn(self, spec: Spec, report: Report, changed: str | None) -> None:
        """`changed` names a variable that the job has set, and that the packages may read."""
        if changed:
            self._lesson(spec).problem = f"the job sets {changed}"
        elif report.imported:
            self._lesson(spec).imports |= set(report.imported)

    def _lesson(self, spec: Spec) -> PreloadProfile:
        origin = spec.origin
        key = origin.interpreter, origin.root, origin.snapshot, origin.paths
        if len(self._lessons) > _REMEMBERED:
            self._lessons.clear()
        return self._lessons.setdefault((key, spec.title, spec.options.preload), PreloadProfile())


def has_packages(recipe: ForkServerSpec) -> bool:
    return any(name not in HELPERS for name in recipe.preloads)


def _own_module(names: Collection[str], spec: Spec, workspace: Workspace) -> str | None:
    for folder in spec.origin.paths:
        for name in names:
            path = os.path.join(workspace.root, folder, name)
            if any(map(os.path.exists, (f"{path}.py", f"{path}/__init__.py"))):
                return name
    return None


def _objection(
    fork_server: ForkServer, lesson: PreloadProfile, spec: Spec, workspace: Workspace
) -> str | None:
    if fork_server.readiness is None:
        return None
    if fork_server.readiness.problem or (workspace.copy and lesson.checked == fork_server.recipe):
        return fork_server.readiness.problem
    if name := _own_module(fork_server.readiness.loaded, spec, workspace):
        return f"the project has a module {name} of its own"
    lesson.checked = fork_server.recipe
    return None
