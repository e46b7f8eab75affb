"""Pickles as a spec holds them: small ones in the spec itself, and the rest as blobs."""

import base64
import hashlib

from tasks_pkg.model.spec import Function, Spec

_INLINE = 400


def pack(data: bytes, blobs: dict[str, bytes]) -> str:
    """The payload that stands for `data`. If that needs a blob, it is added to `blobs`."""
    if len(data) <= _INLINE:
        return "=" + base64.b64encode(data).decode()
    digest = hashlib.sha256(data).hexdigest()
    blobs[digest] = data
    return digest


def inline(payload: str) -> str | None:
    """Its base64, unless it is the name of a blob."""
    return payload[1:] if payload[0] == "=" else None


def blobs_of(spec: Spec) -> list[str]:
    target = spec.target
    pickles = (target.call, *target.overrides) if isinstance(target, Function) else ()
    return [payload for payload in pickles if inline(payload) is None]
