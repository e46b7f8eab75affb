"""Finds the project's folder, and the submitter's interpreter and import path."""

import json
import os
import shutil
import site
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.paths import relative_to

OWN_PACKAGES = {
    f"{Path(__file__).resolve().parents[2]}/{name}"
    for name in ("tasks_pkg", "workers", "scheduler")
}
"""Jobyard's own folders. They count as installed, even in a checkout."""

_PRINT_IMPORT_PATHS = """
import json, sys
below = '' if sys.platform == 'win32' else '/lib'
own_folders = (sys.prefix + below, sys.base_prefix + below)
print(json.dumps([path for path in sys.path[1:] if not path.startswith(own_folders)]))
"""


class Project(NamedTuple):
    """Says which folder is shipped, and where in it a job starts."""

    root: Path
    cwd: Path
    """The job's working folder, which is always within the root."""

    def relative(self, path: str | Path) -> str | None:
        """Return a path relative to the root, with links resolved, or None if it is outside."""
        return relative_to(os.path.realpath(path), str(self.root))


def find_project(*, for_command: bool, in_place: bool) -> Project:
    """Return the project, whose root is that of the git repository or else the script's folder.

    If there is no script, or it was run with `-m`, the working folder replaces the script's.
    """
    if in_place and systems.IS_WINDOWS:
        systems.require_linux(
            "Submitting a job to run in place",
            "No node has this folder's path, so leave out in_place (--in-place).",
        )
    try:
        cwd = Path.cwd().resolve()  # Windows keeps the links and short names that led to it.
    except FileNotFoundError:
        raise InvalidInput(
            "The working folder has been deleted. Change to the project's folder."
        ) from None
    script = main_script()
    run_as_module = getattr(sys.modules["__main__"], "__spec__", None) is not None
    start = script.parent if script and not run_as_module else cwd
    root = _git_root(start) or start
    if cwd.is_relative_to(root):
        return Project(root, cwd)
    # The paths in a command are relative to the working folder, so the job must start there.
    if for_command or in_place:
        return Project(_git_root(cwd) or cwd, cwd)
    return Project(root, start)


def main_script() -> Path | None:
    """Return the user's script, or None if the program is a tool such as pytest or `jobyard`."""
    name = getattr(sys.modules["__main__"], "__file__", None)
    if not name or not name.endswith(".py") or not os.path.isfile(name) or is_installed(name):
        return None
    return Path(name).resolve()


def is_installed(path: str) -> bool:
    """Return whether a path belongs to this interpreter or to its installed packages."""
    real_path = os.path.realpath(path)
    return any(relative_to(real_path, folder) for folder in _installation_folders())


@cache
def _installation_folders() -> set[str]:
    """Return the folders of this interpreter, of its installed packages and of Jobyard itself."""
    prefixes = {sys.prefix, sys.base_prefix, sys.exec_prefix, site.getuserbase()}
    folders = list(OWN_PACKAGES)
    names = ("Lib", "DLLs", "Scripts") if systems.IS_WINDOWS else ("lib", "lib64", "bin")
    for prefix in prefixes:
        folders += [os.path.join(prefix, name) for name in names]
    if not systems.IS_LINUX:  # Homebrew's packages, and a Windows user's own, are elsewhere.
        folders += [path for path in sys.path if path.endswith("site-packages")]
    return {os.path.realpath(folder) for folder in folders}


def interpreter(*, for_command: bool) -> str:
    """Return the Python that a job should use, which is normally the one that is running.

    Under pipx or `uv tool`, that one has only Jobyard installed, so a command gets the one on PATH.
    """
    markers = ("pipx_metadata.json", "uv-receipt.toml")
    if for_command and any(Path(sys.prefix, marker).exists() for marker in markers):
        return shutil.which("python") or shutil.which("python3") or sys.executable
    return sys.executable


def import_paths(python: str, *, for_command: bool) -> list[str]:
    """Return the paths that the submitter imports from, except the interpreter's own folders."""
    if python != sys.executable:
        return list(ask_python(python, "-c", _PRINT_IMPORT_PATHS) or [])
    # The first path is the submitting script's folder, and a command's script has its own.
    paths = sys.path[1:] if for_command and not sys.flags.safe_path else sys.path[:]
    if systems.IS_WINDOWS:  # There, Python also imports from the top of its own folder.
        paths = [path for path in paths if path not in (sys.prefix, sys.base_prefix)]
    paths += _editable_install_paths()
    real_paths = [
        os.path.realpath(path)
        for path in paths
        if not _is_absolute_and_installed(path) and os.path.exists(path or ".")
    ]
    return [path for path in dict.fromkeys(real_paths) if not is_installed(path)]


def ask_python(python: str, *args: str) -> Any:
    """Run another interpreter, and return the JSON value that it prints, or None if it fails."""
    try:
        process = subprocess.run([python, *args], capture_output=True, check=False, timeout=120)
    except subprocess.TimeoutExpired as error:
        raise JobyardError(f"{python} did not start within {error.timeout:g} s.") from None
    return json.loads(process.stdout) if process.returncode == 0 else None


def _editable_install_paths() -> list[str]:
    """Return the folders of the editable installs that setuptools does not put on `sys.path`."""
    paths: list[str] = []
    for finder in sys.meta_path:
        module_name = getattr(finder, "__module__", "")
        if module_name.startswith("__editable__"):
            package_paths = getattr(sys.modules.get(module_name), "MAPPING", {})
            paths += [os.path.dirname(path) for path in package_paths.values()]
    return paths


@cache
def _is_absolute_and_installed(path: str) -> bool:
    """Cache `is_installed` for absolute paths. A relative one depends on the working folder."""
    return os.path.isabs(path) and is_installed(path)


def is_too_broad(folder: Path) -> bool:
    """Return whether a folder is the user's home or contains it, and so cannot be a project."""
    home = os.path.realpath(os.path.expanduser("~"))
    return relative_to(home, str(folder)) is not None


def _git_root(folder: Path) -> Path | None:
    """Return the root of the nearest git repository that contains a folder, if there is one."""
    for candidate in (folder, *folder.parents):
        # A repository in the home folder holds dotfiles, and is not the project.
        if os.path.exists(f"{candidate}/.git") and not is_too_broad(candidate):
            return candidate
    return None
