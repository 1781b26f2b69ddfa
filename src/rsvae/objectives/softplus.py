"""log(1 + eˣ) without the `log1p` of torch's own, which on a CPU can take a fifth of a step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Softplus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return softplus(x)


def softplus(x: Tensor) -> Tensor:
    """Its error is about 1e-7 however small the value, so take no logarithm of it."""
    if not x.is_cpu or x.dtype != torch.float32:
        return functional.softplus(x)
    result: Tensor = _Softplus.apply(x)
    return result


class _Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.relu().sub_(x.abs().sigmoid_().log_())

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Tensor:
        slope: Tensor = ctx.saved_tensors[0].sigmoid()
        return outer * slope
