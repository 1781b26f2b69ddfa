"""Rejects networks and inputs that would fail or silently give poor results."""

import psutil
import torch
from torch import Tensor, nn

from rsvae.config.registry import NETWORKS, ResnetOptions
from rsvae.config.settings import Settings
from rsvae.util.errors import InputError, first_line
from rsvae.util.sizes import Shape

# How the names of bounded activations begin in the autograd graph.
BOUNDED = ("Sigmoid", "Tanh", "Hardsigmoid", "Hardtanh", "Clamp")
# Resizing or rounding may push a pixel this far out of range.
PIXEL_TOLERANCE = 1e-3


@torch.no_grad()
def check_outputs(
    name: str, trunk: nn.Module, decoder: nn.Module, shape: Shape, inputs: int
) -> int:
    """Returns the width of the trunk's output, after checking the shapes of both networks."""
    features: Tensor = trunk(torch.zeros(2, *shape))
    try:
        decoded = decoder(torch.zeros(2, inputs))
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{name}: the decoder must take one tensor of shape (n, {inputs}). Build it from the "
            "argument latent_dim, which in a conditional model includes the label's embedding. "
            f"It raised: {first_line(error)}"
        ) from error
    if features.ndim != 2 or decoded.shape[1:] != shape:
        raise InputError(
            f"{name}: the trunk must return a vector and the decoder an image of shape {shape}, "
            f"got {tuple(features.shape[1:])} and {tuple(decoded.shape[1:])}"
        )
    return features.shape[1]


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


def check_batch_fits(settings: Settings, shape: Shape, count: int, device: torch.device) -> None:
    """Raises if a ResNet's batch clearly exceeds the device's memory. `count` is the set's size."""
    if settings.network_code(shape) != NETWORKS["resnet"]:
        return
    width = ResnetOptions(**settings.network.options).width
    # The backward pass keeps about ten activations of `width` channels at the images' size.
    per_image = 10 * width * shape[1] * shape[2] * (2 if settings.precision == "bfloat16" else 4)
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    if (needed := per_image * min(settings.batch_size, count)) > free:
        raise InputError(
            f"batch_size {settings.batch_size} needs {needed / 1e9:,.0f} GB of memory, and "
            f"{free / 1e9:,.0f} GB are free: set batch_size to {max(2, free // per_image // 2)}, "
            "or use a smaller network.width"
        )
