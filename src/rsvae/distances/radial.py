"""A profile of each point's own length, as in the distance from a Dirac mass to N(0, I)."""

from typing import Any

import torch
from torch import Tensor

from . import operators
from .profiles import Named, lookup


def radial(profile: Named, squares: Tensor, dim: int) -> Tensor:
    """The profile at squared lengths in `dim` dimensions. Differentiable to any order."""
    return _radial(squares, *profile, dim)


def _compute(
    squares: Tensor, name: str, parameters: list[float], dim: int
) -> tuple[Tensor, Tensor]:
    return lookup(name, parameters, squares.numel(), dim)(squares.contiguous())


def _shapes(squares: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return squares.new_empty(squares.shape), squares.new_empty(squares.shape)


def _backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    squares, slope = ctx.saved_tensors
    if torch.is_grad_enabled():  # A second derivative is wanted, so the slope needs a graph.
        _, slope = _compute(squares, *ctx.options)
    return outer * slope, None, None, None


_radial = operators.define(
    "radial(Tensor squares, str name, float[] parameters, SymInt dim) -> (Tensor, Tensor)",
    _compute,
    _shapes,
    _backward,
)
