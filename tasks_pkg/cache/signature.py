"""A function's parameters and defaults, which the cache key assumes and the job confirms."""

from typing import Any

from tasks_pkg.model.targets.calls import HAS_STARS, Call


def outline(call: Call, root: str) -> str:
    """The names, kinds and defaults of its parameters, wherever the project is."""
    function: Any = call.function
    if call.is_bare():
        code = function.__code__
        counts = code.co_posonlyargcount, code.co_argcount, code.co_flags & HAS_STARS
        end = code.co_argcount + code.co_kwonlyargcount + counts[-1].bit_count()
        form: object = counts, code.co_varnames[:end], list(function.__kwdefaults__ or ())
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    else:
        parameters = signature.parameters.values() if (signature := call.signature()) else ()
        form = [(each.name, int(each.kind)) for each in parameters]
        defaults = [each.default for each in parameters]
    return repr([form, *(_describe_default(each, root) for each in defaults)])


def _describe_default(value: object, root: str) -> object:
    if type(value) in (bool, int, float, type(None)):
        return value
    from tasks_pkg.cache.hashing import Unhashable, digest

    try:
        return digest(value, lambda each: each.replace(root, "") if type(each) is str else None)
    except Unhashable:
        return type(value).__name__
