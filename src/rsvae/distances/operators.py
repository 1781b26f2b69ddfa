"""Turn a function that computes its own gradient into a torch operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def define(
    schema: str,
    compute: Callable[..., Any],
    shapes: Callable[..., Any],
    backward: Callable[..., Any],
) -> Callable[..., Tensor]:
    """Register `compute`, whose first result is a value and whose others serve its gradient.

    `backward(ctx, outer)` finds the tensors among the arguments, then those other results, in
    `ctx.saved_tensors`, and the remaining arguments in `ctx.options`. To `torch.compile` the
    operator is one opaque node, so `compute` may branch on values and call NumPy.
    """
    name, signature = schema.split("(", maxsplit=1)
    qualified = f"rsvae::{name}"

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        tensors = [item for item in inputs if item is None or isinstance(item, Tensor)]
        ctx.save_for_backward(*tensors, *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.options = inputs[len(tensors) :]

    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = compute(*inputs)
            save(ctx, inputs, output)
            return output

        @staticmethod
        def backward(ctx: Any, *outer: Tensor | None) -> Any:
            if outer[0] is None:
                return (None,) * len(ctx.needs_input_grad)
            return backward(ctx, outer[0])

    torch.library.define(qualified, f"({signature}")
    torch.library.impl(qualified, "default", compute)
    torch.library.register_fake(qualified, shapes)
    torch.library.register_autograd(qualified, Eager.backward, setup_context=save)
    operator = getattr(torch.ops.rsvae, name).default

    def value(*inputs: Any) -> Tensor:
        # Going through the dispatcher would add a quarter to the time of a batch.
        outputs = operator(*inputs) if torch.compiler.is_compiling() else Eager.apply(*inputs)
        first: Tensor = outputs[0]
        return first

    return value


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
