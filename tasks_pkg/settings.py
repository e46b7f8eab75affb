"""Loads Jobyard's settings.

Each setting comes from its JOBYARD_* variable if that is set, otherwise from the same name in the
user's config file, and otherwise from its default.
"""

import contextlib
import getpass
import hashlib
import os
import platform
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from tasks_pkg.model.environment import MINE, NODE
from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.places.systems import IS_LINUX
from tasks_pkg.model.pool.owners import check_owner
from tasks_pkg.model.values.text import decode_text, one_line
from tasks_pkg.model.values.units import GB, parse_duration, parse_size

_Parser = Callable[[object, str], Any]
"""Takes a setting's value and its source, for error messages, and returns the checked value."""


@dataclass(frozen=True)
class Settings:
    """The settings of one process. docs/reference/api.md describes each of them."""

    url: Address | None = None
    home: Path = field(default_factory=lambda: platformdirs.user_data_path("jobyard"))
    files: str | None = field(default=None, repr=False)
    redis_files_limit: int = 1 * GB
    redis_total_limit: int = 4 * GB
    code_cache_limit: int = 5 * GB
    environment: str = NODE
    environments_limit: int = 50 * GB
    wheels: Path | None = None
    build_timeout: float = 7200.0
    lease: float = 20.0
    stall_limit: float = 600.0
    monitor_period: float = 1.0
    outside_signals: bool = True
    queue_order: str = "listed"
    cpus: float | None = None
    memory: int | None = None
    gpus: dict[str, int] | None = None
    """The memory of each GPU by its index. 0 means that NVML is asked for it."""
    max_waiting: int | None = None
    user: str | None = None
    ssh: str = "ssh"

    @property
    def owner(self) -> str:
        """The name that submitted jobs are recorded under."""
        if self.user:
            return self.user
        try:
            return one_line(getpass.getuser(), 200)
        except (KeyError, OSError):  # A container's user may have no name.
            return f"uid {os.getuid()}"

    @property
    def address(self) -> Address:
        """The address to connect to. The embedded pool's includes its password, if it has one."""
        if self.is_embedded:
            with contextlib.suppress(OSError):
                password = quote(self.password_file.read_text().strip(), safe="")
                return Address.parse(f"redis+socket://:{password}@{self.socket}")
        return self.url or self.embedded_address

    @property
    def is_embedded(self) -> bool:
        """Whether these settings lead to the embedded pool, by default or by its address."""
        return IS_LINUX and self.url in (None, self.embedded_address)

    @property
    def embedded_address(self) -> Address:
        """The embedded pool's address, without a password."""
        return Address.parse(f"redis+socket://{self.socket}")

    @property
    def environments_folder(self) -> Path:
        """The folder of built environments. A home may be shared by machines of different kinds."""
        return self.home / "environments" / platform.machine()

    @property
    def served_folders(self) -> list[str]:
        """The folders that a file server here would serve. New files go to the first."""
        default = str(self.home / "files")
        return [self.files, default] if self.files and self.files.startswith("/") else [default]

    @property
    def password_file(self) -> Path:
        """The embedded pool's password file, which exists while it is open to other machines."""
        return self.home / "pool" / "password"

    @property
    def socket(self) -> Path:
        """The path of the embedded pool's socket.

        The socket is in /tmp if the home's path is too long for a socket or unfit for a URL.
        TMPDIR is ignored, because every process that has this home must find the same socket.
        """
        home = os.path.realpath(self.home)
        if re.fullmatch(r"[\w./+-]{1,80}", home, re.ASCII):
            return Path(home, "pool", "redis.sock")
        name = hashlib.sha256(os.fsencode(home)).hexdigest()[:16]
        return Path(f"/tmp/jobyard-{os.getuid()}/{name}.sock")

    @classmethod
    def load(cls) -> "Settings":
        """Read the settings from the config file and the environment, and check them."""
        path = config_path()
        values = _read_config_file(path)
        sources = {name: f"{name} in {path}" for name in values}
        for name in _PARSERS:
            variable = f"JOBYARD_{name.upper()}"
            if value := os.environ.get(variable):
                values[name] = value
                sources[name] = variable
        return cls(**{name: _PARSERS[name](values[name], sources[name]) for name in values})


def config_path() -> Path:
    """Return the path of the config file.

    If JOBYARD_HOME is set, the file is in that folder. A separate home therefore never reaches the
    pool that the user's usual config file names.
    """
    if home := os.environ.get("JOBYARD_HOME"):
        return _parse_folder(home, "JOBYARD_HOME") / "config.toml"
    return platformdirs.user_config_path("jobyard") / "config.toml"


