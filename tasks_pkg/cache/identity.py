"""A job's identity: a digest of each thing that its cache key covers, by name."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tasks_pkg.cache.hashing import DIGEST_BYTES, Alias, Unhashable, fingerprint
from tasks_pkg.model.capabilities import OPTIONS_OF_EVERY_VERSION
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import OPTIONS, Options
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.values.text import one_line

KEY_VERSION = 1
"""Raise it whenever equal keys could come to mean different runs."""

KnownDigests = dict[tuple[int, bool], tuple[object, str]]
"""Digests by the id of their object, which is kept alive here so that its id is not reused."""

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DESCRIPTIONS = {
    "signature": "the function's parameters or defaults",
    "imports": "the import path or the outside code on it",
    "folder": "the working folder",
    "metrics": "the metric patterns",
    "call": "the pickled call",
    "order": "the order of the overrides",
}
_ITEM_NOUNS = {"configs": "the config", "env": "the variable", "inputs": "the input"}
_HASHED_BY_ITEM = ("params", *_ITEM_NOUNS)
"""Each item of these has its own digest, so that a miss can name it. Stored keys rely on this."""


def option_facts(options: Options, *, for_command: bool) -> dict[str, Any]:
    """Return the options that a job's cache key covers.

    An option that is newer than Jobyard 0.1 counts only if it is set, so that adding one to the
    table leaves the stored keys valid.
    """
    return {
        name: getattr(options, name)
        for name, option in OPTIONS.items()
        if option.in_cache_key
        and (for_command or not option.only_commands)
        and (name in OPTIONS_OF_EVERY_VERSION or options.is_set(name))
    }


def identify(
    facts: Mapping[str, Any], alias: Alias, known: KnownDigests, *, with_code: bool
) -> dict[str, str]:
    """Return the digest of each fact. `known` remembers those that the jobs of a batch share.

    A digest that cannot be the same in the next process is followed by a space and the reason.
    """
    identity = {}
    for name, value in _flattened(facts):
        key = id(value), with_code
        if key not in known:
            try:
                digest, instability = fingerprint(value, alias, with_code=with_code)
            except Unhashable as error:
                raise InvalidInput(
                    f"{_subject(name)} cannot be part of a cache key: {error}. Pass plain data, "
                    "leave it out with cache_key=, or turn the cache off."
                ) from None
            known[key] = value, f"{digest} {instability}" if instability else digest
        _, identity[name] = known[key]
    return identity


def instabilities(identity: Mapping[str, str]) -> list[str]:
    """Return a sentence for each fact that keeps a later run of the script from getting a hit."""
    reasons = {name: digest.partition(" ")[2] for name, digest in identity.items()}
    return [
        f"{_subject(name)} holds {reason}, so its cache key differs each time the script runs."
        for name, reason in reasons.items()
        if reason
    ]


def _subject(name: str) -> str:
    group, _, item = name.partition(".")
    if name == "target":
        return "The function, or a variable that it uses,"
    return f"The argument {item!r}" if group == "params" else f"The job's {name}"


def key_of(identity: Mapping[str, str], dependencies: Sequence[str]) -> str:
    """Return the cache key, given a digest of what each of the job's dependencies produced."""
    text = json.dumps([KEY_VERSION, sorted(identity.items()), list(dependencies)])
    return hashlib.sha256(text.encode()).digest()[:DIGEST_BYTES].hex()


def contrast(earlier: Spec, later: Spec) -> list[str]:
    """Say how an earlier job differed: first in what it ran, then in its parameters."""
    changed = [
        name
        for name in earlier.identity.keys() | later.identity.keys()
        if earlier.identity.get(name) != later.identity.get(name)
    ]
    if "order" in changed and earlier.params.keys() != later.params.keys():
        changed.remove("order")
    changed.sort(key=lambda name: (name != "target", not name.startswith("params."), name))
    return [_difference(name, earlier, later) for name in changed]


def _difference(name: str, earlier: Spec, later: Spec) -> str:
    group, _, item = name.partition(".")
    if group == "params":
        if item not in earlier.params:
            return f"{item} {'had its default' if name in earlier.identity else 'was not given'}"
        shown = repr(earlier.params[item])
        if item in later.params and _print_alike(shown, repr(later.params[item])):
            is_unstable = " " in later.identity.get(name, "")
            return f"{item} had another {'key' if is_unstable else 'type or content'}"
        return f"{item} was {one_line(shown, 60)}"
    if name == "target":
        is_command = isinstance(later.target, Command)
        return f"{'the command' if is_command else 'the function or a variable it uses'} changed"
    if name == "version":
        return f"version was {earlier.options.version!r}"
    if group in _ITEM_NOUNS:
        return f"{_ITEM_NOUNS[group]} {item} changed"
    return f"{_DESCRIPTIONS.get(name, name)} changed"


def _print_alike(first: str, second: str) -> bool:
    return _ADDRESS.sub("", first) == _ADDRESS.sub("", second)


def _flattened(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        has_named_items = isinstance(value, dict) and all(type(key) is str for key in value)
        if name in _HASHED_BY_ITEM and has_named_items:
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        elif type(name) is str and name.isidentifier():
            yield name, value
        else:
            # It is quoted so that a key from the user's `cache_key` cannot pass for one of ours.
            yield repr(name), value
