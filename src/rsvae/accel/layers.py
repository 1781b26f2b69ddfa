"""Faster dense layers, memory layouts and softplus."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.cuda_graphs import SideStreams
from rsvae.accel.matmul import is_eager_float32, matmul, suits_onednn

Network = TypeVar("Network", bound=nn.Module)
# Private to torch. If it is missing, unneeded gradients are computed too.
_WILL_EXECUTE = getattr(torch._C, "_will_engine_execute_node", None)
_STREAMS = SideStreams()


def use_fast_linear(network: Network) -> Network:
    """Turns each `nn.Linear` of any network into `Linear`, in place, and returns the network.

    Only the class changes, so weights, their names and hooks stay. Subclasses are left alone.
    """
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear
    return network


def set_layout(network: nn.Module, layout: torch.memory_format) -> None:
    """Converts the 4-D weights and buffers. `Module.to` would fail on those of a `Conv3d`."""
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.ndim == 4:
            tensor.data = tensor.data.to(memory_format=layout)


class Linear(nn.Linear):
    """`nn.Linear` that uses oneDNN on a CPU, and parallel backward matmuls in a CUDA graph."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes `functional.linear` on the fast path where one applies. Differentiable twice."""
    in_graph = SideStreams.enabled and inputs.is_cuda and is_eager_float32(inputs)
    if not (in_graph or suits_onednn(inputs)) or inputs.ndim < 2:
        return functional.linear(inputs, weight, bias)
    if inputs.ndim > 2:
        return linear(inputs.flatten(0, -2), weight, bias).view(*inputs.shape[:-1], len(weight))
    if not torch.is_grad_enabled():
        return matmul(inputs, weight, bias)
    outputs: Tensor = _LinearFunction.apply(inputs, weight, bias)
    return outputs


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return matmul(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, *for_bias = (_needs_grad(node) for node, _ in ctx.next_functions)
        gradients: tuple[Callable[[], Tensor | None], ...] = (
            lambda: linear(grad_output, weight.t()) if for_inputs else None,
            lambda: linear(grad_output.t(), inputs.t()) if for_weight else None,
            lambda: grad_output.sum(0) if any(for_bias) else None,
        )
        # With `create_graph`, the second backward pass would branch again inside a side stream.
        if torch.is_grad_enabled():
            return tuple(gradient() for gradient in gradients)
        return tuple(_STREAMS.run(*gradients))


def _needs_grad(node: torch.autograd.graph.Node | None) -> bool:
    """Like `ctx.needs_input_grad`, but also respects `backward(inputs=...)`."""
    try:
        return node is not None and (_WILL_EXECUTE is None or _WILL_EXECUTE(node))
    except RuntimeError:  # torch raises for a leaf among the inputs of `autograd.grad`.
        return True


class Softplus(nn.Module):
    """log(1 + eˣ), four times as fast on a CPU as `nn.Softplus`, whose `log1p` is slow."""

    def forward(self, x: Tensor) -> Tensor:
        return _softplus(x) if x.is_cpu and x.dtype == torch.float32 else functional.softplus(x)


def summed_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Returns `binary_cross_entropy_with_logits` with `reduction="sum"`, faster on a CPU."""
    if logits.is_cpu:
        return _softplus(logits).sum() - (logits * targets).sum()
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")


def _softplus(x: Tensor) -> Tensor:
    """Returns log(1 + eˣ). Results below 6e-8 round to zero, so take no logarithm of them."""
    excess = (x.detach() - 20).relu_()  # Keeps exp from overflowing.
    return excess + ((x - excess).exp_() + 1).log()
