"""Sends SIGTERM to a job's processes in an order that lets them save their work.

A *saver* is a program that handles SIGTERM. Processes are told in waves, and each wave starts when
the last one has ended:

1. The savers that the user launched go first. Shells and other wrappers are looked through, and
   are kept from going on to their next command.
2. Whatever is left goes next, by the same rule. So a saver's helpers, and a `tee` beside it, stay
   alive until it has ended.

A parent may also wait for a child that only it was told about. So late in the grace, the helpers
are told too.
"""

import math
import signal
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.process_tree.processes import Process

POLL_PERIOD = 0.05
_PIPE_DRAIN_SECONDS = 3
"""How long a reader of a pipe gets to finish by itself, once the savers have ended."""

_SHELLS = frozenset(["sh", "ash", "dash", "bash", "busybox", "zsh", "ksh", "csh", "tcsh", "fish"])
_LAUNCHERS_OF_ONE_PROGRAM = frozenset(
    """
    timeout uv pixi conda mamba micromamba torchrun pt_elastic accelerate deepspeed
    mpirun mpiexec orterun prterun
    """.split()  # noqa: SIM905 - a list would take a line for each
)
"""These have no next command to go on to."""
_LAUNCHERS = _LAUNCHERS_OF_ONE_PROGRAM | {"make", "parallel"}
"""These pass SIGTERM on themselves, and several of them to a whole group or with SIGKILL after."""
_NEVER_SAVE = frozenset(
    ["pt_data_worker", "wandb-core", "gzip", "pigz", "bzip2", "xz", "zstd", "sort", "pv"]
)
"""These helpers of libraries and filters of pipelines handle SIGTERM only to die of it."""

_Tree = dict[int, list[Process]]
"""The children of each process, by its id."""


class _Reached(NamedTuple):
    """Holds a process that a wave may tell, and those that were looked through to find it."""

    process: Process
    wrappers: tuple[Process, ...]


class Termination:
    """Stops the children `first` of the process `parent`, and everything under them.

    With `whole_family`, it goes on to the parent's other children, such as the orphans that it
    adopts. Call `advance` every `POLL_PERIOD`.
    """

    def __init__(self, parent: int, first: Collection[int], *, whole_family: bool) -> None:
        self._parent = parent
        self._first = first
        self._whole_family = whole_family
        self._told: set[Process] = set()
        self._paused: set[Process] = set()
        self._awaited: list[Process] = []
        """The last wave, without those that ignore the signal."""
        self._may_drain_for = 0
        self._drain_deadline = math.inf
        tree = self._read_tree()
        self._at_start = set(_descendants(tree, parent))
        self._tell_wave(tree, [child for child in tree[parent] if child.pid in first])

    def advance(self) -> bool:
        """Start the next wave, if the last has ended. Return whether any process is awaited."""
        processes.discard_stuck_output([process.pid for process in self._paused])
        if any(map(_may_be_saving, self._awaited)):
            return True
        tree = self._read_tree()
        roots = [
            child for child in tree[self._parent] if self._whole_family or child.pid in self._first
        ]
        if self._is_draining(tree, roots):
            return True
        self._tell_wave(tree, roots)
        return bool(self._awaited)

    def tell_helpers(self) -> None:
        """Tell what is still waiting for its turn, unless that could only do harm.

        A process that has started since the stop is part of some save.
        """
        tree = self._read_tree()
        family = list(_descendants(tree, self._parent))
        launched = {found.process for found in _look_through(tree, tree[self._parent])}
        paused = {process for process in family if process.is_paused}
        # A save may be waiting for its launcher, as ranks do for the store of `torchrun`.
        woken = {process for process in paused if process.names & _LAUNCHERS_OF_ONE_PROGRAM}
        processes.send([process.pid for process in woken], signal.SIGCONT)
        self._paused -= woken
        paused -= woken
        self._tell(
            [
                process
                for process in family
                if process in self._at_start
                and process.names.isdisjoint(_NEVER_SAVE | _LAUNCHERS)
                and (process not in launched | paused or process.handles(signal.SIGTERM))
                # The kernel hangs up on a group with a paused member when its parent dies.
                and paused.isdisjoint(_descendants(tree, process.pid))
            ]
        )

    def _read_tree(self) -> _Tree:
        return processes.read_tree()

    def _may_end_first(self, wrapper: Process) -> bool:
        """Return whether a wrapper can end before the saver under it without harming that."""
        return _is_plain_shell(wrapper)

    def _tell_wave(self, tree: _Tree, roots: Sequence[Process]) -> None:
        reached = [found for found in _look_through(tree, roots) if found.process not in self._told]
        savers = [found for found in reached if _is_saver(found.process)]
        self._hold_back([wrapper for found in savers for wrapper in found.wrappers])
        wave = [found.process for found in savers or reached]
        self._tell(wave)
        self._awaited = [process for process in wave if not process.ignores(signal.SIGTERM)]
        self._may_drain_for = _PIPE_DRAIN_SECONDS if savers else 0
        self._drain_deadline = math.inf

    def _hold_back(self, wrappers: Sequence[Process]) -> None:
        """Keep wrappers from reacting to the end of a saver, as `train && rm checkpoint` would.

        They are paused, because a wrapper's death can harm what is under it. It may read the
        saver's output, or have it die with it, or leave a paused group that the kernel hangs up.
        """
        held = [wrapper for wrapper in wrappers if not wrapper.ignores(signal.SIGTERM)]
        if all(map(self._may_end_first, held)):
            self._tell(held)
        else:
            self._paused.update(held)
            processes.send([wrapper.pid for wrapper in held], signal.SIGSTOP)

    def _tell(self, wave: Sequence[Process]) -> None:
        """Signal these processes, which are listed with parents first."""
        pids = [process.pid for process in dict.fromkeys(wave) if process not in self._told]
        self._told.update(wave)
        self._paused.difference_update(wave)
        processes.send(pids, signal.SIGTERM)
        # A paused process cannot act on the signal, and must be awake when its parent dies.
        processes.send(reversed(pids), signal.SIGCONT)

    def _is_draining(self, tree: _Tree, roots: Sequence[Process]) -> bool:
        """Return whether to wait for a process that may be reading a saver's last output."""
        self._drain_deadline = min(self._drain_deadline, time.monotonic() + self._may_drain_for)
        return time.monotonic() < self._drain_deadline and any(
            processes.reads_from_pipe(found.process.pid) and not tree[found.process.pid]
            for found in _look_through(tree, roots)
        )


