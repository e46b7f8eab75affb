"""Defines the rules for what is not shipped: the user's ignore files, and the safe defaults."""

import contextlib
import fnmatch
import os
import re
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import with_slashes
from tasks_pkg.model.values.text import decode_text

GITIGNORE = ".gitignore"
JOBYARDIGNORE = ".jobyardignore"
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def _any_of(patterns: str) -> re.Pattern[str]:
    """Compile globs that are separated by spaces into one regex, which ignores case."""
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE)


_CLUTTER = _any_of(
    ".git .hg .svn __pycache__ .ipynb_checkpoints .mypy_cache .pytest_cache .ruff_cache .DS_Store"
)
_SECRET = _any_of(
    ".env .env.* *.env .envrc *.pem *.key *.p12 *.pfx *.ppk *.keystore *.jks id_rsa* id_dsa* "
    "id_ecdsa* id_ed25519* .ssh .aws .gnupg .kube .netrc .pypirc .npmrc .pgpass .git-credentials "
    "credentials.json client_secret*.json service[-_]account*.json kaggle.json "
    "secrets.json secrets.toml secrets.yaml secrets.yml"
)
_NOT_SECRET = _any_of("*.example *.sample *.template *.pub *.py")
_SOURCE = _any_of(
    "*.py *.pyi *.pyx *.sh *.r *.jl *.c *.h *.cc *.cpp *.hpp *.cu *.rs *.go *.java *.js *.ts *.m "
    "*.f90 *.lua *.pl *.rb *.bash *.zsh *.slurm *.sbatch *.pbs *.mk Makefile"
)


def is_clutter(name: str) -> bool:
    """Return whether a name is that of version control data or of a tool's cache.

    These are left out without telling the user.
    """
    return _CLUTTER.match(name) is not None


def is_secret(name: str) -> bool:
    """Return whether a file or folder with this name is likely to hold credentials."""
    return _SECRET.match(name) is not None and _NOT_SECRET.match(name) is None


def is_source(name: str) -> bool:
    """Return whether a file's name marks it as source code, in any common language."""
    return _SOURCE.match(name) is not None


def is_package_metadata(path: str) -> bool:
    """Return whether a path is in the folder that setuptools leaves beside an editable package.

    Python takes the package's version and entry points from there, even if the folder is empty.
    """
    return ".egg-info/" in path


def is_environment(folder: str) -> bool:
    """Return whether a folder holds installed packages, as a virtualenv or `node_modules` does."""
    if with_slashes(folder).endswith(("/node_modules", "/.tox", "/.nox", "/.pixi")):
        return True
    return any(os.path.exists(os.path.join(folder, marker)) for marker in ENVIRONMENT_MARKERS)


def is_report(entry: os.DirEntry[str]) -> bool:
    """Return whether a file is one of Jobyard's own reports, which takes megabytes."""
    if not (entry.name.endswith(".html") and entry.is_file()):
        return False
    with contextlib.suppress(OSError), open(entry, "rb") as file:
        return b'<meta name="generator" content="Jobyard">' in file.read(200)
    return False


class Match(Enum):
    """Says what the rules in ignore files make of a path."""

    IGNORED = auto()
    INCLUDED = auto()
    """A rule that starts with "!" brings the path back."""
    NONE = auto()
    """No rule matches the path."""


class Rules(NamedTuple):
    """Holds the ignore files of one kind that apply in a folder."""

    layers: tuple[tuple[str, GitIgnoreSpec], ...] = ()
    """Each file's folder, as a prefix of paths, and its patterns. A later file takes precedence."""

    def with_file(self, file: Path, prefix: str) -> "Rules":
        """Return these rules plus those in `file`, if it exists, for the paths under `prefix`."""
        try:
            data = file.read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return self
        except OSError as error:
            raise InvalidInput(f"Cannot read {file}: {error.strerror}.") from None
        return Rules((*self.layers, (prefix, _compile(decode_text(data, file)))))

    def match(self, path: str) -> Match:
        """Return what the last rule that matches a path says. A folder's path ends with a slash."""
        for prefix, spec in reversed(self.layers):
            ignored = spec.check_file(path.removeprefix(prefix)).include
            if ignored is not None:
                return Match.IGNORED if ignored else Match.INCLUDED
        return Match.NONE


@lru_cache(maxsize=256)
def _compile(text: str) -> GitIgnoreSpec:
    """Parse the content of an ignore file."""
    return GitIgnoreSpec.from_lines(filter(_is_pattern, text.splitlines()))


def _is_pattern(line: str) -> bool:
    """Return whether a line is well formed. Git skips a malformed line, so Jobyard does too."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
