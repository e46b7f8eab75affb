"""A spec is stored in two parts: a mold, which jobs share, and the little that is its own."""

import hashlib
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.spec import Dependency, Function, Spec


class SpecOverrides(Struct, frozen=True, array_like=True, omit_defaults=True):
    params: dict[str, Any]
    pickles: tuple[str, ...] = ()
    """A function's call, and then its overrides."""
    identity: dict[str, str] = {}
    after: tuple[Dependency, ...] = ()
    parent: str | None = None


def split(spec: Spec) -> tuple[bytes, bytes]:
    target = spec.target
    pickles: tuple[str, ...] = ()
    if isinstance(target, Function):
        pickles = (target.call, *target.overrides)
        target = structs.replace(target, call="", overrides=())
    own: dict[str, str] = {}
    shared: dict[str, str] = {}
    for name, digest in spec.identity.items():
        (own if name.startswith("params.") else shared)[name] = digest
    mold = Spec(target, spec.origin, spec.options, identity=shared, custom_key=spec.custom_key)
    return encode(mold), encode(SpecOverrides(spec.params, pickles, own, spec.after, spec.parent))


def name_of(mold: bytes) -> str:
    return hashlib.sha256(mold).hexdigest()[:24]


def join(mold: bytes, text: bytes) -> Spec:
    spec, own = _decoded(mold), decode(text, SpecOverrides)
    target = spec.target
    if own.pickles:
        target = structs.replace(target, call=own.pickles[0], overrides=own.pickles[1:])
    return structs.replace(
        spec,
        target=target,
        params=own.params,
        after=own.after,
        parent=own.parent,
        identity=spec.identity | own.identity,
    )


@lru_cache(maxsize=32)
def _decoded(mold: bytes) -> Spec:
    return decode(mold, Spec)
