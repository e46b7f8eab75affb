"""Trains a small classifier with Hydra and Lightning. It knows nothing of Jobyard."""

import hydra
import lightning
import torch
from hydra.core.hydra_config import HydraConfig
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split


class Classifier(lightning.LightningModule):
    def __init__(self, width: int, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
        )

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.layers(images), labels)
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("val/acc", self.accuracy(*batch))

    def accuracy(self, images: torch.Tensor, labels: torch.Tensor) -> float:
        return (self.layers(images).argmax(1) == labels).float().mean().item()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)


@hydra.main(version_base="1.3", config_path="conf", config_name="config")
def main(config: DictConfig) -> float:
    lightning.seed_everything(config.seed)
    images, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
    training, validation = random_split(digits, [0.8, 0.2])

    folder = HydraConfig.get().runtime.output_dir
    trainer = lightning.Trainer(
        max_epochs=config.epochs,
        logger=TensorBoardLogger(folder, "tensorboard", default_hp_metric=False),
        callbacks=[ModelCheckpoint(f"{folder}/checkpoints")],
        log_every_n_steps=10,
        enable_progress_bar=False,
    )
    model = Classifier(**config.model)
    trainer.fit(
        model,
        DataLoader(training, batch_size=32, shuffle=True),
        DataLoader(validation, batch_size=512),
        ckpt_path=config.ckpt_path,
    )
    return model.accuracy(*validation[:])


if __name__ == "__main__":
    main()
