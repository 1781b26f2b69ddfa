"""`image_penalty: patches`: a third loss term, which compares generated and real images.

MSE favours blurry output. This term penalises blur, which shows in the distribution of patches.
"""

import torch
from torch import Tensor

from rsvae.config.settings import Settings
from rsvae.distances import Energy, radon_sobolev
from rsvae.models.model import Model
from rsvae.objectives.transport import Transport

# The term compares this many images of each batch with as many generated ones.
COMPARED_IMAGES = 64
PATCH_COUNT, PATCH_SIDES = 512, (3, 7)
KERNEL = Energy(beta=0.5)


class Patches(Transport):
    """`Transport` plus the Radon-Sobolev distance between generated and real patches."""

    ramp: Tensor

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        # A tensor, because a CUDA graph would keep a Python number at its first value.
        self.register_buffer("ramp", torch.ones(()), persistent=False)

    def begin_epoch(self, epoch: int) -> None:
        self.ramp.fill_(min(1, epoch / self.settings.image_ramp))

    def loss(self, images: Tensor) -> Tensor:
        real = images[:COMPARED_IMAGES]
        loss = super().loss(images)
        return loss + self.log("image", self.ramp * self.image_term(self.generated(real), real))

    def image_term(self, generated: Tensor, real: Tensor) -> Tensor:
        """Returns the weighted third term."""
        return self.settings.image_weight * patch_distance(generated, real)


def patch_distance(generated: Tensor, real: Tensor) -> Tensor:
    """Returns the distance between random patches of two batches, summed over patch sizes."""
    pairs = ([random_patches(images, side) for images in (generated, real)] for side in PATCH_SIDES)
    return torch.stack([radon_sobolev(*pair, kernel=KERNEL, unbiased=True) for pair in pairs]).sum()


def random_patches(images: Tensor, side: int) -> Tensor:
    """Returns square patches from random images and positions, as rows of side² × channels."""
    count, channels, height, width = images.shape
    choices = (count, height - side + 1, width - side + 1)
    uniform = torch.rand(3, PATCH_COUNT, 1, 1, device=images.device)
    image, top, left = ((u * n).long() for u, n in zip(uniform, choices, strict=True))
    offsets = torch.arange(side, device=images.device)
    indices = (image * height + top + offsets[:, None]) * width + left + offsets
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels)
    # Unlike indexing, index_select has a deterministic backward pass on a CPU.
    return pixels.index_select(0, indices.flatten()).view(PATCH_COUNT, -1)
