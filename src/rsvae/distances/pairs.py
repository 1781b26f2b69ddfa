"""Means of a profile over all pairs of points, and the squared distance that they make."""

from typing import Any

import torch
from torch import Tensor

from . import operators, potentials
from .profiles import Named, lookup

# With fewer pairs than this, float32's rounding errors do not average out, and float64 is free.
FEW_PAIRS = 64**2


def mean_within(profile: Named, x: Tensor, weights: Tensor, *, unbiased: bool = False) -> Tensor:
    """Σ w_k w_l g(|x_k − x_l|²) in float64; if unbiased, the mean over distinct pairs."""
    total = _pair_sum(x, weights, None, None, *profile, operators.needs_gradient(x), False)
    return total / (1 - weights @ weights) if unbiased else total


def between_samples(
    profile: Named, x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor, *, unbiased: bool
) -> Tensor:
    """Equation 4: the mean of g across the samples, less half its mean within each."""
    wanted = operators.needs_gradient(x), operators.needs_gradient(y, y_weights)
    across = _pair_sum(x, x_weights, y, y_weights, *profile, *wanted)
    within_x = mean_within(profile, x, x_weights, unbiased=unbiased)
    within_y = mean_within(profile, y, y_weights, unbiased=unbiased)
    return across - (within_x + within_y) / 2


def _compute(
    x: Tensor,
    x_weights: Tensor,
    y: Tensor | None,
    y_weights: Tensor | None,
    name: str,
    parameters: list[float],
    for_x: bool,
    for_y: bool,
    differentiable: bool = False,
) -> tuple[Tensor, ...]:
    """The sum, then its gradients in x, x_weights, y and y_weights."""
    profile = lookup(name, parameters, *x.shape)
    pairs = len(x) * len(x if y is None else y)
    # Powers above one reach values whose float32 rounding alone is over 1e-5.
    wide = pairs < FEW_PAIRS or (name == "power" and parameters[0] > 1)
    dtype = torch.float64 if wide else x.dtype

    def field(at: Tensor, of: Tensor | None, mass: Tensor, wanted: bool) -> tuple[Tensor, Tensor]:
        at, of = at.to(dtype), None if of is None else of.to(dtype)
        with torch.autocast(at.device.type, enabled=False):
            if differentiable or not at.is_cpu:
                return potentials.by_differences(profile, at, at if of is None else of, mass)
            return potentials.by_products(profile, at, of, mass, wanted)

    def times(gradient: Tensor, mass: Tensor) -> Tensor:
        return (gradient * mass.to(dtype)[:, None]).to(x.dtype).contiguous()

    unused = x.new_empty(0), x_weights.new_empty(0)
    if y is None or y_weights is None:
        potential, gradient = field(x, None, x_weights, for_x)
        return potential @ x_weights, times(gradient, 2 * x_weights), 2 * potential, *unused
    potential, gradient = field(x, y, y_weights, for_x)
    results = potential @ x_weights, times(gradient, x_weights), potential
    if not for_y:
        return *results, *unused
    potential, gradient = field(y, x, x_weights, True)
    return *results, times(gradient, y_weights), potential


def _shapes(
    x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor, *options: Any
) -> tuple[Tensor, ...]:
    for_y = options[-1]
    return (
        x_weights.new_empty(()),
        x.new_empty(x.shape),
        x_weights.new_empty(x_weights.shape),
        x.new_empty(y.shape if for_y else 0),
        x_weights.new_empty(y_weights.shape if for_y else 0),
    )


def _backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    x, x_weights, y, y_weights, *gradients = ctx.saved_tensors
    if torch.is_grad_enabled():  # A second derivative is wanted, so the gradients need a graph.
        name, parameters, for_x, for_y = ctx.options
        _, *gradients = _compute(x, x_weights, y, y_weights, name, parameters, for_x, for_y, True)
    wanted = zip(gradients, ctx.needs_input_grad, strict=False)
    return *(outer * gradient if needed else None for gradient, needed in wanted), *[None] * 4


_pair_sum = operators.define(
    "pair_sum(Tensor x, Tensor x_weights, Tensor? y, Tensor? y_weights, str name, "
    "float[] parameters, bool for_x, bool for_y) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _compute,
    _shapes,
    _backward,
)
