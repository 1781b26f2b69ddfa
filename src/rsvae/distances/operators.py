"""Make a function that computes its own gradient work with autograd, torch.func and compile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

# A value, then its gradient in each tensor, or None where that is not wanted.
Results = tuple[Tensor, *tuple[Tensor | None, ...]]
# A CPU takes as many samples at once as need this many numbers, which stay in a core's cache.
GROUP = 2**18


def define(
    name: str,
    compute: Callable[..., Results],
    tensors: dict[str, int],
    options: str = "",
    *,
    size: Callable[..., int],
) -> Callable[..., Tensor]:
    """A differentiable function of `(*tensors, *options)` with one value for each sample.

    `tensors` says how many last dimensions of each tensor belong to one sample. The dimensions
    before them are the batch, and must be the same in all. `options` is in torch's schema syntax.
    `size(*tensors)` is about how many numbers the work on one sample holds.

    `compute(*tensors, *options, wanted, plain)` returns the values in float64, then the gradient
    in each tensor that is `wanted`. It may branch on values and write in place, unless `plain` is
    true: then it keeps to operations that torch can differentiate and vectorise.
    """
    rules = _Rules(compute, list(tensors.values()), size)

    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(*inputs: Any) -> Results:
            return rules.forward(*inputs)

        setup_context = staticmethod(rules.save)

        @staticmethod
        def backward(ctx: Any, *outer: Tensor | None) -> Any:
            return rules.backward(Eager.apply, ctx, *outer)

        @staticmethod
        def vmap(info: Any, in_dims: Any, *inputs: Any) -> Any:
            return rules.vmap(Eager.apply, info, in_dims, *inputs)

    # To torch.compile an operator is one opaque node. Elsewhere its dispatch only adds time.
    qualified = f"rsvae::{name}"
    arguments = [f"Tensor {tensor}" for tensor in tensors] + [options, "bool[] wanted"]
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
        wanted = [_needs_gradient(tensor) for tensor in inputs[: len(tensors)]]
        if forward_ad._current_level >= 0:
            # Forward mode. A rule of our own for it would give zeros in jacfwd(jacfwd(f)),
            # because torch does not differentiate such rules.
            return compute(*inputs, [False] * len(tensors), True)[0]
        call = operator if torch.compiler.is_compiling() else Eager.apply
        result: Tensor = call(*inputs, wanted)[0]
        return result

    return values


class _Rules:
    """What torch asks of a function. In each method, `inputs` is (*tensors, *options, wanted)."""

    def __init__(
        self, compute: Callable[..., Results], sample_dims: list[int], size: Callable[..., int]
    ) -> None:
        self.compute, self.size = compute, size
        self.sample_dims, self.count = sample_dims, len(sample_dims)

    def forward(self, *inputs: Any) -> Results:
        tensors, rest = inputs[: self.count], inputs[self.count :]
        batch = self._batch(tensors[0])
        together = max(1, GROUP // self.size(*tensors))
        if batch.numel() <= together or not tensors[0].is_cpu:
            return self.compute(*inputs, False)
        flat = [tensor.flatten(0, len(batch) - 1) for tensor in tensors]
        results = self.empty_results(*flat, *rest)
        for start in range(0, batch.numel(), together):
            some = slice(start, start + together)
            parts = self.compute(*(tensor[some] for tensor in flat), *rest, False)
            for result, part in zip(results, parts, strict=True):
                if result is not None and part is not None:
                    result[some] = part
        values, *gradients = results
        return values.view(batch), *(g if g is None else g.unflatten(0, batch) for g in gradients)

    def empty_results(self, *inputs: Any) -> Results:
        gradients = (
            tensor.new_empty(tensor.shape) if wanted else None
            for tensor, wanted in zip(inputs, inputs[-1], strict=False)
        )
        return inputs[0].new_empty(self._batch(inputs[0]), dtype=torch.float64), *gradients

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[: self.count], *output[1:])
        ctx.set_materialize_grads(False)
        *ctx.options, ctx.wanted = inputs[self.count :]

    def backward(
        self, call: Callable[..., Any], ctx: Any, outer: Tensor | None, *vectors: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        """The gradients are results too, so only a second derivative sends `vectors` to them."""
        saved = ctx.saved_tensors
        tensors, gradients = saved[: self.count], saved[self.count :]
        needed = [index for index in range(self.count) if ctx.needs_input_grad[index]]
        results: dict[int, Tensor] = {}
        if outer is not None:
            if not all(ctx.wanted[index] for index in needed):
                # Inside one transform, a tensor does not show that another needs its gradient.
                _, *gradients = call(*tensors, *ctx.options, self._flags(needed))
            for index in needed:
                factor = outer[(..., *[None] * self.sample_dims[index])]
                results[index] = gradients[index] * factor.to(gradients[index].dtype)
        if given := {index: vector for index, vector in enumerate(vectors) if vector is not None}:
            for index, product in self._hessian_times(given, tensors, ctx.options, needed).items():
                results[index] = results[index] + product if index in results else product
        return tuple(results.get(index) for index in range(len(ctx.needs_input_grad)))

    def vmap(self, call: Callable[..., Any], info: Any, in_dims: Any, *inputs: Any) -> Any:
        """The mapped dimension becomes the first of the batch."""
        tensors = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(inputs[: self.count], in_dims, strict=False)
        ]
        *options, asked = inputs[self.count :]
        wanted = [flag or _needs_gradient(t) for flag, t in zip(asked, tensors, strict=True)]
        return call(*tensors, *options, wanted), (0, *(0 if flag else None for flag in wanted))

    def _hessian_times(
        self,
        vectors: dict[int, Tensor],
        tensors: Sequence[Tensor],
        options: list[Any],
        needed: list[int],
    ) -> dict[int, Tensor]:
        """The `needed` parts of the Hessian times `vectors`, each by its tensor's index."""

        def gradients(varied: dict[int, Tensor]) -> dict[int, Tensor | None]:
            arguments = [varied.get(index, tensor) for index, tensor in enumerate(tensors)]
            _, *results = self.compute(*arguments, *options, self._flags([*vectors]), True)
            return {index: results[index] for index in vectors}

        pull_back = torch.func.vjp(gradients, {index: tensors[index] for index in needed})[1]
        products: dict[int, Tensor] = pull_back(vectors)[0]
        return products

    def _batch(self, first: Tensor) -> torch.Size:
        return first.shape[: -self.sample_dims[0]]

    def _flags(self, indices: list[int]) -> list[bool]:
        return [index in indices for index in range(self.count)]


def _for_operator(function: Callable[..., Results]) -> Callable[..., tuple[Tensor, ...]]:
    """An operator cannot return None, and its results must be laid out as it declares."""

    def adapted(*inputs: Any) -> tuple[Tensor, ...]:
        results = function(*inputs)
        return tuple(inputs[0].new_empty(0) if r is None else r.contiguous() for r in results)

    return adapted


def _needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()
