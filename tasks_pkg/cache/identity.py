"""A job's identity: a digest of each thing that its cache key covers, by name."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tasks_pkg.cache.hashing import DIGEST_BYTES, Alias, Unhashable, digest
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.values.text import one_line

KEY_VERSION = 1
"""Raise it whenever equal keys could come to mean different runs."""

_NOUNS = {
    "target": "the function or the command",
    "signature": "the function's parameters or defaults",
    "imports": "the import path or the outside code on it",
    "folder": "the working folder",
    "metrics": "the metric patterns",
    "call": "the pickled call",
}
_BY_NAME = ("params", "configs", "env", "inputs")


def identify(
    facts: Mapping[str, Any],
    alias: Alias,
    known: dict[tuple[object, ...], tuple[object, str]],
    *,
    with_code: bool,
) -> dict[str, str]:
    """`known` remembers the digests of the objects that the jobs of a batch share."""
    parts = {}
    for name, value in _flattened(facts):
        try:
            if (place := (id(value), with_code)) not in known:
                known[place] = value, digest(value, alias, with_code=with_code)
            parts[name] = known[place][1]
        except Unhashable as error:
            group, _, item = name.partition(".")
            what = f"The argument {item!r}" if group == "params" else f"The job's {name}"
            raise InvalidInput(
                f"{what} cannot be part of a cache key: {error}. Pass plain data, leave it out "
                "with cache_key=, or turn the cache off."
            ) from None
    return parts


def key_of(identity: Mapping[str, str], dependencies: Sequence[str]) -> str:
    """`dependencies` has a digest of what each of them gave."""
    text = json.dumps([KEY_VERSION, sorted(identity.items()), list(dependencies)])
    return hashlib.sha256(text.encode()).digest()[:DIGEST_BYTES].hex()


def contrast(earlier: Spec, later: Spec) -> list[str]:
    """How the earlier job differed, in words."""
    said = []
    # The most telling first: what ran, then what it was given.
    names = sorted(earlier.identity.keys() | later.identity.keys())
    for name in sorted(names, key=lambda each: (each != "target", not each.startswith("params."))):
        if earlier.identity.get(name) == later.identity.get(name):
            continue
        group, _, item = name.partition(".")
        if group == "params" and item in earlier.params:
            shown = earlier.params[item]
            looks_same = item in later.params and repr(shown) == repr(later.params[item])
            was = (
                "had another type or content" if looks_same else f"was {one_line(repr(shown), 60)}"
            )
            said.append(f"{item} {was}")
        elif group == "params":
            said.append(
                f"{item} {'had its default' if name in earlier.identity else 'was not given'}"
            )
        elif name == "version":
            said.append(f"version was {earlier.options.version!r}")
        else:
            nouns = {"configs": "the config", "env": "the variable", "inputs": "the input"}
            what = f"{nouns[group]} {item}" if group in nouns else _NOUNS.get(name, name)
            said.append(f"{what} changed")
    return said


def _flattened(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        if (
            name in _BY_NAME
            and isinstance(value, dict)
            and all(type(each) is str for each in value)
        ):
            yield from ((f"{name}.{item}", each) for item, each in value.items())
        else:
            # Quoted if need be, so that a key of the user's cannot pass for one of ours.
            yield name if type(name) is str and name.isidentifier() else repr(name), value
