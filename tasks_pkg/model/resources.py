"""Describes what jobs request, what nodes have, and what is reserved.

Memory is counted in bytes. A GPU is identified by its NVML index, as a string.
"""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from tasks_pkg.model.codec import convert, encode
from tasks_pkg.model.values.units import counted, show_size

_MORE_CPUS_THAN_ANY_NODE = 10**9

AUTO = "auto"
WHOLE = 0
"""As the size of a share, this means the whole GPU."""


class ResourceRequest(Struct, frozen=True, omit_defaults=True):
    """The CPUs, memory and GPUs that a job or a stage asks for. An empty request is false."""

    cpus: float = 0
    memory: int = 0
    gpus: int = 0
    gpu_memory: int = 0
    """The share of each GPU, or `WHOLE`."""
    device: str | None = None
    """The GPUs that it must get: their indexes with commas between, or the start of a UUID."""
    min_gpu_memory: int = field(default=0, name="card_size")
    """The least memory that a GPU must have. It is set when a share grows into a whole GPU."""
    auto: tuple[str, ...] = ()
    """Which of "memory" and "gpu_memory" are derived from the peaks of the job's batch."""

    @classmethod
    def of(
        cls, cpus: Any, memory: Any, gpus: Any, gpu_memory: Any, device: Any
    ) -> "ResourceRequest":
        """Build a request from options that have already been checked."""
        if device == "cpu":
            device = None
        if not gpus:
            gpus = 1 if gpu_memory or device is not None else 0
        sizes = {"memory": memory, "gpu_memory": gpu_memory}
        auto = tuple(name for name, size in sizes.items() if size == AUTO)
        fixed_sizes = {name: size for name, size in sizes.items() if size and size != AUTO}
        return cls(cpus=cpus or 0, gpus=gpus, device=device, auto=auto, **fixed_sizes)

    def __bool__(self) -> bool:
        return self != ResourceRequest()

    def __str__(self) -> str:
        parts = []
        if self.cpus:
            parts.append("1 CPU" if self.cpus == 1 else f"{self.cpus:g} CPUs")
        if "memory" in self.auto:
            parts.append("measured memory")
        elif self.memory:
            parts.append(f"{show_size(self.memory)} of memory")
        if self.gpus:
            parts.append(self._show_gpus())
        return ", ".join(parts) or "nothing"

    def _show_gpus(self) -> str:
        gpus = counted(self.gpus, "GPU") if self.device is None else f"GPU {self.device}"
        if "gpu_memory" in self.auto:
            return f"a measured share of {gpus}"
        if self.gpu_memory:
            return f"{show_size(self.gpu_memory)} of {gpus}"
        return gpus


def encode_request(request: ResourceRequest, requires: Sequence[str]) -> str:
    """Return the text that a job's state holds. Equal requests give equal text.

    Workers and scripts of Jobyard 0.1 know nothing of capabilities, but never start a job whose
    request they cannot meet. So the request of a job that requires any is wrapped in one for more
    CPUs than a node can have.
    """
    if not requires:
        return encode(request).decode()
    wrapped = {"cpus": _MORE_CPUS_THAN_ANY_NODE, "requires": requires, "real": request}
    return encode(wrapped).decode()


def decode_request(text: str | bytes) -> ResourceRequest:
    """Return the request that `encode_request` wrote, whether or not it is wrapped."""
    fields = json.loads(text)
    return convert(fields.get("real", fields), ResourceRequest)


class Gpu(Struct, frozen=True):
    """One of a node's GPUs."""

    index: str
    memory: int
    """Its total memory, or 0 if that is not known."""
    uuid: str = ""
    unusable: int = 0
    """The part of that which no share can have: the driver's own memory, and a margin."""

    @property
    def usable(self) -> int:
        return self.memory - self.unusable


class Capacity(Struct, frozen=True):
    """The CPUs, memory and GPUs that a node has for jobs."""

    cpus: float = 0
    memory: int = 0
    gpus: tuple[Gpu, ...] = field(default=(), name="cards")

    @property
    def cards(self) -> tuple[Gpu, ...]:
        """The name of `gpus` in Jobyard 0.1."""
        return self.gpus


class FreeSample(Struct, frozen=True):
    """A measurement of what is really free on a node, less a margin, whoever uses the rest."""

    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")
    """The free memory of each GPU that can be measured."""
    busy: tuple[str, ...] = ()
    """The GPUs that are used too much to be given whole."""
    unattributed: dict[str, int] = {}
    """How much more of each GPU than before it was reserved is used by no known process."""
    errors: dict[str, str] = {}
    """NVML's error for each GPU that does not answer."""


class Usage(Struct, frozen=True, omit_defaults=True):
    """The memory that a job's whole process tree uses, on the host and on each GPU."""

    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")


class Grant(Struct, frozen=True, omit_defaults=True):
    """The resources that a node gives to meet one request."""

    cpus: float = 0
    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")
    """The share of each GPU, or `WHOLE`."""

    def __add__(self, other: "Grant") -> "Grant":
        return Grant(self.cpus + other.cpus, self.memory + other.memory, self.gpus | other.gpus)


class Reservation(Struct, frozen=True, omit_defaults=True):
    """All the resources that are assigned to one job on a node."""

    job: str
    worker: str
    grant: Grant = Grant()
    """What the job has for its whole attempt."""
    stage: Grant = Grant()
    """What its current stage has in addition."""
    waiting: int | None = None
    """While the job waits at the start of a stage, when it began to wait, in nanoseconds."""
    wants: ResourceRequest | None = None
    """The waiting stage's request. It is None while the job only waits for its turn to load."""
    pinned: tuple[str, ...] = ()
    """The GPUs of its first stage that had any. What is left on them counts as the job's own."""
    lends_cpus: bool = False
    """Whether the job waits for other jobs, which may use its slot and its CPUs meanwhile."""
    owner: str = ""
    preemptible: bool = False
    """These two are the job's own, by which any worker of the node ranks its waiting stage."""

    @property
    def total(self) -> Grant:
        return self.grant + self.stage

    @property
    def is_empty(self) -> bool:
        """Whether the job has only a slot, and so counts on its node as one with no reservation."""
        return self.total == Grant() and self.waiting is None and not self.pinned


class Node(Struct, frozen=True):
    """A node as one of its workers sees it."""

    capacity: Capacity
    free: FreeSample
    reservations: tuple[Reservation, ...] = ()
    usage: dict[str, Usage] = {}
    """What each running job uses, by its id. This includes jobs that have no reservation."""

    @classmethod
    def of(
        cls,
        capacity: Capacity,
        free: FreeSample,
        reservations: Sequence[Reservation],
        usage: dict[str, Usage],
    ) -> "Node":
        """Return a node with those of its stored reservations that are not empty."""
        not_empty = tuple(reservation for reservation in reservations if not reservation.is_empty)
        return cls(capacity, free, not_empty, usage)
