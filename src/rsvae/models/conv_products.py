"""Convolutions of few channels, or transposed, in the forms that a GPU does fastest in float32."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def per_pixel(weight: Tensor, maps: Tensor) -> Tensor:
    """A 1×1 convolution, as one matrix product for each image."""
    mixed = torch.bmm(weight.expand(len(maps), -1, -1), maps.flatten(2))
    return mixed.view(len(maps), len(weight), *maps.shape[2:])


class Interleaved(torch.autograd.Function):
    """`conv_transpose2d` of a 3×3 kernel, with `stride=2` and `output_padding=1`.

    The outputs at even or odd rows and columns are four plain 2×2 convolutions.
    """

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weight)
        # Along each side, entry 2 (1 − tap) + parity of the kernel serves outputs of that parity.
        split = functional.pad(weight, (0, 1, 0, 1)).unflatten(3, (2, 2)).unflatten(2, (2, 2))
        kernels = split.flip(2, 4).permute(1, 3, 5, 0, 2, 4).flatten(0, 2).contiguous()
        parts = functional.conv2d(maps, kernels, padding=1).unflatten(1, (-1, 2, 2))
        count, channels, _, _, height, width = parts.shape
        enlarged = maps.new_empty(count, channels, 2 * height, 2 * width)
        places = enlarged.view(count, channels, height, 2, width, 2)
        torch.add(parts.permute(0, 1, 4, 2, 5, 3), bias.view(-1, 1, 1, 1, 1), out=places)
        return enlarged

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, weight = ctx.saved_tensors
        return (
            functional.conv2d(outer, weight, stride=2),
            conv2d_weight(outer, weight.shape, maps, stride=2),
            outer.sum((0, 2, 3)),
        )
