"""A dense layer whose products, on a CPU, are oneDNN's, and in a CUDA graph run side by side."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.matmul import product, suits_cublas, suits_onednn
from rsvae.accel.streams import Fork

# Private. Without it, gradients that nobody asked for are computed too.
_WILL_EXECUTE = getattr(torch._C, "_will_engine_execute_node", None)
_GRADIENTS = Fork()


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, with derivatives of every order."""
    gains = suits_onednn(inputs) or (Fork.is_allowed and suits_cublas(inputs))
    if not gains or inputs.ndim < 2:
        return functional.linear(inputs, weight, bias)
    if inputs.ndim > 2:
        return linear(inputs.flatten(0, -2), weight, bias).view(*inputs.shape[:-1], len(weight))
    if not torch.is_grad_enabled():
        return product(inputs, weight, bias)
    outputs: Tensor = _Product.apply(inputs, weight, bias)
    return outputs


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, *for_bias = (_is_wanted(node) for node, _ in ctx.next_functions)
        gradients: tuple[Callable[[], Tensor | None], ...] = (
            lambda: linear(outer, weight.t()) if for_inputs else None,
            lambda: linear(outer.t(), inputs.t()) if for_weight else None,
            lambda: outer.sum(0) if any(for_bias) else None,
        )
        # A second derivative would come back through the branches, and fork within them.
        if torch.is_grad_enabled():
            return tuple(gradient() for gradient in gradients)
        return tuple(_GRADIENTS(*gradients))


def _is_wanted(node: torch.autograd.graph.Node | None) -> bool:
    """Unlike `needs_input_grad`, this heeds the `inputs` of `backward` and of `grad`."""
    try:
        return node is not None and (_WILL_EXECUTE is None or _WILL_EXECUTE(node))
    except RuntimeError:  # torch gives no answer for a leaf among the inputs of `grad`.
        return True
