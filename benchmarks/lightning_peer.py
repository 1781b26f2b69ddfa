"""Our ResNet and loss, trained in Lightning. Run it as a script with IMAGES.npy WIDTH BATCH."""

import logging
import sys
import warnings
from pathlib import Path

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from rsvae.models.resnet import resnet

LATENT_DIM = 64


class Augmented(Dataset[Tensor]):
    def __init__(self, images: Tensor) -> None:
        shift = v2.RandomCrop(images.shape[2:], padding=2, padding_mode="edge")
        steps = v2.RandomHorizontalFlip(), shift, v2.ToDtype(torch.float32, scale=True)
        self.images, self.transform = images, v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Tensor:
        image: Tensor = self.transform(self.images[index])
        return image


class AutoEncoder(lightning.LightningModule):  # type: ignore[misc, unused-ignore]
    def __init__(self, images: Tensor, width: int) -> None:
        super().__init__()
        _, channels, rows, columns = images.shape
        trunk, self.decoder = resnet((channels, rows, columns), LATENT_DIM, width)
        self.encoder = nn.Sequential(trunk, nn.Linear(trunk(images[:2] / 255).shape[1], LATENT_DIM))

    def training_step(self, images: Tensor) -> Tensor:
        latents = self.encoder(images)
        error = (self.decoder(latents).sigmoid() - images).square().sum() / len(images)
        to_normal = (latents.square().sum(1) + LATENT_DIM + 0.5).sqrt().mean()
        loss: Tensor = error + 100 * (to_normal - torch.cdist(latents, latents).mean() / 2)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def fit_one_epoch(module: AutoEncoder, images: Tensor, batch_size: int) -> None:
    """Trains without logs or checkpoints. On a GPU, the DataLoader has four workers."""
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    workers = 4 if torch.cuda.is_available() else 0
    trainer = lightning.Trainer(
        max_epochs=1,
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, DataLoader(Augmented(images), batch_size, True, num_workers=workers))


if __name__ == "__main__":
    data, (width, batch_size) = torch.from_numpy(np.load(Path(sys.argv[1]))), map(int, sys.argv[2:])
    fit_one_epoch(AutoEncoder(data, width), data, batch_size)
