"""Stops of real training loops, whose saves outlast the moment of the signal."""

import sys

import pytest
import torch

from tests.support.cluster import REPOSITORY, TORCHRUN

TRAIN = f"""
import os, signal, sys
import torch, torch.distributed as dist
from torch.utils.data import DataLoader
from tasks_pkg import current_job
sys.path.append({str(REPOSITORY)!r})
from tests.support.inside import Gate

def train(rank=0, how=None):
    gate, told = Gate(os.environ["GATE"]), []
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        rank = dist.get_rank()

    def save():
        gate.mark("told")
        with open(f"checkpoint{{rank}}.pt", "wb") as file:
            gate.reached("open")
            torch.save(first, file)
        if dist.is_initialized():
            dist.barrier()
            dist.destroy_process_group()

    batches = iter(DataLoader(range(10**6), num_workers=2))
    first, _ = next(batches), next(batches)
    if how == "on_stop":
        current_job().on_stop(save)
    else:
        signal.signal(signal.SIGTERM, lambda *_: gate.mark("signal") or told.append(1))
    gate.mark("training")
    while not told:
        next(batches)
    save()
    sys.exit(143)

if __name__ == "__main__":
    if sys.argv[1:] == ["spawn"]:
        torch.multiprocessing.start_processes(train, nprocs=2, start_method="spawn")
    else:
        train(how=sys.argv[-1])
"""


def function(how):
    sys.path.insert(0, ".")
    import train

    train.train(how=how)


@pytest.mark.parametrize(
    ("target", "ranks"),
    [
        ("flag", 1),
        ("on_stop", 1),
        ("python train.py flag", 1),
        ("cd . && python train.py on_stop 2>&1 | tee log", 1),
        ("timeout 1h python train.py", 1),
        ("python train.py spawn", 2),
        (f"{TORCHRUN} train.py", 1),
        (f"{TORCHRUN} --nproc-per-node 2 train.py", 2),
    ],
)
def test_a_checkpoint_is_whole_and_each_rank_is_told_once(
    pool, shared, project, gate, target, ranks
):
    project.write({"train.py": TRAIN})
    pool = pool.options(env={"GATE": gate.folder, "GLOO_SOCKET_IFNAME": "lo"})
    job = pool.run(target) if " " in target else pool.submit(function, target)
    gate.reached("training", ranks)
    job.stop(grace="1h")
    gate.reached("told", ranks)
    shared.await_heartbeats(shared.first_worker, 2)
    gate.open()
    assert job.wait(45)
    for rank in range(ranks):
        assert torch.load(job.download(f"checkpoint{rank}.pt")).shape == (1,)
    assert len(gate.marks("signal")) == (0 if "on_stop" in target else ranks)
    assert "DataLoader worker" not in job.logs()


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_loader_workers_stay_alive_while_a_function_unwinds(pool, gate, start_method):
    def train():
        loader = torch.utils.data.DataLoader(
            range(10**6), num_workers=1, multiprocessing_context=start_method
        )
        batches = iter(loader)
        next(batches)
        try:
            gate.wait()
        finally:
            torch.save([next(batches) for _ in range(20)], "checkpoint.pt")

    job = pool.submit(train)
    gate.reached()
    assert job.stop(grace="1h").wait(45)
    assert len(torch.load(job.download("checkpoint.pt"))) == 20
