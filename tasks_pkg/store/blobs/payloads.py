"""How a spec holds a pickle: a small one in the spec itself, and a large one as a blob's name."""

import base64
import hashlib

from tasks_pkg.model.spec import Function, Spec

_MAX_INLINE = 400


def pack(data: bytes, blobs: dict[str, bytes]) -> str:
    """Return the payload that stands for `data`. If that needs a blob, add it to `blobs`."""
    if len(data) <= _MAX_INLINE:
        return "=" + base64.b64encode(data).decode()
    digest = hashlib.sha256(data).hexdigest()
    blobs[digest] = data
    return digest


def inline(payload: str) -> str | None:
    """Return a payload's base64, or None if it is the name of a blob."""
    return payload[1:] if payload[0] == "=" else None


def pickles_of(spec: Spec) -> list[str]:
    """Return the names of the blobs that hold a job's function and arguments."""
    target = spec.target
    pickles = (target.call, *target.overrides) if isinstance(target, Function) else ()
    return [payload for payload in pickles if inline(payload) is None]


def blobs_of(spec: Spec) -> list[str]:
    """Return the names of the blobs that hold a job's function, arguments and environment."""
    request = spec.environment
    return [*pickles_of(spec), *((request.name, *request.wheels) if request else ())]
