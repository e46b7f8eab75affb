"""Finds the block of comments in which a script declares its dependencies (PEP 723)."""

import re

_BLOCK = re.compile(rb"^# /// script[ \t]*\r?\n((?:#(?: .*)?\r?\n)+?)# ///[ \t]*\r?$", re.MULTILINE)


def block_of(source: bytes) -> bytes | None:
    """Return the TOML in a script's block, or None if it has no block."""
    found = _BLOCK.search(source.removeprefix(b"\xef\xbb\xbf"))
    return re.sub(rb"(?m)^# ?", b"", found[1]) if found else None