def _read_config_file(path: Path) -> dict[str, Any]:
    """Return the file's unchecked values by the name of their setting.

    A key may be in any case, have dashes for underscores, and start with JOBYARD_.
    """
    values = {}
    for key, value in _read_toml(path).items():
        name = key.lower().replace("-", "_").removeprefix("jobyard_")
        if name not in _PARSERS:
            raise InvalidInput(f"{path} has no setting {key!r}. {suggest(name, _PARSERS)}")
        if name in values:
            raise InvalidInput(f"{path} sets {name!r} twice. Keep one.")
        values[name] = value
    return values


def _read_toml(path: Path) -> dict[str, Any]:
    """Return the table in a TOML file, which is empty if the file does not exist."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None

    import tomllib

    text = decode_text(data, path)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InvalidInput(f'{path} is not TOML: {error}. Write lines like url = "...".') from None


def _parse_address(value: object, source: str) -> Address:
    try:
        return Address.parse(value)
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def _parse_folder(value: object, source: str) -> Path:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{source}={value!r} is not a path. Give a folder's path, in quotes.")
    return Path(os.path.abspath(os.path.expanduser(value)))


def _parse_file_store(value: object, source: str) -> str:
    """Return a URL unchanged, and a folder as an absolute path."""
    if isinstance(value, str) and "://" in value:
        return value
    return str(_parse_folder(value, source))


def _parse_command(value: object, source: str) -> str:
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and shlex.split(value.replace("\\", "/")):
            return value.strip()
    raise InvalidInput(f'{source}={value!r:.200} is not a command. Give one like "ssh -i key".')


def _parse_period(value: object, source: str) -> float:
    seconds = parse_duration(value, source)
    if seconds < 0.001:
        raise InvalidInput(f"{source}={value!r} is too short. Give 1ms or more.")
    return seconds


def _parse_gpus(value: object, source: str) -> dict[str, int]:
    """Parse "none", or GPUs written as INDEX or INDEX:SIZE, in a list or with commas between."""
    if str(value).lower() == "none":
        return {}
    entries = value if isinstance(value, list) else str(value).split(",")
    gpus: dict[str, int] = {}
    for entry in entries:
        digits, _, size = str(entry).strip().partition(":")
        index = str(int(digits)) if digits.isdecimal() else None
        if index is None or index in gpus:
            raise InvalidInput(
                f"{source}={value!r} is not a list of distinct GPUs. "
                "Give indexes such as 0,1, or with sizes such as 0:24GB,1:24GB, or none."
            )
        gpus[index] = parse_size(size, source) if size else 0
    return gpus


def _positive_parser(number_type: Callable[[str], float]) -> _Parser:
    """Return a parser for numbers of this type that are above 0 and below a million."""

    def parse(value: object, source: str) -> float:
        with contextlib.suppress(ValueError):
            number = number_type(str(value))
            if 0 < number < 10**6:
                return number
        raise InvalidInput(f"{source}={value!r} is invalid. Give a number above 0, such as 4.")

    return parse


def _choice_parser(choices: dict[str, Any]) -> _Parser:
    """Return a parser that looks a word up in `choices`, whatever its case."""

    def parse(value: object, source: str) -> Any:
        word = str(value).lower()
        if word not in choices:
            raise InvalidInput(f"{source}={value!r} is not known. {suggest(word, choices)}")
        return choices[word]

    return parse


_BOOLEANS = {
    **dict.fromkeys(["1", "true", "yes", "on"], True),
    **dict.fromkeys(["0", "false", "no", "off"], False),
}
_PARSERS: dict[str, _Parser] = {
    "url": _parse_address,
    "home": _parse_folder,
    "files": _parse_file_store,
    "redis_files_limit": parse_size,
    "redis_total_limit": parse_size,
    "code_cache_limit": parse_size,
    "environment": _choice_parser({NODE: NODE, MINE: MINE}),
    "environments_limit": parse_size,
    "wheels": _parse_folder,
    "build_timeout": _parse_period,
    "lease": _parse_period,
    "stall_limit": _parse_period,
    "monitor_period": _parse_period,
    "outside_signals": _choice_parser(_BOOLEANS),
    "cpus": _positive_parser(float),
    "memory": parse_size,
    "gpus": _parse_gpus,
    "max_waiting": _positive_parser(int),
    "user": check_owner,
    "ssh": _parse_command,
    "queue_order": _choice_parser({"listed": "listed", "turns": "turns"}),
}
