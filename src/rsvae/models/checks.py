"""Rejects networks and inputs that would silently give poor results. Computes no result."""

import math

import torch
from torch import Tensor, nn

from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.sizes import Shape

# How the names of bounded activations begin in the autograd graph.
BOUNDED = ("Sigmoid", "Tanh", "Hardsigmoid", "Hardtanh", "Clamp")
# Resizing or rounding may push a pixel this far out of range.
PIXEL_TOLERANCE = 1e-3


def check_outputs(name: str, features: Tensor, decoded: Tensor, shape: Shape) -> None:
    """Raises unless the trunk's `features` are vectors and the `decoded` images have `shape`."""
    if features.ndim != 2 or decoded.shape[1:] != shape:
        raise InputError(
            f"{name}: the trunk must return a vector and the decoder an image of shape {shape}, "
            f"got {tuple(features.shape[1:])} and {tuple(decoded.shape[1:])}"
        )


def check_logits(name: str, decoder: nn.Module, latent_dim: int) -> None:
    """Raises if the decoder ends in a bounded activation, as a layer or inside `forward`."""
    large = 1000 * torch.randn(8, latent_dim, generator=torch.Generator().manual_seed(0))
    with torch.enable_grad():
        output = decoder(large.requires_grad_())
    # Walk back through the autograd graph, as far as the last operation with weights.
    node, bounded = output.grad_fn, False
    while node is not None:
        bounded = bounded or node.name().startswith(BOUNDED)
        inputs = [source for source, _ in node.next_functions if source is not None]
        node = inputs[0] if len(inputs) == 1 else None
    # Soft-capped logits, such as 10 tanh(x), exceed 1 and are accepted.
    if bounded and output.abs().max() <= 1:
        raise InputError(f"{name}: the decoder must end in logits. Remove its last activation")


def check_images(images: Tensor, shape: Shape) -> None:
    """Raises unless the images have `shape`, and are floats in [0, 1] or integers in [0, 255]."""
    if images.shape[1:] != shape:
        raise InputError(f"the model takes images of shape {shape}, got {tuple(images.shape[1:])}")
    if images.dtype == torch.uint8 or not images.numel():
        return
    white = 1 if images.is_floating_point() else 255
    low, high = map(float, (images if white == 1 else images.long()).detach().aminmax())
    if not (low >= -PIXEL_TOLERANCE and high <= white + PIXEL_TOLERANCE):
        raise InputError(
            f"the images are {images.dtype} from {low:g} to {high:g}, but the range must be "
            "[0, 1] for floats and [0, 255] for integers"
        )


def check_sample_fits(count: int, shape: Shape) -> None:
    """Raises if `count` float32 images would not fit in the free memory."""
    require_memory(f"a sample of {count:,} images", 4 * count * math.prod(shape))
