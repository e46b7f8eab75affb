"""What git knows of a project. Without git, or outside a repository, that is nothing."""

import os
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple


class Repository(NamedTuple):
    commit: str | None = None
    tracked_but_ignored: frozenset[str] = frozenset()
    """Files that are tracked although an ignore rule matches them."""
    exclude_files: tuple[Path, ...] = ()
    """The user's and the repository's private ignore lists."""


def inspect_repository(root: Path) -> Repository:
    if not os.path.exists(f"{root}/.git"):
        return Repository()
    git = root / ".git"
    if git.is_file():  # A worktree or a submodule.
        git = root / git.read_text(errors="replace").removeprefix("gitdir:").strip()
    if not git.is_dir():
        return Repository()
    watched = [git / "HEAD", git / "index", git / "logs" / "HEAD", root / ".gitignore"]
    stats = [path.stat() for path in watched if path.exists()]
    return _ask_git(root, tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats))


@lru_cache(maxsize=8)
def _ask_git(root: Path, _stamps: object) -> Repository:
    def git(*args: str) -> str:
        try:
            done = subprocess.run(["git", *args], cwd=root, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return ""
        return os.fsdecode(done.stdout).removesuffix("\n")

    config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    users = git("config", "--path", "core.excludesFile") or Path(config, "git", "ignore")
    private = git("rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
    forced = git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return Repository(
        commit=git("rev-parse", "--verify", "--quiet", "HEAD") or None,
        tracked_but_ignored=frozenset(filter(None, forced.split("\0"))),
        exclude_files=(root / users, root / private),
    )
