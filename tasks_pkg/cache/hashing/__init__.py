"""Computes a digest of any value, which is the same in every process and on every machine.

Two values may have the same digest only if a job cannot tell them apart. So a type that has no
rule of its own here is hashed by what pickle would send, and one that pickle refuses is an error.

Cache keys are made of these digests. A change to a tag, or to the order in which the parts of a
value are visited, invalidates existing cache entries.
"""

from tasks_pkg.cache.hashing.hasher import Alias, Hasher, Unhashable

__all__ = ["DIGEST_BYTES", "Alias", "Unhashable", "digest"]

DIGEST_BYTES = 16
"""How much of a SHA-256 is kept. Submitters are trusted, so only chance collisions matter."""


def digest(value: object, alias: Alias = lambda _: None, *, with_code: bool = True) -> str:
    """Return the digest of a value in hexadecimal, or raise `Unhashable`.

    If `with_code` is false, a class counts by its name, and a function by its name and the data
    that it uses.
    """
    try:
        return Hasher(alias, with_code).hash_root(value)[:DIGEST_BYTES].hex()
    except RecursionError:
        raise Unhashable("it is nested too deeply") from None
