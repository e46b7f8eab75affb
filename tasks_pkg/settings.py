"""Settings: a JOBYARD_* variable, else the same name in the user's config file, else a default."""

import contextlib
import getpass
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.values.address import Address
from tasks_pkg.model.values.text import decode_text, one_line
from tasks_pkg.model.values.units import GB, parse_duration, parse_size


@dataclass(frozen=True)
class Settings:
    url: Address | None = None
    home: Path = field(default_factory=lambda: platformdirs.user_data_path("jobyard"))
    files: str | None = field(default=None, repr=False)
    redis_files_limit: int = 1 * GB
    code_cache_limit: int = 5 * GB
    lease: float = 20.0
    monitor_period: float = 1.0
    outside_signals: bool = True
    queue_order: str = "listed"
    cpus: float | None = None
    memory: int | None = None
    gpus: dict[str, int] | None = None
    """Each card's memory by its index, or 0 where that is left to NVML."""
    max_waiting: int | None = None
    user: str | None = None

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
        """The configured pool's, or else the embedded pool's, with its password if it has one."""
        if self.is_embedded:
            with contextlib.suppress(OSError):
                password = quote(self.password_file.read_text().strip(), safe="")
                return Address.parse(f"redis+socket://:{password}@{self.socket}")
        return self.url or self.embedded_address

    @property
    def is_embedded(self) -> bool:
        return self.url in (None, self.embedded_address)

    @property
    def embedded_address(self) -> Address:
        return Address.parse(f"redis+socket://{self.socket}")

    @property
    def password_file(self) -> Path:
        """It exists while the embedded pool is open to other machines."""
        return self.home / "pool" / "password"

    @property
    def socket(self) -> Path:
        """The embedded pool's. A home that is too long for a socket, or unfit for a URL, gets one
        in /tmp: not in TMPDIR, since every process that has this home must find the same."""
        home = os.path.realpath(self.home)
        if re.fullmatch(r"[\w./+-]{1,80}", home, re.ASCII):
            return Path(home, "pool", "redis.sock")
        name = hashlib.sha256(os.fsencode(home)).hexdigest()[:16]
        return Path(f"/tmp/jobyard-{os.getuid()}/{name}.sock")

    @classmethod
    def load(cls) -> "Settings":
        path = config_path()
        found = {name: (value, f"{name} in {path}") for name, value in _read_config_file(path).items()}
        for name in _PARSERS:
            if value := os.environ.get(variable := f"JOBYARD_{name.upper()}"):
                found[name] = (value, variable)
        return cls(**{name: _PARSERS[name](*given) for name, given in found.items()})


def config_path() -> Path:
    """A JOBYARD_HOME has a config file of its own, so that it shuts the user's pool out."""
    if home := os.environ.get("JOBYARD_HOME"):
        return _parse_folder(home, "JOBYARD_HOME") / "config.toml"
    return platformdirs.user_config_path("jobyard") / "config.toml"


def _read_config_file(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None

    import tomllib

    try:
        table = tomllib.loads(decode_text(data))
    except ValueError as error:
        raise InvalidInput(f'{path} is not TOML: {error}. Write lines like url = "...".') from None
    values = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_").removeprefix("jobyard_")
        if name not in _PARSERS:
            raise InvalidInput(f"{path} has no setting {key!r}. {suggest(name, _PARSERS)}")
        if name in values:
            raise InvalidInput(f"{path} sets {name!r} twice. Keep one.")
        values[name] = value
    return values


def _parse_address(value: object, what: str) -> Address:
    try:
        return Address.parse(value)
    except InvalidInput as error:
        raise InvalidInput(f"{what}: {error}") from None


def _parse_folder(value: object, what: str) -> Path:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what}={value!r} is not a path. Give a folder's, in quotes.")
    return Path(os.path.abspath(os.path.expanduser(value)))


def _parse_file_store(value: object, what: str) -> str:
    return value if isinstance(value, str) and "://" in value else str(_parse_folder(value, what))


def _parse_user(value: object, what: str) -> str:
    name = value.strip() if isinstance(value, str) else ""
    if not name or len(name) > 200 or not name.isprintable():
        raise InvalidInput(f"{what}={value!r:.80} is not a name. Give 1 to 200 characters of text.")
    return name


def _parse_period(value: object, what: str) -> float:
    if (seconds := parse_duration(value, what)) < 0.001:
        raise InvalidInput(f"{what}={value!r} is too short. Give 1ms or more.")
    return seconds


def _positive_parser(kind: Callable[[str], float]) -> Callable[[object, str], float]:
    def parse(value: object, what: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < (number := kind(str(value))) < 10**6:
                return number
        raise InvalidInput(f"{what}={value!r} will not do. Give a number above 0, such as 4.")

    return parse


def _parse_gpus(value: object, what: str) -> dict[str, int]:
    gpus: dict[str, int] = {}
    words = value if isinstance(value, list) else str(value).split(",")
    for word in [] if str(value).lower() == "none" else words:
        index, _, size = str(word).strip().partition(":")
        if not index.isdecimal() or str(int(index)) in gpus:
            raise InvalidInput(f"{what}={value!r} will not do. Give 0,1 or 0:24GB,1:24GB or none.")
        gpus[str(int(index))] = parse_size(size, what) if size else 0
    return gpus


def _choice_parser(choices: dict[str, Any]) -> Callable[[object, str], Any]:
    def parse(value: object, what: str) -> Any:
        if (word := str(value).lower()) not in choices:
            raise InvalidInput(f"{what}={value!r} is not known. {suggest(word, choices)}")
        return choices[word]

    return parse


_PARSERS: dict[str, Callable[[object, str], Any]] = {
    "url": _parse_address,
    "home": _parse_folder,
    "files": _parse_file_store,
    "redis_files_limit": parse_size,
    "code_cache_limit": parse_size,
    "lease": _parse_period,
    "monitor_period": _parse_period,
    "outside_signals": _choice_parser(
        dict.fromkeys(["1", "true", "yes", "on"], True)
        | dict.fromkeys(["0", "false", "no", "off"], False)
    ),
    "cpus": _positive_parser(float),
    "memory": parse_size,
    "gpus": _parse_gpus,
    "max_waiting": _positive_parser(int),
    "user": _parse_user,
    "queue_order": _choice_parser({"listed": "listed", "turns": "turns"}),
}
