"""Keeps the credentials of package indexes out of the pool, of logs and of jobs."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

# An SSH address has a user's name, which is no secret. Conda puts a token in the path.
_LOGIN = re.compile(r"(?<=://)(?<!ssh://)([^/\s]+)@|(?<=ssh://)([^/\s]*:[^/\s]*)@")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+)/t/[^/\s]+(?=/)")
_OF_INSTALLERS = ("UV_", "PIP_", "CONDA_", "MAMBA_", "RATTLER_", "POETRY_")
_HOLDS_A_CREDENTIAL = re.compile(r".*_(USERNAME|PASSWORD|TOKEN)(_.*)?")


def without_credentials(text: str) -> str:
    """Remove the logins from all the URLs in some text."""
    return _CONDA_TOKEN.sub(r"\1", _LOGIN.sub("", text))


def variables_without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    """Return these variables without what would let an installer log in."""
    return {
        name: without_credentials(value) if name.startswith(_OF_INSTALLERS) else value
        for name, value in variables.items()
        if not _is_credential(name)
    }


def passwords_in(variables: Mapping[str, str]) -> Iterator[str]:
    """Yield the passwords and tokens that installers are given by these variables."""
    for name, value in variables.items():
        if _is_credential(name) and "_USERNAME" not in name:
            yield value
        elif name.startswith(_OF_INSTALLERS):
            for login in _LOGIN.finditer(value):
                yield unquote((login[1] or login[2]).rpartition(":")[2])


def _is_credential(name: str) -> bool:
    return name.startswith(_OF_INSTALLERS) and bool(_HOLDS_A_CREDENTIAL.fullmatch(name))
