"""The benchmarks' data, and the peers' training code, on the same networks without `accel`."""

import gzip
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn

from benchmarks.timing import Work
from rsvae.config import schema
from rsvae.data import load_images
from rsvae.data.datasets import DATASETS
from rsvae.models import conv
from rsvae.models.dense import dense
from rsvae.util.downloads import fetch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DATA_DIRS = [*map(Path, filter(None, os.environ.get("RSVAE_DATA_DIRS", "").split(os.pathsep)))]


def mnist(part: str = "train") -> Tensor:
    return load_images(f"mnist:{part}", data_dirs=DATA_DIRS)


def cifar_sized(count: int) -> Tensor:
    """Returns random images, because the pixels' values do not affect the time."""
    return torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8)


def plain_epoch(encoder: nn.Module, decoder: nn.Module, batches: Any, dim: int) -> Work:
    """Returns an epoch of algorithm A1 in unoptimised torch."""
    optimiser = torch.optim.Adam(nn.ModuleList([encoder, decoder]).to(DEVICE).parameters())

    def epoch() -> None:
        for images, _ in batches:
            images = images.to(DEVICE)
            latents = encoder(images)
            error = ((decoder(latents).sigmoid() - images) ** 2).sum() / len(images)
            to_normal = (latents.square().sum(1) + dim + 0.5).sqrt().mean()
            optimiser.zero_grad()
            (error + 100 * (to_normal - torch.cdist(latents, latents).mean() / 2)).backward()
            optimiser.step()

    return epoch


def usual_mnist_epoch() -> Work:
    """Returns an MNIST epoch with torchvision's dataset and a `DataLoader`."""
    from torchvision import datasets, transforms

    with tempfile.TemporaryDirectory() as root:
        raw = Path(root, "MNIST/raw")
        raw.mkdir(parents=True)
        for file in (fetch(published, DATA_DIRS) for published in DATASETS["mnist"]):
            (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        dataset = datasets.MNIST(root, transform=transforms.ToTensor())
    trunk, decoder = dense((1, 28, 28), 8)
    loader = torch.utils.data.DataLoader(dataset, batch_size=469, shuffle=True)
    return plain_epoch(nn.Sequential(trunk, nn.Linear(200, 8)), decoder, loader, 8)


def default_layout_epoch(count: int) -> Work:
    """Returns an epoch of the CIFAR-10 networks without `accel`, on `count` images in memory."""
    encoder = nn.Sequential(conv.trunk((3, 32, 32)), nn.Linear(128, 64))
    decoder = conv.decoder((3, 32, 32), 64)
    batches = [(batch / 255, None) for batch in cifar_sized(count).split(391)]
    return plain_epoch(encoder, decoder, batches, 64)


def pythae_epoch(name: str) -> Work:
    """Returns an epoch of pythae's own `train_step`."""
    from pythae import models, trainers
    from pythae.data.datasets import BaseDataset
    from pythae.models.base.base_utils import ModelOutput
    from pythae.models.nn import BaseDecoder, BaseEncoder

    logging.disable(logging.WARNING)
    trunk, layers = dense((1, 28, 28), 8)

    class Encoder(BaseEncoder):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.layers = nn.Sequential(trunk, nn.Linear(200, 16 if name == "vae" else 8))

        def forward(self, images: Tensor) -> Any:
            moments = self.layers(images)
            return ModelOutput(embedding=moments[:, :8], log_covariance=moments[:, 8:])

    class Decoder(BaseDecoder):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.layers = layers

        def forward(self, latents: Tensor) -> Any:
            return ModelOutput(reconstruction=self.layers(latents).sigmoid())

    shape = {"input_dim": (1, 28, 28), "latent_dim": 8}
    if name == "vae":
        model = models.VAE(
            models.VAEConfig(**shape, reconstruction_loss="bce"), Encoder(), Decoder()
        )
    else:
        model = models.WAE_MMD(models.WAE_MMD_Config(**shape), Encoder(), Decoder())
    images, batch_size = mnist() / 255, schema.load().settings("mnist", name).batch_size
    with tempfile.TemporaryDirectory() as folder:
        options = trainers.BaseTrainerConfig(
            output_dir=folder, per_device_train_batch_size=batch_size
        )
        trainer = trainers.BaseTrainer(
            model, BaseDataset(images, images[:, 0, 0, 0]), None, options
        )
        trainer.prepare_training()
    trainer.callback_handler.callbacks.clear()  # Removes the progress bar.
    return lambda: trainer.train_step(1)


def matrix_root_distance(a: Any, b: Any) -> float:
    """Returns FD by pytorch-fid's formula. That package's own function fails on SciPy 1.18."""
    s_a, s_b = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    spread = np.trace(s_a + s_b - 2 * scipy.linalg.sqrtm(s_a @ s_b).real)
    return float(np.square(a.mean(0) - b.mean(0)).sum() + spread)
