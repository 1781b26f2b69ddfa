"""The training loops that a researcher would otherwise use, on the same networks."""

import gzip
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import Work
from rsvae.base.downloads import fetch
from rsvae.data import load_images
from rsvae.data.datasets import DATASETS
from rsvae.experiment import config
from rsvae.models.conv import Crop
from rsvae.models.dense import dense

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DATA_DIRS = [*map(Path, filter(None, os.environ.get("RSVAE_DATA_DIRS", "").split(os.pathsep)))]


def mnist(part: str = "train") -> Tensor:
    return load_images(f"mnist:{part}", data_dirs=DATA_DIRS)


def cifar_sized(count: int) -> Tensor:
    """Noise: the pixels do not change the work."""
    return torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8)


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
    trunk, decoder = dense((1, 28, 28), 8)
    loader = torch.utils.data.DataLoader(dataset, batch_size=469, shuffle=True)
    return plain_epoch(nn.Sequential(trunk, nn.Linear(200, 8)), decoder, loader, 8)


def default_layout_epoch(count: int) -> Work:
    """CIFAR-10's networks from torch's own layers, with the data already in memory."""

    def stack(*layers: nn.Module) -> list[nn.Module]:
        return [part for layer in layers for part in (layer, nn.ReLU())]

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

        def forward(self, codes: Tensor) -> Any:
            return ModelOutput(reconstruction=self.layers(codes).sigmoid())

    shape = {"input_dim": (1, 28, 28), "latent_dim": 8}
    if name == "vae":
        model = models.VAE(
            models.VAEConfig(**shape, reconstruction_loss="bce"), Encoder(), Decoder()
        )
    else:
        model = models.WAE_MMD(models.WAE_MMD_Config(**shape), Encoder(), Decoder())
    images, batch_size = mnist() / 255, config.load().settings("mnist", name).batch_size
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
