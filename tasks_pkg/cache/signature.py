"""Describes a function's parameters and defaults, so that two processes can compare them.

The cache key assumes the submitter's signature. The job reports the one that it found, because the
submitter may have imported an older version of the function.
"""

import sys
from typing import Any

from tasks_pkg.model.targets.calls import HAS_STARS, Call


def describe_signature(call: Call, root: str) -> str:
    """Return a string that identifies the names, kinds and defaults of a function's parameters.

    It does not depend on `root`, which is where this process has the project.
    """
    if call.is_bare():
        parameters, defaults = _read_code(call.function)
    else:
        parameters, defaults = _read_signature(call)
    return repr([parameters, *(_describe_default(default, root) for default in defaults)])


def _read_code(function: Any) -> tuple[object, list[object]]:
    """Return a plain function's parameters and defaults, without the slow import of `inspect`."""
    code = function.__code__
    star_flags = code.co_flags & HAS_STARS  # One bit is for *args, and one for **kwargs.
    parameter_count = code.co_argcount + code.co_kwonlyargcount + star_flags.bit_count()
    kinds = (code.co_posonlyargcount, code.co_argcount, star_flags)
    keyword_defaults = function.__kwdefaults__ or {}
    parameters = (kinds, code.co_varnames[:parameter_count], list(keyword_defaults))
    return parameters, [*(function.__defaults__ or ()), *keyword_defaults.values()]


def _read_signature(call: Call) -> tuple[object, list[object]]:
    """Return any callable's parameters and defaults. Both are empty if it has no signature."""
    signature = call.signature()
    parameters = signature.parameters.values() if signature else ()
    names_and_kinds = [(parameter.name, int(parameter.kind)) for parameter in parameters]
    return names_and_kinds, [parameter.default for parameter in parameters]


def _describe_default(value: object, root: str) -> object:
    """Return a number or None as it is, and otherwise the value's digest or its type's name."""
    if type(value) in (bool, int, float, type(None)):
        return value
    from tasks_pkg.cache.hashing import Unhashable, digest

    def without_root(part: object) -> str | None:
        return _without_root(part, root) if type(part) is str else None

    try:
        return digest(value, without_root)
    except Unhashable:
        return type(value).__name__


def _without_root(text: str, root: str) -> str:
    """Take the root out of a text. On Windows, what is left of a path becomes as a job has it."""
    if sys.platform == "win32":
        from tasks_pkg.model.places.paths import relative_to, to_posix

        if relative_to(text, root):
            return to_posix(text)[len(to_posix(root)) :]
    return text.replace(root, "")
