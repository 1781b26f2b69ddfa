"""A third term of penalised transport, between the laws of generated and of real images.

The squared error rewards blur wherever the code leaves doubt. This term sees it in small patches.
"""

import torch
from torch import Tensor

from rsvae.config.settings import Settings
from rsvae.distances import Energy, radon_sobolev
from rsvae.models.model import Model
from rsvae.objectives.transport import Transport

# Of each batch. As many codes are drawn from N(0, I) and decoded.
COMPARED_IMAGES = 64
PATCHES, SIDES = 512, (3, 7)
KERNEL = Energy(beta=0.5)


class Patches(Transport):
    """The term is the Radon-Sobolev distance between the two sets' patches."""

    ramp: Tensor

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        # A CUDA graph would freeze a number, but reads a tensor at each replay.
        self.register_buffer("ramp", torch.ones(()), persistent=False)

    def begin_epoch(self, epoch: int) -> None:
        self.ramp.fill_(min(1, epoch / self.settings.image_ramp))

    def loss(self, images: Tensor) -> Tensor:
        real = images[:COMPARED_IMAGES]
        return super().loss(images) + self.ramp * self.image_term(self.generated(real), real)

    def image_term(self, generated: Tensor, real: Tensor) -> Tensor:
        return self.settings.image_weight * patch_distance(generated, real)


def patch_distance(generated: Tensor, real: Tensor) -> Tensor:
    pairs = ([random_patches(images, side) for images in (generated, real)] for side in SIDES)
    return torch.stack([radon_sobolev(*pair, kernel=KERNEL, unbiased=True) for pair in pairs]).sum()


def random_patches(images: Tensor, side: int) -> Tensor:
    """Squares from any image and place, as (PATCHES, side² × channels)."""
    count, channels, height, width = images.shape
    choices = (count, height - side + 1, width - side + 1)
    shares = torch.rand(3, PATCHES, 1, 1, device=images.device)
    image, top, left = ((share * n).long() for share, n in zip(shares, choices, strict=True))
    offsets = torch.arange(side, device=images.device)
    places = (image * height + top + offsets[:, None]) * width + left + offsets
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels)
    # Unlike indexing, index_select adds up its gradient in a fixed order.
    return pixels.index_select(0, places.flatten()).view(PATCHES, -1)
