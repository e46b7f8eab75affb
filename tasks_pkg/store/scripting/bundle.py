"""Joins a Lua script and the modules that it requires into the one text that Redis runs.

Each module keeps a scope of its own, and a line of the text can be traced back to its file.
"""

import bisect
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import tasks_pkg
from tasks_pkg.celery_bridge import formats
from tasks_pkg.store import keys, schema
from tasks_pkg.store.scripting.script import Script

_T = TypeVar("_T")

FEATURES = (
    "dependencies",
    "cache",
    "environments",
    "queues",
    "batches",
    "shards",
    "sharing",
    "resources",
    "avoidance",
    "curves",
    "events",
    "celery_mirror",
)
"""The folders whose hooks.lua joins every script that uses the state machine, in the order in which
their handlers are called."""

_ROOT = Path(tasks_pkg.__file__).parent
_REQUIRE = re.compile(r"\brequire\('([\w.]+)'\)")
_CONSTANTS: dict[str, Mapping[str, object]] = {
    "store.schema": schema.FOR_LUA,
    "celery_bridge.formats": formats.FOR_LUA,
}
_KEYS = "store.keys"
_CALL = "store.scripting.call"
_HOOKS = "store.lifecycle.hooks"


@dataclass(frozen=True)
class Bundle:
    """A script as Redis runs it."""

    text: str
    sha: str
    files: dict[int, str]
    """The path of each file in it, by the line of the text at which the file starts."""

    def locate(self, line: int) -> str:
        """Return the FILE:LINE that a line of the text came from."""
        starts = list(self.files)
        start = starts[max(0, bisect.bisect_right(starts, line) - 1)]
        return f"{self.files[start]}:{line - start + 1}"


@cache
def bundle_of(script: type[Script]) -> Bundle:
    main = script.lua_module()
    sources = _sources(main)
    lines = ["local loaded = {}", "local function require(name) return loaded[name] end"]
    for name, table in _generated_modules("".join(sources.values())).items():
        lines.append(f"loaded['{name}'] = {table}")
    files = {}
    for name, source in sources.items():
        is_main = name == main
        lines.append("local function main(...)" if is_main else f"loaded['{name}'] = (function()")
        files[len(lines) + 1] = f"{_ROOT.name}/{_path_of(name)}"
        lines += [*source.splitlines(), "end" if is_main else "end)()"]
    text = "\n".join([*lines, f"return require('{_CALL}').run(main)"])
    return Bundle(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest(), files)


def read_all_lua() -> None:
    """Read every Lua file now, so that no script needs the disk at its first use."""
    for path in _ROOT.rglob("*.lua"):
        _read(path)


@cache
def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _path_of(module: str) -> str:
    return f"{module.replace('.', '/')}.lua"


def _sources(main: str) -> dict[str, str]:
    """Read a script and all that it needs. Each module comes after those that it requires."""
    sources: dict[str, str] = {}

    def add(module: str) -> None:
        if module not in sources and module not in (_KEYS, *_CONSTANTS):
            source = _read(_ROOT / _path_of(module))
            for required in _REQUIRE.findall(source):
                add(required)
            sources[module] = source

    add(_CALL)
    add(main)
    if _HOOKS in sources:
        for feature in FEATURES:
            add(f"store.{feature}.hooks")
    return sources


def _generated_modules(source: str) -> dict[str, str]:
    """Write the modules that Python defines. Every call builds them, so only used names go in."""

    def used(module: str, names: Mapping[str, _T]) -> dict[str, _T]:
        mentioned = set(re.findall(rf"\b{module.rpartition('.')[2]}\.(\w+)", source))
        return {name: value for name, value in names.items() if name in mentioned}

    modules = {module: _literal(used(module, values)) for module, values in _CONSTANTS.items()}
    functions = [f"{name}={_key_function(key)}" for name, key in used(_KEYS, keys.ALL).items()]
    return modules | {_KEYS: f"{{{','.join(functions)}}}"}


def _key_function(key: keys.Key) -> str:
    first, *rest = map(_literal, key.pieces)
    parameters = [f"value{number}" for number in range(len(rest))]
    pieces = [first]
    for parameter, text in zip(parameters, rest, strict=True):
        pieces += [parameter, text]
    return f"function({','.join(parameters)}) return {'..'.join(pieces)} end"


def _literal(value: object) -> str:
    if isinstance(value, Mapping):
        fields = (f"[{_literal(name)}]={_literal(item)}" for name, item in value.items())
        return f"{{{','.join(fields)}}}"
    if isinstance(value, str):
        escaped = re.sub(r"[^\w :.]", lambda match: f"\\{ord(match[0]):03}", value)
        return f"'{escaped}'"
    return str(value).lower()
