"""Which folder is the project, and how the submitter's Python sees it."""

import json
import os
import shutil
import site
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.paths import relative_to


class Project(NamedTuple):
    root: Path
    cwd: Path
    """Where the job starts; always within the root."""

    def relative(self, path: str | Path) -> str | None:
        return relative_to(os.path.realpath(path), str(self.root))


def find_project(*, for_command: bool, in_place: bool) -> Project:
    """The git root, else the script's folder. With no script, the working folder stands for it."""
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise InvalidInput("The working folder has been deleted. Go to the project's.") from None
    script = main_script()
    run_as_module = getattr(sys.modules["__main__"], "__spec__", None) is not None
    anchor = script.parent if script and not run_as_module else cwd
    root = _git_root(anchor) or anchor
    if cwd.is_relative_to(root):
        return Project(root, cwd)
    # A command's own words are relative to the working folder.
    if for_command or in_place:
        return Project(_git_root(cwd) or cwd, cwd)
    return Project(root, anchor)


def main_script() -> Path | None:
    """The user's own script. A tool such as pytest, Jupyter or our command is not one."""
    name = getattr(sys.modules["__main__"], "__file__", None)
    if not name or not name.endswith(".py") or not os.path.isfile(name) or is_installed(name):
        return None
    return Path(name).resolve()


def is_installed(path: str) -> bool:
    """Whether a path belongs to this interpreter or to its installed packages."""
    real = os.path.realpath(path)
    return any(relative_to(real, home) for home in _installation_folders())


@cache
def _installation_folders() -> set[str]:
    prefixes = {sys.prefix, sys.base_prefix, sys.exec_prefix, site.getuserbase()}
    homes = [os.path.join(prefix, part) for prefix in prefixes for part in ("lib", "lib64", "bin")]
    return set(map(os.path.realpath, [*homes, str(Path(__file__).parents[1])]))


def interpreter(*, for_command: bool) -> str:
    """This one, unless it only exists to hold our command, as under pipx or `uv tool`."""
    markers = ("pipx_metadata.json", "uv-receipt.toml")
    if for_command and any(Path(sys.prefix, marker).exists() for marker in markers):
        return shutil.which("python") or shutil.which("python3") or sys.executable
    return sys.executable


def import_paths(python: str, *, for_command: bool) -> list[str]:
    """Where the submitter imports from, besides the interpreter's own folders."""
    if python != sys.executable:
        code = "import json, sys; print(json.dumps([p for p in sys.path[1:] if not p.startswith("
        code += "(sys.prefix + '/lib', sys.base_prefix + '/lib'))]))"
        asked = subprocess.run([python, "-c", code], capture_output=True, check=False)
        return list(json.loads(asked.stdout)) if asked.returncode == 0 else []
    # The first is the submitting script's folder, and a command's script has its own.
    paths = sys.path[1:] if for_command and not sys.flags.safe_path else sys.path[:]
    # Some editable installs of setuptools map packages to folders without touching sys.path.
    for finder in sys.meta_path:
        if (name := getattr(finder, "__module__", "")).startswith("__editable__"):
            paths += map(os.path.dirname, getattr(sys.modules.get(name), "MAPPING", {}).values())
    paths = [path for path in paths if not _is_always_installed(path)]
    found = (os.path.realpath(path) for path in paths if os.path.exists(path or "."))
    return [path for path in dict.fromkeys(found) if not is_installed(path)]


@cache
def _is_always_installed(path: str) -> bool:
    return os.path.isabs(path) and is_installed(path)


def is_too_broad(folder: Path) -> bool:
    """Whether it is the user's home, or holds it."""
    return relative_to(os.path.realpath(os.path.expanduser("~")), str(folder)) is not None


def _git_root(folder: Path) -> Path | None:
    for each in (folder, *folder.parents):
        # A home that is a repository holds dotfiles; it is not the project.
        if os.path.exists(f"{each}/.git") and not is_too_broad(each):
            return each
    return None
