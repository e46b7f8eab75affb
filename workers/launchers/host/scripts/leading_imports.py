"""Reads which packages a script imports before any of its own code has an effect.

Only those can be preloaded unnoticed. Any statement before an import could set a variable, a seed,
a filter of warnings or `sys.path`, and any unknown package could too.
"""

import ast
import contextlib
import importlib.util
import itertools
import os
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tasks_pkg.model.values.units import MB
from tasks_pkg.runtime.fork_server.preloading import SAFE_TO_FORK
from workers.launchers.host.scripts.python_command import PythonCommand
from workers.workspace.unseen import open_unseen

_PRELOADED_UNASKED = {*SAFE_TO_FORK, "joblib"}
_WITHOUT_EFFECT = sys.stdlib_module_names | {
    *("click", "einops", "fire", "hydra", "omegaconf", "rich", "tasks_pkg", "tqdm", "typer"),
    *("typing_extensions", "yaml"),
}
"""Importing these changes nothing for the packages that come after them."""
_LARGEST_SOURCE = MB


class _Import(NamedTuple):
    """Stands for `import module`, or for `from module import names`."""

    module: str
    """It starts with dots if it is relative."""
    names: tuple[str, ...] = ()


class _Doubt(Exception):
    """Ends the search, at something that may have any effect."""


def leading_imports(command: PythonCommand, trusted: Collection[str]) -> list[str]:
    """Return what to preload, in its order.

    The user says that `trusted` modules can be forked. Those that are parts of a preloaded package
    come last, even if the script imports them only later.
    """
    search = _Search(command.paths, set(map(package_of, trusted)))
    found: list[str] = []
    if command.script:
        imports = search.in_file(command.script, package="")
    else:
        imports = search.in_project(_Import(command.words[-1], ("__main__",)))
    with contextlib.suppress(_Doubt):
        found.extend(imports)
    packages = set(map(package_of, found))
    found += [name for name in trusted if "." in name and package_of(name) in packages]
    return list(dict.fromkeys(found))


def package_of(entry: str) -> str:
    """Return the top-level package of an entry such as `scipy.sparse:linalg`."""
    return entry.partition(":")[0].partition(".")[0]


class _Search:
    """Follows imports through the project's modules, as Python would. It yields the packages'."""

    def __init__(self, folders: Sequence[str], trusted: Collection[str]) -> None:
        self._folders = folders
        self._safe = _PRELOADED_UNASKED.union(trusted)
        self._entered: set[str] = set()

    def in_file(self, path: str, package: str) -> Iterator[str]:
        try:
            with open_unseen(path) as file:
                imports, has_more = _opening_of(file.read(_LARGEST_SOURCE + 1))
            modules = [importlib.util.resolve_name(module, package) for module, _ in imports]
        except (OSError, ImportError):
            raise _Doubt from None
        for module, (_, names) in zip(modules, imports, strict=True):
            yield from self._follow(_Import(module, names))
        if has_more:
            raise _Doubt

    def in_project(self, statement: _Import) -> Iterator[str]:
        if not (files := self._files_of(statement)):
            raise _Doubt
        for module, path in files.items():
            if module not in self._entered:
                self._entered.add(module)
                is_package = path.endswith("/__init__.py")
                yield from self.in_file(path, module if is_package else module.rpartition(".")[0])

    def _follow(self, statement: _Import) -> Iterator[str]:
        module, names = statement
        top = package_of(module)
        if self._files_of(statement):
            yield from self.in_project(statement)
        elif top == "torch":  # Some of its parts start CUDA as they are imported.
            yield top
        elif top in self._safe:
            yield f"{module}:{','.join(names)}" if names else module
        elif top not in _WITHOUT_EFFECT:
            raise _Doubt

    def _files_of(self, statement: _Import) -> dict[str, str]:
        """Return the project's files that an import runs, in their order, by their modules."""
        parents = itertools.accumulate(statement.module.split("."), "{}.{}".format)
        children = (f"{statement.module}.{name}" for name in statement.names)
        files = {module: self._file_of(module) for module in (*parents, *children)}
        return {module: path for module, path in files.items() if path}

    def _file_of(self, module: str) -> str | None:
        stems = (os.path.join(folder, *module.split(".")) for folder in self._folders)
        paths = (path for stem in stems for path in (f"{stem}/__init__.py", f"{stem}.py"))
        return next(filter(os.path.exists, paths), None)


@lru_cache(maxsize=64)
def _opening_of(source: bytes) -> tuple[list[_Import], bool]:
    """Return the imports before the first statement with an effect, and whether there is one."""
    if len(source) > _LARGEST_SOURCE:
        return [], True
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [], True
    imports = []
    for statement in statements:
        match statement:
            case ast.Import(names):
                imports += [_Import(alias.name) for alias in names]
            case ast.ImportFrom(module, names, level):
                dotted = "." * level + (module or "")
                imports.append(_Import(dotted, tuple(alias.name for alias in names)))
            case _ if _may_have_effect(statement):
                return imports, True
    return imports, False


def _may_have_effect(statement: ast.stmt) -> bool:
    """Return False for a docstring, a constant, and the definition of a plain function."""
    match statement:
        case ast.Expr(value) | ast.Assign([ast.Name()], value):
            evaluated: list[ast.AST] = [value]
        case ast.FunctionDef(decorator_list=[], args=arguments, returns=returns):
            evaluated = [arguments, returns] if returns else [arguments]
        case _:
            return True
    return any(isinstance(node, ast.Call) for part in evaluated for node in ast.walk(part))
