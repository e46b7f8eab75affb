"""Removes what a job has left, whatever its permissions."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable


def remove(path: str | os.PathLike[str]) -> None:
    """Delete a file, a link or a folder. Raise only if the path is still there afterwards."""
    try:
        os.unlink(path)
    except IsADirectoryError:
        shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path):
            _make_writable(os.fspath(path))
            shutil.rmtree(path)
    except FileNotFoundError:
        pass


def discard(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Delete these paths, skipping any that cannot be removed."""
    for path in paths:
        with contextlib.suppress(OSError):
            remove(path)


def _make_writable(folder: str) -> None:
    os.chmod(folder, stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
