"""Works on Linux's process tree: it adopts orphans, and finds and signals descendants."""

import contextlib
import ctypes
import os
import sys
from collections import defaultdict
from collections.abc import Iterable

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_libc_prctl = ctypes.CDLL(None, use_errno=True).prctl
_libc_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies, so none leaves our tree."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent(signum: int) -> None:
    """Have the kernel send this process a signal when its parent ends."""
    _prctl(_PR_SET_PDEATHSIG, signum)


def raise_oom_score() -> None:
    """Make the kernel kill this process or its descendants, not the worker, if memory runs out."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"500")


def has_other_threads() -> bool:
    """Return whether `threading` has any thread in this process besides the main one."""
    threading = sys.modules.get("threading")
    return threading is not None and bool(threading.active_count() > 1)


def children_by_parent() -> dict[int, list[int]]:
    """Return the ids of every process's children, from one walk of /proc."""
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            # The program's name comes first, in brackets, and may itself hold anything.
            fields = stat.read().rpartition(b")")[2].split()
            children[int(fields[1])].append(int(name))
    return children


def descendants(pid: int, children: dict[int, list[int]] | None = None) -> list[int]:
    """List a process's descendants, parents first, and take them out of `children` if given."""
    children = children or children_by_parent()
    found = children.pop(pid, [])
    for descendant in found:
        found.extend(children.pop(descendant, ()))
    return found


def send(pids: Iterable[int], signum: int) -> None:
    """Signal these processes, skipping any that has ended or is not ours."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signum)


def _prctl(option: int, value: int) -> None:
    if _libc_prctl(option, value, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
