"""Lists an interpreter's installed packages, whose versions are recorded with each result."""

import contextlib
import json
import os
import subprocess
from functools import cache, lru_cache

from tasks_pkg.model.codec import encode


def installed(interpreter: str) -> bytes:
    """Return names and versions as JSON. The folders are listed again only if they change."""
    return _list_packages(stamp(interpreter))


def stamp(interpreter: str) -> tuple[tuple[str, int], ...]:
    """Return a value that every install changes, even one of the same version."""
    folders = filter(os.path.isdir, _site_folders(interpreter))
    return tuple((folder, os.stat(folder).st_mtime_ns) for folder in folders)


@cache
def _site_folders(interpreter: str) -> list[str]:
    code = "import json, sys; print(json.dumps(sys.path))"
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(
            [interpreter, "-c", code], cwd="/", capture_output=True, timeout=60, check=True
        )
        return [path for path in json.loads(done.stdout) if path.endswith("-packages")]
    return []


@lru_cache(maxsize=16)
def _list_packages(folders: tuple[tuple[str, int], ...]) -> bytes:
    versions: dict[str, str] = {}
    # A folder that is earlier on the path hides the later ones, so it is read last.
    for folder, _ in reversed(folders):
        for entry in os.listdir(folder):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                versions[name.lower().replace("_", "-")] = version
    return encode(dict(sorted(versions.items())))
