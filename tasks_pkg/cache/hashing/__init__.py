"""Computes a digest of any value, which is the same in every process and on every machine.

Two values may have the same digest only if a job cannot tell them apart. So a type that has no
rule of its own here is hashed by what pickle would send, and one that pickle refuses is an error.

Cache keys are made of these digests. A change to a tag, or to the order in which the parts of a
value are visited, invalidates existing cache entries.
"""

from typing import NamedTuple

from tasks_pkg.cache.hashing.addresses import Addresses
from tasks_pkg.cache.hashing.hasher import Alias, Hasher, Unhashable

__all__ = ["DIGEST_BYTES", "Alias", "Fingerprint", "Unhashable", "digest", "fingerprint"]

DIGEST_BYTES = 16
"""How much of a SHA-256 is kept. Submitters are trusted, so only chance collisions matter."""


class Fingerprint(NamedTuple):
    """Holds a value's digest, in hexadecimal."""

    digest: str
    instability: str | None
    """What the value holds that will give it another digest in the next process, if anything."""


def digest(value: object, alias: Alias = lambda _: None, *, with_code: bool = True) -> str:
    """Return the digest of a value's `fingerprint`."""
    return fingerprint(value, alias, with_code=with_code).digest


def fingerprint(value: object, alias: Alias, *, with_code: bool) -> Fingerprint:
    """Hash a value, or raise `Unhashable`.

    If `with_code` is false, a class counts by its name, and a function by its name and the data
    that it uses.
    """
    addresses = Addresses()

    def walk() -> tuple[Hasher, str]:
        hasher = Hasher(alias, with_code, addresses)
        try:
            return hasher, hasher.hash_root(value)[:DIGEST_BYTES].hex()
        except RecursionError:
            raise Unhashable("it is nested too deeply") from None

    hasher, hashed = walk()
    if addresses.learn():
        hasher, hashed = walk()
    if addresses.has_kept_one:
        return Fingerprint(hashed, "a memory address")
    if hasher.has_unseeded_generator:
        return Fingerprint(hashed, "NumPy's global random generator, which has no seed")
    if hasher.has_run_reducer and walk()[1] != hashed:
        return Fingerprint(hashed, "an object that is pickled differently each time")
    return Fingerprint(hashed, None)
