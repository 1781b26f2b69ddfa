"""The sliced Epps-Pulley statistic, or SIGReg (Balestriero and LeCun, 2025)."""

import math

import torch
from torch import Tensor

from . import operators
from .samples import checked, random_axes
from .slices import mean_over_axes, projections_size

# The trapezoid rule has 17 knots on [0, 3]. The integrand is zero at the first, which is left out.
KNOTS, SPACING = 16, 3 / 16


def sigreg(
    x: Tensor, *, directions: int = 1024, generator: torch.Generator | None = None
) -> Tensor:
    """The Epps-Pulley statistic of x (..., K, N) against N(0, I), over random directions a.

    It is K · mean_a ∫ |mean_k exp(i t a·x_k) − exp(−t²/2)|² exp(−t²/2) dt, by the trapezoid rule
    on [0, 3], doubled. With the factor K, its mean on normal samples is 1.05 at every size. The
    directions are the rows of a normal matrix, and one draw serves all samples of a batch.

    >>> round(sigreg(torch.zeros(1, 2)).item(), 4)
    0.402
    """
    x = checked("x", x)
    axes = random_axes(directions, x, generator)
    return _sigreg(x, axes.expand(*x.shape[:-2], -1, -1)).to(x.dtype)


def _compute(x: Tensor, axes: Tensor, wanted: list[bool], plain: bool) -> operators.Results:
    multiples = torch.arange(1, KNOTS + 1, dtype=x.dtype, device=x.device).unsqueeze(1)
    knots = SPACING * multiples.double()
    normal = torch.exp(-knots.square() / 2)
    weights = 2 * SPACING * torch.where(multiples == KNOTS, normal / 2, normal)

    def on_lines(projections: Tensor) -> operators.Results:
        # Whole turns are removed in float64, so that far points keep their phase in float32.
        turns = projections * (SPACING / math.tau)
        angles = (math.tau * (turns - turns.round())).to(x.dtype).unsqueeze(-2) * multiples
        cosines, sines = angles.cos(), angles.sin()
        real = cosines.mean(-1, keepdim=True) - normal
        imaginary = sines.mean(-1, keepdim=True).double()
        value = x.shape[-2] * (weights * (real.square() + imaginary.square())).sum((-3, -2, -1))
        if not wanted[0]:
            return value, None
        of_cosines, of_sines = (
            (2 * weights * knots * part).to(x.dtype) for part in (imaginary, -real)
        )
        return value, torch.addcmul(cosines * of_cosines, sines, of_sines).sum(-2).double()

    value, *gradients = mean_over_axes(on_lines, [x.double()], axes, width=KNOTS)
    return value, None if gradients[0] is None else gradients[0].to(x.dtype), None


_sigreg = operators.define("sigreg", _compute, {"x": 2, "axes": 2}, size=projections_size)
