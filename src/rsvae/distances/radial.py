"""A profile of each point's own length, as in the distance from a Dirac mass to N(0, I)."""

import torch
from torch import Tensor

from . import operators
from .profiles import Named, lookup


def radial(profile: Named, points: Tensor, dim: int) -> Tensor:
    """The profile in `dim` dimensions at the length of each point, in float64."""
    return _radial(points, *profile, dim)


def value_and_slope(profile: Named, points: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """`radial` and its derivative in the squared length, for use inside an operator."""
    squares = points.to(torch.float64, copy=True).pow_(2).sum(-1)
    return lookup(*profile, 1, dim)(squares)


def _compute(
    points: Tensor, name: str, parameters: list[float], dim: int, wanted: list[bool], plain: bool
) -> operators.Results:
    value, slope = value_and_slope((name, parameters), points, dim)
    return value, points * (2 * slope).to(points.dtype).unsqueeze(-1) if wanted[0] else None


_radial = operators.define(
    "radial",
    _compute,
    {"points": 1},
    "str name, float[] parameters, SymInt dim",
    size=lambda points: points.shape[-1],
)
