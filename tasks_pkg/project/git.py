"""Asks git about a project. The answers are empty without git, or outside a repository."""

import os
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.places.paths import folders_of
from tasks_pkg.project.fingerprint import stamp_of

_TIMEOUT = 120
_NO_SUCH_VALUE = 1
"""Git exits with this code if a setting or a commit does not exist, and with 128 on an error."""


class Repository(NamedTuple):
    """Holds what a snapshot needs to know about a git repository."""

    commit: str | None = None
    tracked: frozenset[str] = frozenset()
    """The files that git tracks, and the folders above them. Ignore rules do not apply to these."""
    exclude_files: tuple[Path, ...] = ()
    """The user's global ignore file, and the repository's `info/exclude`."""


def inspect_repository(root: Path) -> Repository:
    """Describe the repository at `root`, or raise `JobyardError` if git cannot read it.

    The answer is cached until HEAD, the index or the repository's settings change.
    """
    if not os.path.exists(f"{root}/.git"):
        return Repository()
    git_dir = _git_dir(root)
    watched = [git_dir / name for name in ("HEAD", "index", "logs/HEAD", "config")]
    statuses = [path.stat() for path in watched if os.path.exists(path)]
    stamps = tuple(map(stamp_of, statuses))
    return _ask_git(root, stamps)


def inspect_nested_repository(root: Path) -> Repository:
    """Describe a repository in the project. Git takes one that is gone for a plain folder.

    A copy of a submodule or of a worktree has such a `.git` file, which leads nowhere.
    """
    git_dir = _git_dir(root)
    is_gone = git_dir != root / ".git" and not os.path.exists(git_dir / "HEAD")
    return Repository() if is_gone else inspect_repository(root)


def uncommitted_paths(root: Path) -> dict[str, str]:
    """Return git's two letters of status for each path that differs from the repository's commit.

    A new folder is listed alone, with a slash at its end.
    """
    flags = "--porcelain", "-z", "--no-renames", "--untracked-files=normal"
    lines = _git(root, "status", *flags).split("\0")[:-1]
    return {line[3:]: line[:2] for line in lines}


def _git_dir(root: Path) -> Path:
    git_dir = root / ".git"
    if git_dir.is_file():  # In a worktree or a submodule, this file names the real folder.
        return root / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
    return git_dir


@lru_cache(maxsize=8)
def _ask_git(root: Path, _stamps: object) -> Repository:
    """Run git to describe a repository. `_stamps` is only there to invalidate the cached answer."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    default_excludes = Path(config_home, "git", "ignore")
    user_excludes = _git(root, "config", "--path", "core.excludesFile") or default_excludes
    if _is_only_a_marker(root / ".git"):
        return Repository(exclude_files=(root / user_excludes, root / ".git/info/exclude"))
    local_excludes = _git(root, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
    files = _git(root, "ls-files", "-z", "--cached").split("\0")[:-1]
    return Repository(
        commit=_git(root, "rev-parse", "--verify", "--quiet", "HEAD") or None,
        tracked=frozenset(files).union(*map(folders_of, files)),
        exclude_files=(root / user_excludes, root / local_excludes),
    )


def _is_only_a_marker(git_dir: Path) -> bool:
    """Return whether a `.git` folder marks a project's root, and holds no repository."""
    return git_dir.is_dir() and os.access(git_dir, os.X_OK) and not (git_dir / "objects").exists()


def _git(root: Path, *args: str) -> str:
    """Return the output of a git command, which is empty if git is not installed."""
    try:
        # Without that flag, `git status` locks the index, and the user's own git could fail.
        process = subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=root,
            capture_output=True,
            check=False,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise JobyardError(
            f"`git {args[0]}` did not finish in {root} within {_TIMEOUT} s. Try it there by hand."
        ) from None
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise JobyardError(f"Cannot run git in {root}: {error.strerror}.") from None
    if process.returncode not in (0, _NO_SUCH_VALUE):
        said = process.stderr.decode(errors="replace").strip()
        raise JobyardError(
            f"Git cannot read the repository at {root}. `git {args[0]}` said:\n"
            f"{said or f'nothing, and exited with code {process.returncode}.'}"
        )
    return os.fsdecode(process.stdout).removesuffix("\n")
