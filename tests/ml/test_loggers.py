"""The curves that come from PyTorch's writer, Lightning and Keras."""

import csv
import math

import pytest

from tests.support.event_files import histories, scalars_in
from tests.support.inside import until

LIGHTNING = """
import importlib, sys, torch
package = importlib.import_module(sys.argv[1])
names = [name for name in sys.argv[2:] if "Logger" in name]
loggers = [getattr(package.loggers, name)("logs", name) for name in names]

class Model(package.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        self.log("loss", 1 / (3 + self.global_step), on_step=True, on_epoch=True)
        return self.layer(batch).sum()

    def validation_step(self, batch):
        self.log("val/acc", self.current_epoch / 7)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(torch.ones(4, 1))
    strategy = {"strategy": "ddp_spawn", "devices": 2} if "spawn" in sys.argv else {}
    trainer = package.Trainer(
        accelerator="cpu", max_epochs=3, logger=loggers or False, log_every_n_steps=2, **strategy
    )
    trainer.fit(Model(), loader, loader)
"""
KERAS = """
import keras, numpy
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse", metrics=["mae"])
data = numpy.ones((4, 1)), numpy.ones(4)
log = keras.callbacks.CSVLogger("training.log")
model.fit(*data, epochs=4, validation_data=data, validation_freq=2, callbacks=[log])
"""


def test_pytorchs_scalars_agree_with_tensorboards_reader(pool, gate):
    def train():
        import torch
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter("runs") as writer:
            for step in range(200):
                writer.add_scalar("loss", math.nan if step == 7 else 1 / (step + 1), step)
                writer.add_scalar("new", torch.tensor(step / 3), step, new_style=True)
                writer.add_scalar("exact", step / 3, step, new_style=True, double_precision=True)
                writer.add_scalars("acc", {"train": step / 200, "val": step / 300}, step)
            writer.add_scalar("stepless", 1)
            writer.add_scalar("stepless", 2)
            writer.add_histogram("weights", torch.ones(3), 1)
            gate.wait()

    job = pool.submit(train)
    until(lambda: len(job.history("stepless")) == 2, timeout=90)
    gate.open()
    job.result(90)
    runs = job.download("runs")
    expected = scalars_in(runs)
    expected |= {
        f"acc/{part}": scalars_in(runs / f"acc_{part}")["acc"] for part in ("train", "val")
    }
    assert repr(histories(job)) == repr(dict(sorted(expected.items())))


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning_gives_its_loggers_curves_once_and_also_without_them(pool, project, package):
    project.write({"train.py": LIGHTNING})
    both = pool.run(f"python train.py {package} TensorBoardLogger CSVLogger")
    without = pool.run(f"python train.py {package}")
    both.result(200)
    without.result(200)
    expected = scalars_in(both.download("logs/TensorBoardLogger/version_0"))
    assert histories(both) == expected
    assert histories(without) == expected
    assert len(expected["loss_step"]) == 6


def test_lightnings_csv_log_is_read_without_the_callback(pool, project):
    project.write({"train.py": LIGHTNING})
    job = pool.run("env -u JOBYARD_LOGGER_NOTES python train.py lightning.pytorch CSVLogger")
    job.result(200)
    assert "entry point" not in job.logs()
    assert [step for step, _ in job.history("loss_step")] == [1, 3, 5, 7, 9, 11]
    assert job.metric("val/acc").last == pytest.approx(2 / 7)


def test_a_trainer_that_spawns_its_ranks_reports_from_the_first(pool, project):
    project.write({"train.py": LIGHTNING})
    line = "unshare -rn sh -c 'ip link set lo up && python train.py lightning.pytorch spawn'"
    job = pool.options(env={"GLOO_SOCKET_IFNAME": "lo"}).run(line)
    job.result(250)
    assert [step for step, _ in job.history("loss_step")] == [1, 3, 5]


def test_keras_csv_log_gives_a_point_for_each_epoch(pool, project):
    project.write({"train.py": KERAS})
    job = pool.options(env={"KERAS_BACKEND": "jax", "KERAS_HOME": "."}).run("python train.py")
    job.result(200)
    with open(job.download("training.log")) as file:
        rows = list(csv.DictReader(file))
    assert job.history("loss") == [(epoch, float(rows[epoch]["loss"])) for epoch in range(4)]
    assert [step for step, _ in job.history("val_mae")] == [1, 3]
