"""What jobs need, what nodes have, and what is promised. Cards go by NVML's index, as text."""

import json
import math
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from tasks_pkg.model.codec import convert, encode
from tasks_pkg.model.values.units import counted, show_size

_MORE_CPUS_THAN_ANY_NODE = 10**9

AUTO = "auto"
WHOLE = 0
"""In place of a share of a card."""


class ResourceRequest(Struct, frozen=True, omit_defaults=True):
    cpus: float = 0
    memory: int = 0
    gpus: int = 0
    """How many cards: each whole, or with `gpu_memory` that much of each."""
    gpu_memory: int = 0
    device: str | None = None
    min_gpu_memory: int = field(default=0, name="card_size")
    """The least memory that a card must have, when a share has grown into a whole one."""
    auto: tuple[str, ...] = ()
    """Those of the two memories that follow the peaks of its batch."""

    @classmethod
    def of(
        cls, cpus: Any, memory: Any, gpus: Any, gpu_memory: Any, device: Any
    ) -> "ResourceRequest":
        """From checked options."""
        sizes = {"memory": memory, "gpu_memory": gpu_memory}
        device = None if device == "cpu" else device
        return cls(
            cpus=cpus or 0,
            gpus=gpus or int(bool(gpu_memory) or device is not None),
            device=device,
            auto=tuple(name for name, size in sizes.items() if size == AUTO),
            **{name: size for name, size in sizes.items() if size and size != AUTO},
        )

    def __bool__(self) -> bool:
        return self != ResourceRequest()

    def __str__(self) -> str:
        gpus = counted(self.gpus, "GPU") if self.device is None else f"GPU {self.device}"
        share = "a measured share" if "gpu_memory" in self.auto else show_size(self.gpu_memory)
        memory = "measured" if "memory" in self.auto else f"{show_size(self.memory)} of"
        parts = {
            f"{self.cpus:g} CPU{'s' * (self.cpus != 1)}": self.cpus,
            f"{memory} memory": self.memory or "memory" in self.auto,
            f"{share} of {gpus}"
            if self.gpu_memory or "gpu_memory" in self.auto
            else gpus: self.gpus,
        }
        return ", ".join(words for words, asked in parts.items() if asked) or "nothing"


def encode_request(request: ResourceRequest, requires: Sequence[str]) -> str:
    """Return the text that a job's state holds. Equal requests give equal text.

    Workers and scripts of Jobyard 0.1 know nothing of capabilities, but never start a job whose
    request they cannot meet. So the request of a job that requires any is wrapped in one for more
    CPUs than a node can have.
    """
    if not requires:
        return encode(request).decode()
    return encode(
        {"cpus": _MORE_CPUS_THAN_ANY_NODE, "requires": requires, "real": request}
    ).decode()


def decode_request(text: str | bytes) -> ResourceRequest:
    fields = json.loads(text)
    return convert(fields.get("real", fields), ResourceRequest)


class Gpu(Struct, frozen=True):
    index: str
    memory: int
    """0 if it is not known."""
    uuid: str = ""


class Capacity(Struct, frozen=True):
    cpus: float = 0
    memory: int = 0
    gpus: tuple[Gpu, ...] = field(default=(), name="cards")

    @property
    def cards(self) -> tuple[Gpu, ...]:
        """The name of `gpus` in Jobyard 0.1."""
        return self.gpus


class FreeSample(Struct, frozen=True):
    """What is really free, less a margin, whoever uses the rest."""

    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")
    """Only those that can be measured."""
    busy: tuple[str, ...] = ()
    """The cards that are too much in use to give whole."""


class Usage(Struct, frozen=True, omit_defaults=True):
    """Of a job's whole process tree."""

    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")


class Grant(Struct, frozen=True, omit_defaults=True):
    cpus: float = 0
    memory: int = 0
    gpus: dict[str, int] = field(default={}, name="cards")

    def __add__(self, other: "Grant") -> "Grant":
        return Grant(self.cpus + other.cpus, self.memory + other.memory, self.gpus | other.gpus)

    def variables(self) -> dict[str, str]:
        """What makes libraries keep to it."""
        names = ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA") if self.cpus else ()
        found = {f"{name}_NUM_THREADS": str(math.ceil(self.cpus)) for name in names}
        if self.gpus:
            # CUDA's own order is by speed, and only this one is NVML's.
            found |= {
                "CUDA_VISIBLE_DEVICES": ",".join(self.gpus),
                "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            }
        return found


class Reservation(Struct, frozen=True, omit_defaults=True):
    """All that one job has been promised on a node."""

    job: str
    worker: str
    grant: Grant = Grant()
    stage: Grant = Grant()
    waiting: int | None = None
    """While it waits at the start of a stage, its turn among those that do."""
    wants: ResourceRequest | None = None
    pinned: tuple[str, ...] = ()
    """The cards of its first stage, where what it left behind is its own."""

    @property
    def total(self) -> Grant:
        return self.grant + self.stage


class Node(Struct, frozen=True):
    """A node as one of its workers sees it."""

    capacity: Capacity
    free: FreeSample
    reservations: tuple[Reservation, ...] = ()
    usage: dict[str, Usage] = {}
