"""Errors as real frameworks pass them on."""

import pytest

from tasks_pkg import Cause
from tests.support.cluster import TORCHRUN
from tests.support.inside import until

TRAIN = """
import os, sys, torch

def fail(rank=0):
    if os.environ["ERROR"] == "memory":
        torch.empty(10**14)
    raise ValueError("the real error")

class Data:
    def __len__(self):
        return 9

    def __getitem__(self, index):
        os.kill(os.getpid(), 9) if os.environ["ERROR"] == "kill" else fail()

def hydra():
    import hydra
    sys.argv[1:] = []
    task = lambda config: fail()
    task.__module__ = "__main__"  # Otherwise Hydra wants this module to be in a package.
    hydra.main(version_base=None)(task)()

def spawn():
    torch.multiprocessing.spawn(fail, nprocs=2)

def loader():
    list(torch.utils.data.DataLoader(Data(), num_workers=1))

def rank():
    torch.distributed.init_process_group("gloo")
    fail() if torch.distributed.get_rank() else torch.distributed.barrier()

def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def training_step(self, batch):
            fail()

        def configure_optimizers(self):
            return None

    lightning.Trainer(accelerator="cpu", max_steps=1, logger=False).fit(Model(), [1])

if __name__ == "__main__":
    globals()[sys.argv[1]]()
"""
TARGETS = [
    *(f"python train.py {name}" for name in ("hydra", "spawn", "loader", "lightning")),
    f"{TORCHRUN} --nproc-per-node 2 train.py rank",
    "hydra",
    "spawn",
    "loader",
]


def function(name):
    import sys

    sys.path.insert(0, ".")
    import train

    getattr(train, name)()


def first_attempt(pool, project, target, error):
    project.write({"train.py": TRAIN})
    pool = pool.options(env={"ERROR": error, "GLOO_SOCKET_IFNAME": "lo"})
    job = pool.run(target) if " " in target else pool.submit(function, target)
    until(lambda: job.attempts and job.attempts[0].ended, timeout=120)
    return job.attempts[0]


@pytest.mark.parametrize("target", TARGETS)
def test_pytorchs_cpu_allocator_runs_out(pool, project, target):
    attempt = first_attempt(pool, project, target, "memory")
    assert attempt.cause == Cause.OUT_OF_MEMORY
    assert "It ran out of memory." in attempt.detail
    assert "DefaultCPUAllocator" in attempt.detail


@pytest.mark.parametrize("target", TARGETS)
def test_any_other_error_is_the_reason(pool, project, target):
    attempt = first_attempt(pool, project, target, "other")
    assert attempt.cause in (Cause.EXIT_CODE, Cause.EXCEPTION)
    reason = attempt.detail.removeprefix("It exited with code 1: ")
    assert reason.startswith("ValueError: the real error")


@pytest.mark.parametrize("target", ["python train.py loader", "loader"])
def test_a_killed_loader_worker_counts_as_a_lack_of_memory(pool, project, target):
    assert first_attempt(pool, project, target, "kill").cause == Cause.OUT_OF_MEMORY


def test_jax_on_the_cpu_runs_out_of_the_hosts_memory(pool, project):
    line = "python -c 'import jax; jax.numpy.ones(10**13)'"
    detail = first_attempt(pool, project, line, "").detail
    assert detail.startswith("It ran out of memory.")
    assert "RESOURCE_EXHAUSTED" in detail


@pytest.mark.parametrize(
    ("source", "cause", "quoted"),
    [
        (
            "import pydantic; pydantic.create_model('C', lr=(float, ...))(lr='x')",
            Cause.EXIT_CODE,
            "for C lr Input should be a valid number",
        ),
        (
            "import hydra; hydra.utils.instantiate(dict(_target_='torch.zeros', _args_=[10**14]))",
            Cause.OUT_OF_MEMORY,
            "DefaultCPUAllocator",
        ),
    ],
)
def test_the_reason_goes_on_past_the_heading_of_a_message(pool, project, source, cause, quoted):
    attempt = first_attempt(pool, project, f'python -c "{source}"', "")
    assert attempt.cause == cause
    assert quoted in attempt.detail
