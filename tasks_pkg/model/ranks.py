"""Tells the lines of a distributed job's first rank from those of its other ranks."""

import re

_LABEL = re.compile(rb"\[(?:rank|default)0\]: ?")
_OF_ANOTHER_RANK = re.compile(rb"(?:^\[default|\[rank)[1-9]\d*\]:.*", re.MULTILINE)
"""A line may follow a progress bar of rank 0, which has no end of line."""
_AT_LINE_START = re.compile(rb"^(?:%b)+" % _LABEL.pattern, re.MULTILINE)


def of_first_rank(text: bytes) -> bytes:
    """Return lines of output without the other ranks' text, and without rank 0's labels.

    The labels are ours, which are also PyTorch's, or those of `torchrun --tee`.
    """
    if b"[rank" not in text and b"[default" not in text:
        return text
    return _AT_LINE_START.sub(b"", _OF_ANOTHER_RANK.sub(b"", text))
