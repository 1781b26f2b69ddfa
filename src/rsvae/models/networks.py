"""The networks of Turinici (2021), appendix B, stretched to any image shape.

An encoder here stops at its last hidden layer, and a decoder returns logits.
"""

import math
from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

Shape = tuple[int, int, int]
Activation = Callable[[], nn.Module]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def perceptron(*widths: int, activation: Activation = relu) -> list[nn.Module]:
    """Dense layers through the widths, each followed by the activation."""
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]


def dense(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """For MNIST, 784-200-200-200 and back."""
    pixels = math.prod(shape)
    encoder = nn.Sequential(nn.Flatten(), *perceptron(pixels, 200, 200, 200))
    decoder = nn.Sequential(
        *perceptron(latent_dim, 200, 200, 200), nn.Linear(200, pixels), nn.Unflatten(1, shape)
    )
    return encoder, decoder


def conv(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """CIFAR-10's networks, with one more stride for each doubling of the size past 48 pixels."""
    channels, height, width = shape
    extra = max(0, math.ceil(math.log2(math.sqrt(height * width) / 48)))
    extra = min(extra, int(math.log2(min(height, width) / 8)))
    down, up = [], []
    for _ in range(extra):
        down += [nn.Conv2d(32, 32, 4, stride=2, padding=1), relu()]
        up += [nn.ConvTranspose2d(32, 32, 4, stride=2, padding=1), relu()]

    top = [((side - 1) // 2 >> extra) - 2 for side in (height, width)]
    encoder = nn.Sequential(
        *(nn.Conv2d(channels, channels, 2), relu()),
        *(nn.Conv2d(channels, 32, 2, stride=2), relu()),
        *down,
        *(nn.Conv2d(32, 32, 2), relu()),
        *(nn.Conv2d(32, 32, 2), relu()),
        nn.Flatten(),
        *perceptron(32 * math.prod(top), 128),
    )

    rows, columns = (math.ceil(side / (2 << extra)) for side in (height, width))
    decoder = nn.Sequential(
        *perceptron(latent_dim, 128, 32 * rows * columns),
        nn.Unflatten(1, (32, rows, columns)),
        *(nn.ConvTranspose2d(32, 32, 2), relu()),
        *(nn.ConvTranspose2d(32, 32, 2), relu()),
        # Each of those two adds a row and a column that no kept pixel depends on.
        Crop(rows, columns),
        *up,
        *(nn.ConvTranspose2d(32, 32, 3, stride=2), relu()),
        # The paper calls this one transposed, which would give 34 pixels for 32.
        nn.Conv2d(32, channels, 2),
        Crop(height, width),
    )
    return encoder, decoder


class Crop(nn.Module):
    """Keeps the top left corner, as Keras does for a transposed convolution padded "same"."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, maps: Tensor) -> Tensor:
        return maps[..., : self.height, : self.width]


def glorot(network: nn.Module) -> None:
    """Keras's defaults, which the paper's code starts from."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
