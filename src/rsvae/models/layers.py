"""What the networks and the critics are built from."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn

from rsvae.models.linear import Linear


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def perceptron(*widths: int, activation: Callable[[], nn.Module] = relu) -> list[nn.Module]:
    """Dense layers through the widths, each followed by the activation."""
    return [layer for pair in pairwise(widths) for layer in (Linear(*pair), activation())]


def glorot(network: nn.Module) -> None:
    """Keras's defaults, which the paper's code starts from."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
