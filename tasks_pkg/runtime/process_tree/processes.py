"""Works on Linux's process tree: it adopts orphans, and finds and signals descendants."""

import contextlib
import ctypes
import functools
import os
import select
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
if sys.platform == "linux":  # A client imports this module too, on any system.
    _libc_prctl = ctypes.CDLL(None, use_errno=True).prctl
    _libc_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
_FORKED_WITHOUT_EXEC = 0x40
"""The kernel's flag PF_FORKNOEXEC."""
_ENDED_STATES = (b"Z", b"X")
_STUCK_AFTER = 0.1
"""A pipe that stays full for this many seconds is not being read."""


class Process:
    """Describes a live process at one moment. Two descriptions of one process are equal."""

    def __init__(self, pid: int) -> None:
        """Read the process from /proc, or raise `OSError` if it has ended."""
        name, fields = _read_stat(pid)
        if fields[0] in _ENDED_STATES:
            raise ProcessLookupError
        self.pid = pid
        self.parent = int(fields[1])
        self.is_paused = fields[0] == b"T"
        self.is_fork = bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
        self._name = os.fsdecode(name)
        self._identity = pid, int(fields[19])  # An id may be used again, but at another time.
        self._blocked, self._ignored, self._caught = map(int, fields[29:32])

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Its own name, and that of its program. For a script, the program is the interpreter."""
        try:
            return frozenset([self._name, os.path.basename(os.readlink(f"/proc/{self.pid}/exe"))])
        except OSError:
            return frozenset([self._name])

    def ignores(self, signum: int) -> bool:
        return bool(self._ignored >> (signum - 1) & 1)

    def blocks(self, signum: int) -> bool:
        return bool(self._blocked >> (signum - 1) & 1)

    def catches(self, signum: int) -> bool:
        return bool(self._caught >> (signum - 1) & 1)

    def handles(self, signum: int) -> bool:
        """Return whether it has a handler for a signal, or blocks it to take it in its own time."""
        return self.catches(signum) or (self.blocks(signum) and not self.ignores(signum))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Process) and self._identity == other._identity

    def __hash__(self) -> int:
        return self.pid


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


def has_other_root(pid: int) -> bool:
    """Return whether a process sees another filesystem at "/" than we do, as in a container."""
    try:
        return not os.path.samefile(f"/proc/{pid}/root", "/")
    except OSError:
        return False


def children_by_parent() -> dict[int, list[int]]:
    """Return the ids of every process's children, from one walk of /proc."""
    children = defaultdict(list)
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            _, fields = _read_stat(pid)
            children[int(fields[1])].append(pid)
    return children


def read_tree() -> defaultdict[int, list[Process]]:
    """Return every process's live children, by its id."""
    children = defaultdict(list)
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            process = Process(pid)
            children[process.parent].append(process)
    return children


def open_files(pid: int) -> dict[int, str]:
    """Return what each of a process's descriptors is: a path, or a name such as "pipe:[7]"."""
    files = {}
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                files[int(descriptor)] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return files


def files_being_written(pid: int) -> set[str]:
    """Return the files that a process has open for writing."""
    return set(_files_open_for(stat.S_IWUSR, pid).values())


def discard_stuck_output(readers: Collection[int]) -> None:
    """Empty each full pipe that takes a descendant's output to these processes and no other."""
    pipes = {
        name: f"/proc/{pid}/fd/{number}"
        for pid in readers
        for number, name in _files_open_for(stat.S_IRUSR, pid).items()
        if number > 2 and name.startswith("pipe:")
    }
    full = {name: path for name, path in pipes.items() if _stays_full(path, 0)}
    if not full:
        return
    others = {pid for reader in readers for pid in descendants(reader)}.difference(readers)
    outputs = {open_files(pid).get(number) for pid in others for number in (1, 2)}
    inputs = {name for pid in others for name in _files_open_for(stat.S_IRUSR, pid).values()}
    for name, path in full.items():
        if name in outputs - inputs and _stays_full(path, _STUCK_AFTER):
            with contextlib.suppress(OSError), _open_pipe(path) as pipe:
                os.read(pipe, 1 << 20)


def reads_from_pipe(pid: int) -> bool:
    return open_files(pid).get(0, "").startswith("pipe:")


def has_own_pipe(pid: int) -> bool:
    """Return whether a process holds a pipe besides its three standard streams."""
    return any(number > 2 and name.startswith("pipe:") for number, name in open_files(pid).items())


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


def _files_open_for(permission: int, pid: int) -> dict[int, str]:
    files = {}
    for descriptor, path in open_files(pid).items():
        with contextlib.suppress(OSError):
            # The mode of the link is that with which the file was opened.
            if os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & permission:
                files[descriptor] = path
    return files


def _stays_full(path: str, seconds: float) -> bool:
    try:
        with _open_pipe(path) as pipe:
            poll = select.poll()
            poll.register(pipe, select.POLLOUT)
            return not poll.poll(1000 * seconds)
    except OSError:
        return False


@contextlib.contextmanager
def _open_pipe(path: str) -> Iterator[int]:
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield pipe
    finally:
        os.close(pipe)


def _all_pids() -> Iterator[int]:
    return map(int, filter(str.isdigit, os.listdir("/proc")))


def _read_stat(pid: int) -> tuple[bytes, list[bytes]]:
    """Return a process's name, and the fields that follow it in its `stat` file."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        # The name is in brackets, and may itself hold anything.
        name, _, fields = file.read().partition(b"(")[2].rpartition(b")")
    if not fields:
        raise ProcessLookupError
    return name, fields.split()


def _prctl(option: int, value: int) -> None:
    if _libc_prctl(option, value, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
