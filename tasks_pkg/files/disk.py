"""Recognizes a full disk."""

import errno


def is_disk_full(error: OSError) -> bool:
    """Return whether a write failed for lack of space, on the disk or in the user's quota."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
