"""Turns redis-py's errors into Jobyard's, and tells an outage from a refusal or a bug."""

import re

from redis import exceptions

from tasks_pkg.model.errors import JobyardError, NewerFormat, PoolFull, PoolUnreachable
from tasks_pkg.model.places.address import Address
from tasks_pkg.network.link import ConnectionLost
from tasks_pkg.store.schema import FORMAT
from tasks_pkg.store.scripting.bundle import Bundle

# redis-py has no class for some of Redis's error codes. The code is not always first: Redis 6.2
# quotes an error that a script met, and redis-py quotes one that a pipeline met.
_CODE = re.compile(r"(?:^|: +-|caused error: )([A-Z]{3,})\b")
_FULL_CODES = ("OOM", "MISCONF")
_OUTAGE_CODES = ("BUSY", "MASTERDOWN", "NOREPLICAS", "READONLY", "UNBLOCKED")
_DENIED_IN_SCRIPT = re.compile("ACL failure|user executing the script")
_SCRIPT_LINE = re.compile(r"@?user_script: ?(\d+)")


class ScriptError(Exception):
    """A Lua script failed, which is a bug in Jobyard. The message names the file and the line."""


def translate(error: exceptions.RedisError, address: Address, script: Bundle | None) -> Exception:
    """Return the error to raise. Only `PoolUnreachable` and `PoolFull` are worth a retry."""
    message = "no answer" if isinstance(error, exceptions.TimeoutError) else str(error).rstrip(".")
    code = match[1] if (match := _CODE.search(message)) else None
    if isinstance(error, exceptions.NoPermissionError) or _DENIED_IN_SCRIPT.search(message):
        return PoolUnreachable(
            f"The user of {address} lacks a permission ({message}). "
            "Its ACL needs: ~* &* +@all -@admin"
        )
    if isinstance(error, exceptions.AuthenticationError):
        return PoolUnreachable(
            f"The pool at {address} did not let us in. Check the user and the password."
        )
    if isinstance(error, exceptions.OutOfMemoryError) or code in _FULL_CODES:
        return PoolFull(f"The pool's Redis at {address} is out of memory or disk: {message}.")
    if (
        not isinstance(error, exceptions.ResponseError)
        or isinstance(error, exceptions.ReadOnlyError | exceptions.MasterDownError)
        or code in _OUTAGE_CODES
    ):
        return PoolUnreachable(
            f"Cannot reach the pool at {address} ({message}). "
            "Check the address, and that its Redis is up."
        )
    if code == "NEWERFORMAT":
        return newer_format(address, int(message.split()[1]))
    if script and _SCRIPT_LINE.search(message):
        return ScriptError(_SCRIPT_LINE.sub(lambda line: script.locate(int(line[1])), message))
    return JobyardError(f"The pool's Redis at {address} refused a command: {message}.")


def is_out_of_memory(error: exceptions.RedisError) -> bool:
    """Tell a lack of memory from a full disk, under which Redis takes no write at all."""
    match = _CODE.search(str(error))
    return isinstance(error, exceptions.OutOfMemoryError) or bool(match and match[1] == "OOM")


def is_lost_connection(error: exceptions.RedisError) -> bool:
    """Return whether the network dropped one connection in silence, while the server is there."""
    return isinstance(error.__context__, ConnectionLost)


def newer_format(address: Address, found: int) -> NewerFormat:
    return NewerFormat(
        f"The pool at {address} has format {found}, and this Jobyard reads format {FORMAT}. "
        "Upgrade Jobyard here."
    )
