"""Recognizes the ways in which libraries and languages say that memory has run out."""

import re
from enum import Enum, auto


class Shortage(Enum):
    """Says which memory ran out."""

    HOST = auto()
    GPU = auto()


_NOT_AFTER_A_WORD = r"(?<![a-z] )"
_ERROR_THAT_QUOTES_THE_JOB = re.compile(
    r"[\w.]*\b(Assertion|Key|Attribute|Name|CalledProcess)Error: "
)
"""The messages of these errors hold the job's own words, such as a key or a command line."""


def _error_named(name: str) -> str:
    """Return a pattern for the name of an error where it is reported, and not just mentioned."""
    return rf"(^|[:\]]\s*)[\w.]*{name}\s*$|{name}(: |\()"


# The first pattern that matches decides. None stands for the GPU if the job has one.
_SIGNS = [
    (re.compile(pattern), shortage)
    for pattern, shortage in [
        (r"java\.lang\.OutOfMemoryError|ray\.exceptions\.OutOfMemoryError", Shortage.HOST),
        (r"DefaultCPUAllocator: (can't allocate|not enough) memory", Shortage.HOST),
        (r"(CUDA|HIP|XPU)( error| failure|RuntimeError)\W* out of memory", Shortage.GPU),
        (r"(CUDA|HIP|XPU) out of memory\. Tried to allocate", Shortage.GPU),
        (_NOT_AFTER_A_WORD + r"(CUDA|HIP|XPU)\W* out of memory", Shortage.GPU),
        (r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation", Shortage.GPU),
        (r"CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED", Shortage.GPU),
        (_error_named("OutOfMemoryError"), Shortage.GPU),
        # JAX and TensorFlow use these words for any device. gRPC uses the first for quotas too.
        (r"RESOURCE_EXHAUSTED:.*(Out of memory|[Ff]ailed to allocate|allocating)", None),
        (_error_named("ResourceExhaustedError") + "|OOM when allocating", None),
        (_error_named("MemoryError"), Shortage.HOST),
        (r"\bbad_alloc\b|Cannot allocate memory", Shortage.HOST),
        (r"cannot allocate vector of size|memory allocation of \d+ bytes failed", Shortage.HOST),
        (r"DataLoader worker .* is killed by signal: Killed", Shortage.HOST),
    ]
]
_KILLED_CHILD = re.compile(r"SIGKILL|\bKilled\b|BrokenProcessPool|exited unexpectedly")


def shortage_in(text: str, *, has_gpu: bool) -> Shortage | None:
    """Return which memory an error's text says has run out, if any."""
    lines = [line for line in text.splitlines() if not _ERROR_THAT_QUOTES_THE_JOB.match(line)]
    for sign, shortage in _SIGNS:
        if any(map(sign.search, lines)):
            return shortage or (Shortage.GPU if has_gpu else Shortage.HOST)
    return None


def tells_of_killed_child(text: str) -> bool:
    """Return whether an error's text says that a process died as one does by the OOM killer."""
    return _KILLED_CHILD.search(text) is not None
