"""The settings `augment` and `critic_augment`, which change a batch of images (n, C, H, W)."""

import torch
from torch import Tensor

from rsvae.config.settings import Augmentation
from rsvae.util.errors import InputError
from rsvae.util.loading import load


class Augmentations:
    """Applies the functions that a setting lists, in order."""

    def __init__(self, parts: list[Augmentation]) -> None:
        self.functions = [(part, load(part.code)) for part in parts]

    def __call__(self, images: Tensor) -> Tensor:
        shape = images.shape
        for part, function in self.functions:
            images = function(images, **part.options)
            if not isinstance(images, Tensor) or images.shape != shape:
                raise InputError(f"{part.name} must return images of shape {tuple(shape)}")
        return images


def flip(images: Tensor) -> Tensor:
    """Mirrors each image from left to right, with probability ½."""
    chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(chosen, images.flip(3), images)


def shift(images: Tensor, pixels: int) -> Tensor:
    """Moves each image by up to `pixels` along both axes, and repeats its edge to fill the gap."""
    (count, channels, height, width), device = images.shape, images.device
    down, right = (torch.rand(2, count, 1, 1, device=device) * (2 * pixels + 1)).long() - pixels
    rows = (torch.arange(height, device=device)[:, None] - down).clamp_(0, height - 1)
    columns = (torch.arange(width, device=device) - right).clamp_(0, width - 1)
    sources = (rows * width + columns).view(count, 1, -1).expand(-1, channels, -1)
    return images.flatten(2).gather(2, sources).view(images.shape)
