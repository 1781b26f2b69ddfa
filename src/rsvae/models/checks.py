"""Mistakes in a user's networks or images that would otherwise give poor results in silence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsvae.util.errors import InputError

SQUASHING = ("Sigmoid", "Tanh", "Hardsigmoid", "Hardtanh", "Clamp")
# Resizing or rounding may push a pixel just past its range.
SLACK = 1e-3


def ends_in_activation(decoder: nn.Module, latent_dim: int) -> bool:
    """Whether a squashing function follows its last weights, as a layer or within `forward`."""
    large = 1000 * torch.randn(8, latent_dim, generator=torch.Generator().manual_seed(0))
    with torch.enable_grad():
        output = decoder(large.requires_grad_())
    node, squashed = output.grad_fn, False
    while node is not None:
        squashed = squashed or node.name().startswith(SQUASHING)
        inputs = [source for source, _ in node.next_functions if source is not None]
        node = inputs[0] if len(inputs) == 1 else None
    # Logits that are capped softly, as by 10 tanh(x), go past 1.
    return squashed and bool(output.abs().max() <= 1)


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    # torch takes neither negative strides nor a read-only array.
    return torch.from_numpy(np.require(values, requirements=["C", "W"]))


def as_images(values: Any) -> Tensor:
    """uint8, or floats in [0, 1]."""
    images = as_tensor(values)
    if images.dtype == torch.uint8 or not images.numel():
        return images
    if images.dtype == torch.bool:
        return images.float()
    white = 1 if images.is_floating_point() else 255
    low, high = map(float, (images if white == 1 else images.long()).detach().aminmax())
    if not (low >= -SLACK and high <= white + SLACK):
        raise InputError(
            f"the images are {images.dtype} from {low:g} to {high:g}, but the range must be "
            "[0, 1] for floats and [0, 255] for integers"
        )
    return images if white == 1 else images.to(torch.uint8)
