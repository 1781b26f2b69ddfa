"""Connects a function that computes its own gradients to autograd, torch.func and torch.compile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .arguments import sum_dtype

# A value, then its gradient for each input tensor, or None where no gradient is needed.
Results = tuple[Tensor, *tuple[Tensor | None, ...]]
# A CPU processes a batch in chunks of about this many elements, which fit in one core's cache.
CPU_CHUNK = 2**18


def define(
    name: str,
    compute: Callable[..., Results],
    tensors: dict[str, int],
    options: str = "",
    *,
    size: Callable[..., int],
    dtype: Callable[[Tensor], torch.dtype] = sum_dtype,
) -> Callable[..., Tensor]:
    """Returns a differentiable function of `(*tensors, *options)` with one value per sample.

    Args:
        name: The operator's name in `torch.ops.rsvae`.
        compute: `compute(*tensors, *options, needs_grad, differentiable)` returns the values,
            then the gradient for each tensor whose `needs_grad` flag is set. If
            `differentiable` is true, it must use only operations that torch can differentiate and
            vmap. Otherwise it may branch on values and write in place.
        tensors: Each tensor's name, and how many trailing dimensions belong to one sample. The
            leading dimensions are the batch, and must be the same in all tensors.
        options: The other arguments, in torch's schema syntax.
        size: `size(*tensors)` estimates the number of elements in memory for one sample.
        dtype: Returns the dtype of the values, given the first tensor.
    """
    rules = _Rules(compute, list(tensors.values()), size, dtype)

    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(*inputs: Any) -> Results:
            return rules.forward(*inputs)

        setup_context = staticmethod(rules.save)

        @staticmethod
        def backward(ctx: Any, *grad_output: Tensor | None) -> Any:
            return rules.backward(Eager.apply, ctx, *grad_output)

        @staticmethod
        def vmap(info: Any, in_dims: Any, *inputs: Any) -> Any:
            return rules.vmap(Eager.apply, info, in_dims, *inputs)

    # torch.compile treats an operator as one opaque node. Eager mode avoids its dispatch overhead.
    qualified = f"rsvae::{name}"
    arguments = [f"Tensor {tensor}" for tensor in tensors] + [options, "bool[] needs_grad"]
    returned = ", ".join(["Tensor"] * (1 + len(tensors)))
    torch.library.define(qualified, f"({', '.join(filter(None, arguments))}) -> ({returned})")
    operator = getattr(torch.ops.rsvae, name).default
    torch.library.impl(qualified, "default", _for_operator(rules.forward))
    torch.library.register_fake(qualified, _for_operator(rules.empty_results))
    torch.library.register_vmap(qualified, partial(rules.vmap, operator))
    torch.library.register_autograd(
        qualified, partial(rules.backward, operator), setup_context=rules.save
    )

    def values(*inputs: Any) -> Tensor:
        needs_grad = [_requires_grad(tensor) for tensor in inputs[: len(tensors)]]
        # Forward mode uses torch's own derivatives. A custom jvp rule would give zeros in
        # jacfwd(jacfwd(f)), because torch does not differentiate such rules. `_current_level` is
        # private: without it, forward mode raises an error and everything else still works.
        if getattr(forward_ad, "_current_level", -1) >= 0:
            return compute(*inputs, [False] * len(tensors), True)[0]
        call = operator if torch.compiler.is_compiling() else Eager.apply
        result: Tensor = call(*inputs, needs_grad)[0]
        return result

    return values


class _Rules:
    """The forward, backward and vmap rules. `inputs` is always (*tensors, *options, needs_grad)."""

    def __init__(
        self,
        compute: Callable[..., Results],
        sample_dims: list[int],
        size: Callable[..., int],
        dtype: Callable[[Tensor], torch.dtype],
    ) -> None:
        self.compute, self.size, self.dtype = compute, size, dtype
        self.sample_dims, self.count = sample_dims, len(sample_dims)

    def forward(self, *inputs: Any) -> Results:
        tensors, rest = inputs[: self.count], inputs[self.count :]
        batch = self._batch(tensors[0])
        chunk_size = max(1, CPU_CHUNK // self.size(*tensors))
        if batch.numel() <= chunk_size or not tensors[0].is_cpu:
            return self.compute(*inputs, False)
        flat = [tensor.flatten(0, len(batch) - 1) for tensor in tensors]
        results = self.empty_results(*flat, *rest)
        for start in range(0, batch.numel(), chunk_size):
            chunk = slice(start, start + chunk_size)
            parts = self.compute(*(tensor[chunk] for tensor in flat), *rest, False)
            for result, part in zip(results, parts, strict=True):
                if result is not None and part is not None:
                    result[chunk] = part
        values, *gradients = results
        return values.view(batch), *(g if g is None else g.unflatten(0, batch) for g in gradients)

    def empty_results(self, *inputs: Any) -> Results:
        gradients = (
            tensor.new_empty(tensor.shape) if needs_grad else None
            for tensor, needs_grad in zip(inputs, inputs[-1], strict=False)
        )
        return inputs[0].new_empty(self._batch(inputs[0]), dtype=self.dtype(inputs[0])), *gradients

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[: self.count], *output[1:])
        ctx.set_materialize_grads(False)
        *ctx.options, ctx.needs_grad = inputs[self.count :]

    def backward(
        self,
        call: Callable[..., Any],
        ctx: Any,
        grad_output: Tensor | None,
        *vectors: Tensor | None,
    ) -> tuple[Tensor | None, ...]:
        """Scales the saved gradients by `grad_output`.

        Those gradients are outputs too. `vectors` are their own incoming gradients, which are None
        except in a second derivative.
        """
        saved = ctx.saved_tensors
        tensors, gradients = saved[: self.count], saved[self.count :]
        needed = [index for index in range(self.count) if ctx.needs_input_grad[index]]
        results: dict[int, Tensor] = {}
        if grad_output is not None:
            if not all(ctx.needs_grad[index] for index in needed):
                # Under nested transforms, the forward pass cannot see all needed gradients.
                _, *gradients = call(*tensors, *ctx.options, self._flags(needed))
            for index in needed:
                factor = grad_output[(..., *[None] * self.sample_dims[index])]
                results[index] = gradients[index] * factor.to(gradients[index].dtype)
        if given := {index: vector for index, vector in enumerate(vectors) if vector is not None}:
            products = self._hessian_vector_product(given, tensors, ctx.options, needed)
            for index, product in products.items():
                results[index] = results[index] + product if index in results else product
        return tuple(results.get(index) for index in range(len(ctx.needs_input_grad)))

    def vmap(self, call: Callable[..., Any], info: Any, in_dims: Any, *inputs: Any) -> Any:
        """Calls the function with the mapped dimension as the first batch dimension."""
        tensors = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(inputs[: self.count], in_dims, strict=False)
        ]
        *options, requested = inputs[self.count :]
        needs_grad = [flag or _requires_grad(t) for flag, t in zip(requested, tensors, strict=True)]
        out_dims = 0, *(0 if flag else None for flag in needs_grad)
        return call(*tensors, *options, needs_grad), out_dims

    def _hessian_vector_product(
        self,
        vectors: dict[int, Tensor],
        tensors: Sequence[Tensor],
        options: list[Any],
        needed: list[int],
    ) -> dict[int, Tensor]:
        """Returns the Hessian-vector product for each `needed` tensor, keyed by its index."""

        def gradients(varied: dict[int, Tensor]) -> dict[int, Tensor | None]:
            arguments = [varied.get(index, tensor) for index, tensor in enumerate(tensors)]
            _, *results = self.compute(*arguments, *options, self._flags([*vectors]), True)
            return {index: results[index] for index in vectors}

        vjp = torch.func.vjp(gradients, {index: tensors[index] for index in needed})[1]
        products: dict[int, Tensor] = vjp(vectors)[0]
        return products

    def _batch(self, first: Tensor) -> torch.Size:
        return first.shape[: -self.sample_dims[0]]

    def _flags(self, indices: list[int]) -> list[bool]:
        return [index in indices for index in range(self.count)]


def _for_operator(function: Callable[..., Results]) -> Callable[..., tuple[Tensor, ...]]:
    """Adapts a function to an operator's rules: results are contiguous, and never None."""

    def adapted(*inputs: Any) -> tuple[Tensor, ...]:
        results = function(*inputs)
        return tuple(inputs[0].new_empty(0) if r is None else r.contiguous() for r in results)

    return adapted


def _requires_grad(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()
