"""Faster CPU versions of the layers in `models/conv.py`. On a GPU they are torch's own."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.layers import linear
from rsvae.accel.matmul import suits_onednn, transposed_rows


def use_fast_convolutions(network: nn.Sequential) -> nn.Sequential:
    """Swaps the layers below into a network of `models/conv.py`, in place, and returns it.

    They assume that network's arguments and change its memory layouts, so they fit no other.
    """
    for index, layer in enumerate(network):
        match layer:
            case nn.ConvTranspose2d(stride=(1, 1)):
                layer.__class__ = SameSizeConvTranspose2d
                _, network[index + 1] = network[index + 1].children()  # The layer now crops.
            case nn.ConvTranspose2d():
                layer.__class__ = StridedConvTranspose2d
            case nn.Conv2d(in_channels=32, out_channels=channels) if channels < 32:
                layer.__class__ = OutputConv2d
            case nn.Flatten():
                layer.__class__ = ChannelsLastFlatten
            case nn.Unflatten():
                layer.__class__ = ChannelsLastUnflatten
            case nn.ZeroPad2d():
                layer.__class__ = CropWithoutCopy
    return network


class SameSizeConvTranspose2d(nn.ConvTranspose2d):
    """A 2×2 transposed convolution without its last row and column, which a CPU never computes."""

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not x.is_cpu:
            return functional.pad(super().forward(x), (0, -1, 0, -1))
        flipped = self.weight.flip(2, 3).transpose(0, 1)
        return functional.conv2d(functional.pad(x, (1, 0, 1, 0)), flipped, self.bias)


class StridedConvTranspose2d(nn.ConvTranspose2d):
    """Adds the bias separately, because oneDNN's kernel with a bias is several times slower."""

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not x.is_cpu or self.bias is None or isinstance(self.padding, str):
            return super().forward(x)
        outputs = functional.conv_transpose2d(x, self.weight, None, self.stride, self.padding)
        # Under autocast, a float32 bias would copy the activations to float32 and back.
        return outputs.add_(self.bias.to(outputs.dtype)[:, None, None])


class OutputConv2d(nn.Conv2d):
    """A 2×2 convolution to few channels as one matmul. oneDNN would pad them to a whole vector."""

    def forward(self, x: Tensor) -> Tensor:
        if not suits_onednn(x) or self.bias is None:
            return super().forward(x)
        count, channels, height, width = x.shape
        taps = self.weight.permute(2, 3, 0, 1).reshape(-1, channels)
        pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
        # One plane for each of the kernel's four taps. The convolution is their shifted sum.
        a, b, c, d = linear(taps, pixels).view(4, self.out_channels, count, height, width)
        total: Tensor = a[..., :-1, :-1] + b[..., :-1, 1:] + c[..., 1:, :-1] + d[..., 1:, 1:]
        return total.transpose(0, 1) + self.bias[:, None, None]


class ChannelsLastFlatten(nn.Flatten):
    """Returns its gradient in channels-last layout, because mixed layouts are slow."""

    def forward(self, x: Tensor) -> Tensor:
        if not _is_worth_reordering(x):
            return super().forward(x)
        return transposed_rows(x.permute(0, 2, 3, 1).flatten(1), math.prod(x.shape[2:]))


class ChannelsLastUnflatten(nn.Unflatten):
    """Returns its output in channels-last layout, because mixed layouts are slow."""

    def forward(self, x: Tensor) -> Tensor:
        outputs = super().forward(x)
        if not _is_worth_reordering(x):
            return outputs
        count, channels, height, width = outputs.shape
        return transposed_rows(x, channels).view(count, height, width, channels).permute(0, 3, 1, 2)


class CropWithoutCopy(nn.ZeroPad2d):
    """Negative padding on the right and at the bottom, as a view."""

    def forward(self, x: Tensor) -> Tensor:
        _, right, _, bottom = self.padding
        return x[..., : x.shape[-2] + bottom, : x.shape[-1] + right]


def _is_worth_reordering(x: Tensor) -> bool:
    return suits_onednn(x) or (x.is_cpu and x.dtype == torch.bfloat16)
