"""Tells the lines of a distributed job's first rank from those of its other ranks."""

import re

_OF_ANOTHER_RANK = re.compile(rb"^(\[rank0\]:.*?(?=\[rank)|)\[(?:rank|default)[1-9]\d*\]:.*", re.M)
"""Its line may follow a progress bar of rank 0, which has no end of line."""
_FIRST_RANKS_LABELS = re.compile(rb"^(?:\[(?:rank|default)0\]: ?)+", re.M)


def of_first_rank(text: bytes) -> bytes:
    """Return lines of output without the other ranks' text, and without rank 0's labels.

    The labels are ours, which are also PyTorch's, or those of `torchrun --tee`.
    """
    if b"[rank" not in text and b"[default" not in text:
        return text
    return _FIRST_RANKS_LABELS.sub(b"", _OF_ANOTHER_RANK.sub(rb"\1", text))
