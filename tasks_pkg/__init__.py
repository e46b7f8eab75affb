"""Jobyard is a job pool on Celery and Redis.

The public names are listed in __init__.pyi. Each is imported on first use, so that a job which
wants only `current_job` pays for nothing else. Jobs may have only the standard library, so this
module must import nothing more.
"""

import os
from importlib import import_module


def _read_exports() -> dict[str, str]:
    """Map each name to its module, from the stub's lines of `from MODULE import NAME as NAME`."""
    stub = __spec__.loader.get_data(os.path.join(__path__[0], "__init__.pyi")).decode()
    imports = [line.split() for line in stub.splitlines() if line.startswith("from ")]
    return {name: module for _, module, _, name, _, _ in imports}


_MODULES = _read_exports()
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
