"""What a researcher would otherwise use, on the same networks built from torch's own layers."""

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
from rsvae.models.conv import Crop
from rsvae.util.downloads import fetch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DATA_DIRS = [*map(Path, filter(None, os.environ.get("RSVAE_DATA_DIRS", "").split(os.pathsep)))]


def mnist(part: str = "train") -> Tensor:
    return load_images(f"mnist:{part}", data_dirs=DATA_DIRS)


def cifar_sized(count: int) -> Tensor:
    """Noise: the pixels do not change the work."""
    return torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8)


def stack(*layers: nn.Module) -> list[nn.Module]:
    return [part for layer in layers for part in (layer, nn.ReLU())]


def mnist_networks() -> tuple[nn.Module, nn.Module]:
    """The encoder's trunk, and the decoder."""
    down, up = (stack(*(nn.Linear(n, 200) for n in (first, 200, 200))) for first in (784, 8))
    decoder = nn.Sequential(*up, nn.Linear(200, 784), nn.Unflatten(1, (1, 28, 28)))
    return nn.Sequential(nn.Flatten(), *down), decoder


def plain_epoch(encoder: nn.Module, decoder: nn.Module, batches: Any, dim: int) -> Work:
    """Algorithm A1 as one would first write it."""
    optimiser = torch.optim.Adam(nn.ModuleList([encoder, decoder]).to(DEVICE).parameters())

    def epoch() -> None:
        for images, _ in batches:
            images = images.to(DEVICE)
            codes = encoder(images)
            error = ((decoder(codes).sigmoid() - images) ** 2).sum() / len(images)
            to_normal = (codes.square().sum(1) + dim + 0.5).sqrt().mean()
            optimiser.zero_grad()
            (error + 100 * (to_normal - torch.cdist(codes, codes).mean() / 2)).backward()
            optimiser.step()

    return epoch


def usual_mnist_epoch() -> Work:
    from torchvision import datasets, transforms

    with tempfile.TemporaryDirectory() as root:
        raw = Path(root, "MNIST/raw")
        raw.mkdir(parents=True)
        for file in (fetch(published, DATA_DIRS) for published in DATASETS["mnist"]):
            (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        dataset = datasets.MNIST(root, transform=transforms.ToTensor())
    trunk, decoder = mnist_networks()
    loader = torch.utils.data.DataLoader(dataset, batch_size=469, shuffle=True)
    return plain_epoch(nn.Sequential(trunk, nn.Linear(200, 8)), decoder, loader, 8)


def default_layout_epoch(count: int) -> Work:
    """CIFAR-10's networks from torch's own layers, with the data already in memory."""

    encoder = nn.Sequential(
        *stack(
            nn.Conv2d(3, 3, 2), nn.Conv2d(3, 32, 2, 2), nn.Conv2d(32, 32, 2), nn.Conv2d(32, 32, 2)
        ),
        *(nn.Flatten(), *stack(nn.Linear(32 * 13 * 13, 128)), nn.Linear(128, 64)),
    )
    decoder = nn.Sequential(
        *(*stack(nn.Linear(64, 128), nn.Linear(128, 8192)), nn.Unflatten(1, (32, 16, 16))),
        *(*stack(nn.ConvTranspose2d(32, 32, 2)), Crop(16, 16)),
        *(*stack(nn.ConvTranspose2d(32, 32, 2)), Crop(16, 16)),
        *(*stack(nn.ConvTranspose2d(32, 32, 3, 2)), nn.Conv2d(32, 3, 2)),
    )
    batches = [(batch / 255, None) for batch in cifar_sized(count).split(391)]
    return plain_epoch(encoder, decoder, batches, 64)


def pythae_epoch(name: str) -> Work:
    """One call of pythae's own `train_step`, which is an epoch."""
    from pythae import models, trainers
    from pythae.data.datasets import BaseDataset
    from pythae.models.base.base_utils import ModelOutput
    from pythae.models.nn import BaseDecoder, BaseEncoder

    logging.disable(logging.WARNING)
    trunk, layers = mnist_networks()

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

        def forward(self, codes: Tensor) -> Any:
            return ModelOutput(reconstruction=self.layers(codes).sigmoid())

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
    trainer.callback_handler.callbacks.clear()  # Its progress bar.
    return lambda: trainer.train_step(1)


def matrix_root_distance(a: Any, b: Any) -> float:
    """pytorch-fid's formula. Its own function fails on SciPy 1.18."""
    s_a, s_b = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    spread = np.trace(s_a + s_b - 2 * scipy.linalg.sqrtm(s_a @ s_b).real)
    return float(np.square(a.mean(0) - b.mean(0)).sum() + spread)
