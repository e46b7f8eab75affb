"""A spec is stored in two parts: a template that many jobs share, and the job's own overrides."""

import hashlib
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct, structs

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.spec import Dependency, Function, Spec


class SpecOverrides(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The parts of a spec that differ from job to job in a batch."""

    params: dict[str, Any]
    pickles: tuple[str, ...] = ()
    """A function's call, and then the overrides of its arguments."""
    identity: dict[str, str] = {}
    after: tuple[Dependency, ...] = ()
    parent: str | None = None


class SpecParts(NamedTuple):
    """A spec as it is stored."""

    template: bytes
    overrides: bytes

    @property
    def template_name(self) -> str:
        return _name_of(self.template)


def split(spec: Spec) -> SpecParts:
    target = spec.target
    pickles: tuple[str, ...] = ()
    if isinstance(target, Function):
        pickles = (target.call, *target.overrides)
        target = structs.replace(target, call="", overrides=())
    own_identity: dict[str, str] = {}
    shared_identity: dict[str, str] = {}
    for name, digest in spec.identity.items():
        identity = own_identity if name.startswith("params.") else shared_identity
        identity[name] = digest
    template = structs.replace(
        spec, target=target, params={}, after=(), parent=None, identity=shared_identity
    )
    if isinstance(style := spec.options.flags, str):
        options = structs.replace(spec.options, flags=True)
        template = structs.replace(template, options=options, stored_flag_style=style)
    overrides = SpecOverrides(spec.params, pickles, own_identity, spec.after, spec.parent)
    return SpecParts(encode(template), encode(overrides))


def join(parts: SpecParts) -> Spec:
    template, overrides = _decode_template(parts.template), decode(parts.overrides, SpecOverrides)
    target = template.target
    if overrides.pickles:
        target = structs.replace(target, call=overrides.pickles[0], overrides=overrides.pickles[1:])
    return structs.replace(
        template,
        target=target,
        params=overrides.params,
        after=overrides.after,
        parent=overrides.parent,
        identity=template.identity | overrides.identity,
    )


@lru_cache(maxsize=32)
def _name_of(template: bytes) -> str:
    return hashlib.sha256(template).hexdigest()[:24]


@lru_cache(maxsize=32)
def _decode_template(template: bytes) -> Spec:
    spec = decode(template, Spec)
    if spec.stored_flag_style:
        options = structs.replace(spec.options, flags=spec.stored_flag_style)
        return structs.replace(spec, options=options, stored_flag_style=None)
    return spec
