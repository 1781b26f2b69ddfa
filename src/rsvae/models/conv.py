"""The convolutional networks of Turinici (2021), appendix B, stretched to any image shape."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.matmul import suits_cublas, suits_onednn, transposed_rows
from rsvae.models.conv_products import Interleaved, per_pixel
from rsvae.models.layers import perceptron, relu
from rsvae.models.linear import linear
from rsvae.util.sizes import Shape


def conv(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """CIFAR-10's networks, with one more stride for each doubling of the size past 48 pixels."""
    channels, height, width = shape
    doublings = max(0, math.ceil(math.log2(math.sqrt(height * width) / 48)))
    # The shorter side must keep at least 8 pixels.
    extra = min(doublings, int(math.log2(min(height, width) / 8)))
    down, up = [], []
    for _ in range(extra):
        down += [nn.Conv2d(32, 32, 4, stride=2, padding=1), relu()]
        up += [Enlarging(32, 32, 4, stride=2, padding=1), relu()]

    top = [(side - 1) // 2 ** (1 + extra) - 2 for side in (height, width)]
    encoder = nn.Sequential(
        *(nn.Conv2d(channels, channels, 2), relu()),
        *(Halving(channels, 32, 2, stride=2), relu()),
        *down,
        *(nn.Conv2d(32, 32, 2), relu()),
        *(nn.Conv2d(32, 32, 2), relu()),
        Flatten(),
        *perceptron(32 * math.prod(top), 128),
    )

    rows, columns = (math.ceil(side / 2 ** (1 + extra)) for side in (height, width))
    decoder = nn.Sequential(
        *perceptron(latent_dim, 128, 32 * rows * columns),
        Unflatten(1, (32, rows, columns)),
        *(SizeKeeping(32, 32, 2), relu()),
        *(SizeKeeping(32, 32, 2), relu()),
        *up,
        *(Enlarging(32, 32, 3, stride=2), relu()),
        # The paper calls this one transposed, which would give 34 pixels for 32.
        Narrowing(32, channels, 2),
        Crop(height, width),
    )
    return encoder, decoder


class Halving(nn.Conv2d):
    """A 2×2 convolution of stride 2. From few channels, cuDNN is slow at its gradient."""

    def forward(self, maps: Tensor) -> Tensor:
        if not suits_cublas(maps):
            return super().forward(maps)
        assert self.bias is not None
        height, width = (side - side % 2 for side in maps.shape[2:])
        squares = functional.pixel_unshuffle(maps[..., :height, :width], 2)
        return per_pixel(self.weight.flatten(1), squares) + self.bias[:, None, None]


class Enlarging(nn.ConvTranspose2d):
    """Adds its bias apart: with one, oneDNN's strided kernel is several times slower."""

    def forward(self, maps: Tensor, output_size: list[int] | None = None) -> Tensor:
        assert self.bias is not None
        assert not isinstance(self.padding, str)
        if self.kernel_size == (3, 3) and suits_cublas(maps):
            # It gives one more row and column, which `Crop` takes off in the end.
            interleaved: Tensor = Interleaved.apply(maps, self.weight, self.bias)
            return interleaved
        enlarged = functional.conv_transpose2d(maps, self.weight, None, self.stride, self.padding)
        # Under autocast, a sum of two types would copy the maps to float32 and back.
        return enlarged.add_(self.bias.to(enlarged.dtype)[:, None, None])


class SizeKeeping(nn.ConvTranspose2d):
    """Keras's 2×2 transposed convolution padded "same", which drops the last row and column.

    As a plain convolution with the kernel turned round, it never computes them.
    """

    def forward(self, maps: Tensor, output_size: list[int] | None = None) -> Tensor:
        turned = self.weight.flip(2, 3).transpose(0, 1)
        return functional.conv2d(functional.pad(maps, (1, 0, 1, 0)), turned, self.bias)


class Narrowing(nn.Conv2d):
    """A 2×2 convolution to a few channels, which the libraries would pad to a whole vector of them.

    One matrix product gives each pixel's part in the four outputs that it reaches.
    """

    def forward(self, maps: Tensor) -> Tensor:
        if not (suits_onednn(maps) or suits_cublas(maps)):
            return super().forward(maps)
        assert self.bias is not None
        count, channels, height, width = maps.shape
        taps = self.weight.permute(2, 3, 0, 1).reshape(-1, channels)
        if suits_cublas(maps):
            planes = _overlaid(*per_pixel(taps, maps).unflatten(1, (4, -1)).unbind(1))
        else:
            pixels = maps.permute(0, 2, 3, 1).reshape(-1, channels)
            parts = linear(taps, pixels).view(4, self.out_channels, count, height, width)
            planes = _overlaid(*parts).transpose(0, 1)
        return planes + self.bias[:, None, None]


def _overlaid(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return a[..., :-1, :-1] + b[..., :-1, 1:] + c[..., 1:, :-1] + d[..., 1:, 1:]


class Flatten(nn.Flatten):
    """Its gradient comes back with the channels last, like the maps. Mixed layouts are slow."""

    def forward(self, maps: Tensor) -> Tensor:
        if not _is_worth_reordering(maps):
            return super().forward(maps)
        return transposed_rows(maps.permute(0, 2, 3, 1).flatten(1), math.prod(maps.shape[2:]))


class Unflatten(nn.Unflatten):
    """Gives maps with the channels last, and a gradient in the order of the rows."""

    def forward(self, rows: Tensor) -> Tensor:
        maps = super().forward(rows)
        if not _is_worth_reordering(rows):
            return maps
        count, channels, height, width = maps.shape
        pixels = transposed_rows(rows, channels).view(count, height, width, channels)
        return pixels.permute(0, 3, 1, 2)


def _is_worth_reordering(tensor: Tensor) -> bool:
    return suits_onednn(tensor) or (tensor.is_cpu and tensor.dtype == torch.bfloat16)


class Crop(nn.Module):
    """Keeps the top left corner."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, maps: Tensor) -> Tensor:
        return maps[..., : self.height, : self.width]