class ContainedTermination(Termination):
    """Stops the processes in a container. Its runtime is left alone, and ends when they have."""

    def _read_tree(self) -> _Tree:
        """Return the tree as if the container's first processes were the parent's children."""
        tree = processes.read_tree()
        inside = {
            process.pid: process
            for process in _descendants(tree, self._parent)
            if processes.has_other_root(process.pid)
        }
        tree[self._parent] = [
            process for process in inside.values() if process.parent not in inside
        ]
        return tree

    def _may_end_first(self, wrapper: Process) -> bool:
        """Let no wrapper end first, or the runtime would take a saver's files away."""
        return False


def children_that_save(parent: int) -> set[int]:
    """Return the children that are savers or shells with a trap, or that have launched one."""
    tree = processes.read_tree()
    return {
        child.pid
        for child in tree[parent]
        for process, _ in _look_through(tree, [child])
        if _is_saver(process) or (_is_shell(process) and process.handles(signal.SIGTERM))
    }


def _look_through(
    tree: _Tree, roots: Sequence[Process], wrappers: tuple[Process, ...] = ()
) -> Iterator[_Reached]:
    """Yield these processes, and what they launch, down to the savers. Parents come first."""
    for process in roots:
        yield _Reached(process, wrappers)
        if not _is_saver(process):
            launched = [child for child in tree[process.pid] if not _is_helper(child, process)]
            yield from _look_through(tree, launched, (*wrappers, process))


def _may_be_saving(told: Process) -> bool:
    """Return whether a process is still running, and has not thrown the signal away.

    The resource tracker of `multiprocessing` blocks SIGTERM as it starts, and then ignores it.
    """
    try:
        now = Process(told.pid)
    except OSError:
        return False
    return now == told and (told.catches(signal.SIGTERM) or not now.ignores(signal.SIGTERM))


def _is_saver(process: Process) -> bool:
    may_save = process.handles(signal.SIGTERM) and process.names.isdisjoint(_NEVER_SAVE)
    return may_save and not _is_wrapper(process)


def _is_wrapper(process: Process) -> bool:
    """Return whether a process only waits for what it has launched, whatever it handles."""
    # This is how the C library's system() waits. No handler of Python's runs until it returns.
    is_in_system = _ignores_keyboard(process) and process.blocks(signal.SIGCHLD)
    return is_in_system or _is_shell(process) or not process.names.isdisjoint(_LAUNCHERS)


def _is_helper(child: Process, parent: Process) -> bool:
    """Return whether a process works for a parent that is not a saver."""
    if not _is_wrapper(parent):
        return child.is_fork
    # A shell's trap may need what runs in the background. A trap waits for any other command.
    is_in_background = _is_shell(parent) and _ignores_keyboard(child)
    is_plain = not (_is_saver(child) or _is_wrapper(child))
    return parent.handles(signal.SIGTERM) and is_in_background and is_plain


def _is_shell(process: Process) -> bool:
    return not process.names.isdisjoint(_SHELLS)


def _is_plain_shell(process: Process) -> bool:
    """Return whether a process is a shell that has no trap, and captures no command's output."""
    has_work = process.handles(signal.SIGTERM) or processes.has_own_pipe(process.pid)
    return _is_shell(process) and not has_work


def _ignores_keyboard(process: Process) -> bool:
    return process.ignores(signal.SIGINT) and process.ignores(signal.SIGQUIT)


def _descendants(tree: _Tree, pid: int) -> Iterator[Process]:
    for child in tree[pid]:
        yield child
        yield from _descendants(tree, child.pid)
