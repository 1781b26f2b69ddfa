"""A profile of each point's own length, as in the distance from a Dirac mass to N(0, I)."""

from typing import Any

import torch
from torch import Tensor

from . import operators
from .profiles import Named, lookup


def radial(profile: Named, points: Tensor, dim: int) -> Tensor:
    """The profile in `dim` dimensions at the length of each point, in float64.

    Differentiable to any order.
    """
    return _radial(points, *profile, dim)


def _compute(points: Tensor, name: str, parameters: list[float], dim: int) -> tuple[Tensor, Tensor]:
    wide = points.double()
    squares = (wide * wide).sum(-1).contiguous()
    return lookup(name, parameters, squares.numel(), dim)(squares)


def _shapes(points: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return tuple(points.new_empty(points.shape[:-1], dtype=torch.float64) for _ in range(2))


def _backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    points, slope = ctx.saved_tensors
    if torch.is_grad_enabled():  # A second derivative is wanted, so the slope needs a graph.
        _, slope = _compute(points, *ctx.options)
    return points * (2 * outer * slope).to(points.dtype)[..., None], None, None, None


_radial = operators.define(
    "radial(Tensor points, str name, float[] parameters, SymInt dim) -> (Tensor, Tensor)",
    _compute,
    _shapes,
    _backward,
)
