"""Stops and resumes of Lightning, which has its own SIGTERM handler and stores absolute paths."""

import os

import pytest
import pytorch_lightning as lightning
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

from tasks_pkg import Cause, StopRequested, current_job
from tests.support.inside import until

BEST_EPOCH, STOPPED_EPOCH = 1, 3


class Model(lightning.LightningModule):
    def __init__(self, gate):
        super().__init__()
        self.gate = gate
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, _):
        self.log("error", float(abs(self.current_epoch - BEST_EPOCH)))
        if self.current_epoch == STOPPED_EPOCH and current_job().attempt == 1:
            self.gate.mark("training")
            until(lambda: self.trainer.received_sigterm)
            self.gate.mark("finished the step")
        return self.layer(batch).sum()

    def predict_step(self, _):
        self.gate.wait()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def train(gate):
    best = ModelCheckpoint("best", "{epoch}", monitor="error")
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=6, logger=False, enable_progress_bar=False, callbacks=[best]
    )
    loader = torch.utils.data.DataLoader(torch.ones(1, 1))
    try:
        trainer.fit(Model(gate), loader, ckpt_path="stop" if os.path.exists("stop") else None)
    except StopRequested:
        trainer.save_checkpoint("stop")
        raise
    return os.path.basename(best.best_model_path)


@pytest.mark.parametrize("how", ["stop", "shutdown"])
def test_a_step_is_finished_and_the_best_model_is_remembered(cluster, gate, how):
    worker = cluster.worker()
    job = cluster.pool.options(grace="1h").submit(train, gate)
    gate.reached("training")
    if how == "stop":
        assert job.stop().wait(45)
        job.resume()
    else:
        worker.terminate()
        worker.wait()
        cluster.worker(JOBYARD_HOME=worker.home)
    assert job.result(90) == f"epoch={BEST_EPOCH}.ckpt"
    assert gate.marks("finished the step")
    assert "stop" in job.files()
    assert job.attempts[0].cause == (Cause.STOPPED if how == "stop" else Cause.SHUTDOWN)


def test_a_prediction_is_interrupted_since_lightning_would_not_end_it(pool, gate):
    def predict():
        trainer = lightning.Trainer(accelerator="cpu", logger=False)
        trainer.predict(Model(gate), torch.utils.data.DataLoader(torch.ones(1, 1)))

    job = pool.submit(predict)
    gate.reached()
    assert job.stop(grace="1h").wait(45)


def test_importing_lightning_does_not_count_as_setting_up_pytorch_too_late(pool):
    job = pool.options(preload=["torch"]).submit(exec, "import pytorch_lightning", {})
    job.result(90)
    assert "after packages were preloaded" not in job.logs()
