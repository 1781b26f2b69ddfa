"""A profile of each point's own length, as in the distance from a Dirac mass to N(0, I)."""

from torch import Tensor

from . import operators
from .profiles import Named, lookup


def radial(profile: Named, points: Tensor, dim: int) -> Tensor:
    """The profile in `dim` dimensions at the length of each point, in float64."""
    return _radial(points, *profile, dim)


def _compute(
    points: Tensor, name: str, parameters: list[float], dim: int, wanted: list[bool], plain: bool
) -> operators.Results:
    squares = points.double().square().sum(-1)
    value, slope = lookup(name, parameters, 1, dim)(squares)
    return value, points * (2 * slope).to(points.dtype).unsqueeze(-1) if wanted[0] else None


_radial = operators.define(
    "radial", _compute, {"points": 1}, "str name, float[] parameters, SymInt dim"
)
