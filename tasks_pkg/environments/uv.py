"""Runs uv, which does all the resolving and installing, with this machine's own configuration."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tasks_pkg.environments.credentials import passwords_in, without_credentials
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.text import one_line
from tasks_pkg.settings import Settings

_TIMEOUT = 600
_FROM_PIP = {
    "PIP_INDEX_URL": "UV_INDEX_URL",
    "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL",
}
_ERROR = re.compile(r"^\s*(?:error:|\N{MULTIPLICATION SIGN}).*", re.MULTILINE | re.DOTALL)


def program() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def variables(settings: Settings, own: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return uv's variables. Pip's for indexes count too, unless uv's are set."""
    from_pip = {ours: own[theirs] for theirs, ours in _FROM_PIP.items() if own.get(theirs)}
    if links := own.get("PIP_FIND_LINKS"):
        from_pip["UV_FIND_LINKS"] = ",".join(filter(is_reachable, links.split()))
    return {
        # As with pip, an index that has a package does not hide other indexes' versions of it.
        "UV_INDEX_STRATEGY": "unsafe-first-match",
        **{name: value for name, value in from_pip.items() if value},
        **own,
        # Files are linked from the cache, which must therefore be on the environments' filesystem.
        "UV_CACHE_DIR": str(settings.environments_folder / "cache" / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
    }


def source_flags(settings: Settings) -> list[str]:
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
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], failure: str, stdin: str = ""
) -> str:
    """Return what uv prints. If it fails, raise an error that starts with `failure`."""
    try:
        done = subprocess.run(
            [program(), *arguments],
            cwd=folder,
            env=env,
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
