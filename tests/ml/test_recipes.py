"""The recipes of docs/how-to/training.md, and the example project that they run."""

import os
import re
import shutil
import subprocess

import pytest

from tasks_pkg import Cause
from tests.support.cluster import BIN, REPOSITORY, jobyard
from tests.support.event_files import event_files, scalars_in
from tests.support.inside import until

RECIPES = dict(
    re.findall(
        r"(?ms)^```sh (\w+)\n(.*?)^```", (REPOSITORY / "docs/how-to/training.md").read_text()
    )
)
ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""`torchrun` listens on every interface, so the worker gets a network with only loopback."""

ARGPARSE = """
import argparse, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--layers", type=int, nargs="+")
parser.add_argument("--resume")
args = parser.parse_args()
print("loss", args.lr * sum(args.layers))
pathlib.Path("ckpt-0.pt").touch()
"""
TRAINER = """
import os, sys, time, torch, transformers

class Wait(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        if state.global_step == 5 and os.environ.get("WAIT_IN") == os.environ["JOBYARD_ATTEMPT"]:
            time.sleep(600)

[args] = transformers.HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses()
config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, n_positions=4)
rows = [{"input_ids": torch.arange(4), "labels": torch.arange(4)}] * 64
model = transformers.GPT2LMHeadModel(config)
trainer = transformers.Trainer(model, args, train_dataset=rows, eval_dataset=rows, callbacks=[Wait])
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
trainer.evaluate()
trainer.save_model()
"""
RANKS = """
import json, torch.distributed as dist
from torch.utils.tensorboard import SummaryWriter
dist.init_process_group("gloo")
rank = dist.get_rank()
with SummaryWriter("runs") as writer:
    for step in range(50):
        print("loss", rank + step / 100)
        writer.add_scalar("written", rank, step)
if rank:
    dist.barrier()
print(json.dumps({"rank": rank}))
if not rank:
    dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture
def example(project):
    shutil.copytree(REPOSITORY / "examples/lightning", project.root, dirs_exist_ok=True)


def follow(recipe, pool):
    """Run a recipe, and return its jobs."""
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", recipe], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return pool.list_jobs()[::-1]


def steps(job, metric):
    return [step for step, _ in job.history(metric)]


def test_argparse(pool, project):
    project.write({"train.py": ARGPARSE})
    losses = [job.metric("loss").last for job in follow(RECIPES["argparse"], pool)]
    assert losses == pytest.approx([9.6, 0.96])


def test_lightning(pool, project, example):
    (project.root / "pyproject.toml").unlink()
    jobs = follow(RECIPES["lightning"], pool)
    for job, path in zip(jobs, event_files("runs"), strict=True):
        assert path.parts[1] == f"model.lr={job.params['model.lr']}"
        assert job.history("val/acc") == scalars_in(path.parent)["val/acc"]


def test_hydra(pool, example):
    for job in follow(RECIPES["hydra"], pool):
        assert job.result() == {"result": pytest.approx(job.history("val/acc")[1].value)}
    assert len(event_files("multirun")) == 2


def test_trainer(pool, project):
    project.write({"train.py": TRAINER})
    [job] = follow(RECIPES["trainer"], pool)
    assert (steps(job, "train/loss"), steps(job, "eval/loss")) == ([2, 4, 6], [6])
    assert job.files() == ["out/model.safetensors"]


def test_a_trainer_resumes_from_its_folder_and_its_own_event_files_double_nothing(pool, project):
    project.write({"train.py": TRAINER})
    recipe = RECIPES["trainer"].replace("--wait", "-e WAIT_IN=1 report_to=tensorboard")
    [job] = follow(recipe.replace("logging_steps=2", "logging_steps=1"), pool)
    until(lambda: 5 in steps(job, "train/loss"), timeout=200)
    assert job.stop().wait(60)
    job.resume().result(200)
    assert "out/checkpoint-4\n" in job.logs()
    assert steps(job, "train/loss") == [1, 2, 3, 4, 5, 6]
    assert not any(name.startswith("run2/") for name in job.metrics)


@pytest.mark.parametrize("more", ["", " --tee 3"])
def test_torchrun(cluster, project, more):
    project.write({"train.py": RANKS})
    cluster.worker(prefix=ONLY_LOOPBACK, GLOO_SOCKET_IFNAME="lo")
    [job] = follow(RECIPES["torchrun"].replace(" torchrun", f" torchrun{more}"), cluster.pool)
    assert job.result() == {"rank": 0}
    assert job.history("loss") == [(step, step / 100) for step in range(50)]
    assert job.history("written") == [(step, 0) for step in range(50)]
    assert re.search(r"(?m)^\[(rank|default)1\]: ?loss 1.49$", job.logs())


@pytest.mark.parametrize(
    "command",
    [
        "jobyard sweep --sync-every 0.5 epochs=150 -- python train.py",
        "python train.py -m hydra/launcher=jobyard hydra.launcher.detach=true "
        "hydra.launcher.sync_every=0.5 epochs=150",
    ],
    ids=["sweep", "launcher"],
)
def test_the_example_is_watched_loses_its_worker_and_goes_on_elsewhere(cluster, example, command):
    cluster.monitor()
    worker = cluster.worker(OMP_NUM_THREADS=1)
    [job] = follow(command, cluster.pool)
    until(lambda: any(name.endswith(".ckpt") for name in job.files()), timeout=200)
    assert (job.status, bool(job.history("val/acc"))) == ("running", True)
    worker.kill()
    worker.wait()
    assert ".ckpt" in jobyard("cp", f"{job.id}:*.ckpt", "fetched").stdout
    cluster.expire_lease(job, worker)

    other = cluster.worker(OMP_NUM_THREADS=1)

    job.result(250)
    assert [attempt.cause for attempt in job.attempts] == [Cause.LOST, Cause.COMPLETED]
    assert job.worker == other.name
    assert 0 < int(re.search(r"Restored all states from .*epoch=(\d+)", job.logs())[1]) < 149
    assert steps(job, "val/acc") == [45 * epoch - 1 for epoch in range(1, 151)]
