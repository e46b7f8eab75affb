"""Asks git about a project. The answers are empty without git, or outside a repository."""

import os
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import JobyardError

_TIMEOUT = 120


class Repository(NamedTuple):
    """Holds what a snapshot needs to know about a git repository."""

    commit: str | None = None
    tracked_but_ignored: frozenset[str] = frozenset()
    """The files that git tracks although an ignore rule matches them."""
    exclude_files: tuple[Path, ...] = ()
    """The user's global ignore file, and the repository's `info/exclude`."""


def inspect_repository(root: Path) -> Repository:
    """Describe the repository at `root`.

    The answer is cached until HEAD, the index or the top `.gitignore` changes.
    """
    if not os.path.exists(f"{root}/.git"):
        return Repository()
    git_dir = root / ".git"
    if git_dir.is_file():  # In a worktree or a submodule, this file names the real folder.
        git_dir = root / git_dir.read_text(errors="replace").removeprefix("gitdir:").strip()
    if not git_dir.is_dir():
        return Repository()
    watched = [git_dir / "HEAD", git_dir / "index", git_dir / "logs" / "HEAD", root / ".gitignore"]
    statuses = [path.stat() for path in watched if path.exists()]
    stamps = tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses)
    return _ask_git(root, stamps)


@lru_cache(maxsize=8)
def _ask_git(root: Path, _stamps: object) -> Repository:
    """Run git to describe a repository. `_stamps` is only there to invalidate the cached answer."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    default_excludes = Path(config_home, "git", "ignore")
    user_excludes = _git(root, "config", "--path", "core.excludesFile") or default_excludes
    local_excludes = _git(root, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
    ignored = _git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return Repository(
        commit=_git(root, "rev-parse", "--verify", "--quiet", "HEAD") or None,
        tracked_but_ignored=frozenset(path for path in ignored.split("\0") if path),
        exclude_files=(root / user_excludes, root / local_excludes),
    )


def _git(root: Path, *args: str) -> str:
    """Return the output of a git command, or an empty string if it fails or git is missing."""
    try:
        process = subprocess.run(
            ["git", *args], cwd=root, capture_output=True, check=True, timeout=_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise JobyardError(
            f"`git {args[0]}` did not finish in {root} within {_TIMEOUT} s. Try it there by hand."
        ) from None
    except (OSError, subprocess.CalledProcessError):
        return ""
    return os.fsdecode(process.stdout).removesuffix("\n")
