"""Reads the host's CPUs and memory, within any limits of our control groups."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from tasks_pkg.runtime.wire.messages import read_bytes

# For each version of control groups: the limit's file, the usage's file, and the prefix of the
# names in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # Above this, the kernel slows a group to a crawl.
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


class HostMemory(NamedTuple):
    """Gives the host's memory in bytes. The page cache is free, since the kernel gives it up."""

    total: int
    free: int


class ProcessMemory(NamedTuple):
    """Gives the memory of a group of processes, in bytes."""

    held: int
    mapped: int
    """The most that any one of them has in mapped files, which the kernel can take back."""


class Host:
    """Reads /proc and /sys below `root`. It never changes, so any thread may use it."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._vmstat = str(root / "proc/vmstat")
        self._memory_groups = list(self._groups_of("memory"))
        self._cpu_groups = list(self._groups_of("cpu"))

    def cpus(self) -> float:
        """Return how many CPUs our affinity, our quotas and any Slurm allocation let us use."""
        limits = [float(len(os.sched_getaffinity(0)))]
        # Slurm enforces an allocation only if its administrator has set that up.
        if (allocated := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdecimal():
            limits.append(int(allocated))
        for group in self._cpu_groups:
            words = _words(group / "cpu.max")
            if not words:
                words = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
            if len(words) == 2 and words[0].isdigit():
                quota, period = words
                limits.append(int(quota) / int(period))
        return min(limits)

    def memory(self) -> HostMemory:
        machine = psutil.virtual_memory()
        total, free = machine.total, machine.available + self._reclaimable_from_zfs()
        for group in self._memory_groups:
            for limit_file, usage_file, prefix in _MEMORY_FILES:
                limit, usage = _number(group / limit_file), _number(group / usage_file)
                if limit is None or usage is None or limit >= machine.total:
                    continue
                stat = _table(group / "memory.stat")
                page_cache = sum(
                    stat.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive")
                )
                total = min(total, limit)
                free = min(free, limit - usage + page_cache)
        return HostMemory(total, free)

    def kernel_kills(self) -> int:
        """Return how many processes the kernel has killed for memory, in any control group."""
        try:
            return int(read_bytes(self._vmstat).partition(b"oom_kill ")[2].split(None, 1)[0])
        except (OSError, IndexError):
            return 0

    def _reclaimable_from_zfs(self) -> int:
        """Return how far ZFS would shrink its cache, which the kernel counts as memory in use."""
        text = " ".join(_words(self._root / "proc/spl/kstat/zfs/arcstats"))
        sizes = {name: int(size) for name, size in re.findall(r"\b(size|c_min) 4 (\d+)", text)}
        return max(0, sizes.get("size", 0) - sizes.get("c_min", 0))

    def _groups_of(self, controller: str) -> Iterator[Path]:
        """Yield our control group and those above it. A container may show only the top one."""
        for line in _words(self._root / "proc/self/cgroup"):
            controllers, _, path = line.partition(":")[2].partition(":")
            if not controllers or controller in controllers.split(","):
                top = self._root / "sys/fs/cgroup" / (controller if controllers else "")
                ours = Path(path.lstrip("/"))
                yield from filter(Path.is_dir, (top / group for group in (ours, *ours.parents)))


def memory_of(pids: Sequence[int]) -> ProcessMemory:
    """Measure some processes, and count the pages that they share only once.

    Finding the shared pages is slow, so it is skipped for a single process.
    """
    held = mapped = 0
    for pid in pids:
        sizes = _sizes(f"/proc/{pid}/status")
        shares = _sizes(f"/proc/{pid}/smaps_rollup") if len(pids) > 1 else {}
        held += shares.get("Pss_Anon", sizes.get("RssAnon", 0))
        held += shares.get("Pss_Shmem", sizes.get("RssShmem", 0))
        mapped = max(mapped, sizes.get("RssFile", 0))
    return ProcessMemory(held, mapped)


def _sizes(path: str) -> dict[str, int]:
    found = re.findall(r"(\w+): (\d+) kB", " ".join(_words(Path(path))))
    return {name: 1024 * int(size) for name, size in found}


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []


def _number(path: Path) -> int | None:
    """Return the number in a file, or None if the file is missing or says "max"."""
    words = _words(path)
    return int(words[0]) if words and words[0].isdigit() else None


def _table(path: Path) -> dict[str, int]:
    words = _words(path)
    return {name: int(value) for name, value in zip(words[::2], words[1::2], strict=False)}
