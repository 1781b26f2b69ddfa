"""A residual encoder and decoder for images of any size. They are not in the paper."""

import math

from torch import Tensor, nn
from torch.nn import functional

from rsvae.util.sizes import Shape

# The encoder halves the image until no side is longer than this.
SMALLEST_SIDE = 6


def resnet(shape: Shape, latent_dim: int, width: int = 64) -> tuple[nn.Module, nn.Module]:
    """Returns the encoder's trunk and the decoder for images of `shape` (C, H, W)."""
    widths, sizes = zip(*levels(shape, width), strict=True)
    blocks, inputs = range(len(sizes) - 1), [shape[0], *widths]

    trunk = nn.Sequential(*(Down(inputs[level], widths[level]) for level in blocks), nn.Flatten())
    decoder = nn.Sequential(
        nn.Linear(latent_dim, widths[-1] * math.prod(sizes[-1])),
        nn.Unflatten(1, (widths[-1], *sizes[-1])),
        *(Up(widths[level + 1], widths[level], sizes[level]) for level in reversed(blocks)),
        nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.Conv2d(width, shape[0], 3, padding=1),
    )  # fmt: skip
    return trunk, decoder


def levels(shape: Shape, width: int) -> list[tuple[int, tuple[int, int]]]:
    """Returns the channels and the (height, width) of each level, from the image's size down.

    The first level has `width` channels. Each halving of the size doubles them, up to 8 × `width`.
    """
    sizes = [shape[1:]]
    while max(sizes[-1]) > SMALLEST_SIDE:
        rows, columns = sizes[-1]
        sizes.append((math.ceil(rows / 2), math.ceil(columns / 2)))
    return [(width * min(2**level, 8), size) for level, size in enumerate(sizes)]


class Down(nn.Module):
    """The basic block of He et al. (2016) with stride 2. It halves each side, rounding up."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(outputs), nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
        )  # fmt: skip
        self.skip = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(inputs, outputs, 1))
        self.activation = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.activation(self.main(x) + self.skip(x))
        return outputs


class Up(nn.Module):
    """A pre-activation residual block that doubles each side, and crops the result to `size`."""

    def __init__(self, inputs: int, outputs: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        self.main = nn.Sequential(
            nn.BatchNorm2d(inputs), nn.ReLU(inplace=True),
            nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(outputs), nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1),
        )  # fmt: skip
        self.skip = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.main(x) + functional.interpolate(self.skip(x), scale_factor=2)
        if outputs.shape[2:] == self.size:
            return outputs
        return outputs[..., : self.size[0], : self.size[1]]
