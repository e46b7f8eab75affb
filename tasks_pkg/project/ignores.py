"""The rules for what is not shipped: ignore files, and the safe defaults."""

import fnmatch
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from tasks_pkg.model.errors import InvalidInput

GITIGNORE, JOBYARDIGNORE = ".gitignore", ".jobyardignore"


def _any_of(patterns: str) -> re.Pattern[str]:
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
    "*.f90 *.lua *.pl *.rb Makefile"
)


def is_clutter(name: str) -> bool:
    """Version control and tools' caches, which nobody needs telling about."""
    return _CLUTTER.match(name) is not None


def is_secret(name: str) -> bool:
    return _SECRET.match(name) is not None and _NOT_SECRET.match(name) is None


def is_source(name: str) -> bool:
    return _SOURCE.match(name) is not None


def is_environment(folder: str) -> bool:
    markers = ("pyvenv.cfg", "conda-meta")
    return folder.endswith(("/node_modules", "/.tox", "/.nox", "/.pixi")) or any(
        os.path.exists(os.path.join(folder, marker)) for marker in markers
    )


class Rules(NamedTuple):
    """The ignore files of one kind that apply in a folder, with the folder that each is in."""

    layers: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    def with_file(self, file: Path, prefix: str) -> "Rules":
        try:
            data = file.read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return self
        except OSError as error:
            raise InvalidInput(f"Cannot read {file}: {error.strerror}.") from None
        return Rules((*self.layers, (prefix, _compile(data))))

    def match(self, path: str) -> bool | None:
        """True if ignored, False if brought back with "!", and None if no rule speaks of it."""
        for prefix, spec in reversed(self.layers):
            if (ignored := spec.check_file(path.removeprefix(prefix)).include) is not None:
                return ignored
        return None


@lru_cache(maxsize=256)
def _compile(data: bytes) -> GitIgnoreSpec:
    wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = data.decode("utf-16", "replace") if wide else data.decode("utf-8-sig", "surrogateescape")
    return GitIgnoreSpec.from_lines(filter(_is_pattern, text.splitlines()))


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, so we do."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
