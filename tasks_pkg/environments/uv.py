"""Runs uv, which does all the resolving and installing, with this machine's own configuration.

`jobyard add` uses this module on a node that has no other package than platformdirs yet.
"""

import configparser
import contextlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from tasks_pkg.environments.credentials import passwords_in, without_credentials
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.systems import IS_WINDOWS
from tasks_pkg.model.values.text import one_line

if TYPE_CHECKING:
    from tasks_pkg.settings import Settings

_TIMEOUT = 600
_INDEX_VARIABLES = "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"
_ERROR = re.compile(r"^\s*(?:error:|\N{MULTIPLICATION SIGN}).*", re.MULTILINE | re.DOTALL)


def program() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def variables() -> dict[str, str]:
    """Return uv's variables. A machine that has configured no index for uv keeps those of pip."""
    from_pip = {"UV_FIND_LINKS": ",".join(_pip_setting("find-links"))}
    if not _has_own_indexes():
        from_pip["UV_INDEX_URL"] = " ".join(_pip_setting("index-url"))
        from_pip["UV_EXTRA_INDEX_URL"] = " ".join(_pip_setting("extra-index-url"))
    return {
        # As with pip, an index that has a package does not hide other indexes' versions of it.
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        **{name: value for name, value in from_pip.items() if value},
        **os.environ,
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
    }


def _has_own_indexes() -> bool:
    folders = ["/etc/uv", platformdirs.site_config_dir("uv"), platformdirs.user_config_dir("uv")]
    files = [
        Path(os.environ.get("UV_CONFIG_FILE", "/")),
        *(Path(folder, "uv.toml") for folder in folders),
    ]
    has_file = any(file.is_file() and b"index" in file.read_bytes() for file in files)
    return has_file or any(map(os.environ.get, _INDEX_VARIABLES))


def _pip_setting(name: str) -> list[str]:
    """Return the places that one of pip's settings lists, from its variable or else its files."""
    config = configparser.RawConfigParser()
    file = "pip.ini" if IS_WINDOWS else "pip.conf"
    folders = [platformdirs.site_config_dir("pip", False), "/etc", os.path.expanduser("~/.pip")]
    folders.append(platformdirs.user_config_dir("pip", False, roaming=True))
    files = [f"{folder}/{file}" for folder in folders]
    with contextlib.suppress(configparser.Error, UnicodeError):  # Pip cannot use it either.
        config.read([*files, os.environ.get("PIP_CONFIG_FILE", "")])
    in_files = config.get("install", name, fallback=config.get("global", name, fallback=""))
    value = os.environ.get(f"PIP_{name.upper().replace('-', '_')}", in_files)
    return list(filter(is_reachable, value.split()))


def source_flags(settings: "Settings") -> list[str]:
    """Return the flags that confine uv to the machine's folder of wheels, if it has one."""
    return ["--no-index", "--find-links", str(settings.wheels)] if settings.wheels else []


def is_reachable(location: str) -> bool:
    """Return whether an index or a folder of wheels is on the network, or else on this machine."""
    path = location.removeprefix("file://")
    return "://" in path or os.path.exists(path)


def error_in(output: str) -> str:
    """Return uv's own account of a failure, on one line."""
    error = _ERROR.search(output)
    text = re.sub(
        r"[\u2500-\u25b6\N{MULTIPLICATION SIGN}]|^error:", " ", error[0] if error else output
    )
    return one_line(without_credentials(text), 400)


def run(
    arguments: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    failure: str,
    stdin: str = "",
    own_program: str | None = None,
) -> str:
    """Return what uv prints. If it fails, raise an error that starts with `failure`."""
    try:
        done = subprocess.run(
            [own_program or program(), *arguments],
            cwd=folder,
            env={"UV_HTTP_RETRIES": "1", **env},  # Someone is waiting, perhaps offline.
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(f"{failure} uv did not finish within {_TIMEOUT} s.") from None
    if done.returncode:
        said = done.stderr
        for password in filter(None, passwords_in(env)):
            said = said.replace(password, "***")
        raise InvalidInput(f"{failure} uv says: {error_in(said)}")
    return done.stdout
