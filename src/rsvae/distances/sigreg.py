"""SIGReg: the Epps-Pulley normality statistic, averaged over random directions."""

import math

import torch
from torch import Tensor

from ._backend import operators
from ._backend.arguments import check_sample, random_directions
from ._backend.quadrature import cached
from .sliced_wasserstein import mean_over_directions, projections_size

# The trapezoid rule has 17 knots on [0, 3]. The first is left out, as the integrand is 0 there.
KNOTS, SPACING = 16, 3 / 16


def sigreg(
    x: Tensor, *, directions: int = 1024, generator: torch.Generator | None = None
) -> Tensor:
    """Returns the SIGReg statistic of x against N(0, I), with shape (...).

        K · mean_θ 2 ∫₀³ |mean_k exp(i t θ·x_k) − exp(−t²/2)|² exp(−t²/2) dt

    The integral uses the trapezoid rule on 17 knots. Because of the factor K, the mean on normal
    samples is 1.05 for every K. The statistic is from Balestriero and LeCun, "LeJEPA" (2025).

    Args:
        x: A sample of shape (..., K, N).
        directions: The number of random unit directions θ, drawn once for the whole batch as the
            normalised rows of a Gaussian matrix.
        generator: The random generator for the directions.

    >>> round(sigreg(torch.zeros(1, 2)).item(), 4)
    0.402
    """
    x = check_sample("x", x)
    thetas = random_directions(directions, x, generator)
    return _sigreg(x, thetas.expand(*x.shape[:-2], -1, -1)).to(x.dtype)


@cached
def _knots(dtype: torch.dtype, wide: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """Returns the knots' numbers, then exp(−t²/2), the weights w and 2wt in the dtype `wide`."""
    steps = torch.arange(1, KNOTS + 1, dtype=dtype, device=device).unsqueeze(1)
    t = SPACING * steps.to(wide)
    gaussian = torch.exp(-t.square() / 2)
    weights = 2 * SPACING * torch.where(steps == KNOTS, gaussian / 2, gaussian)
    return steps, gaussian, weights, 2 * weights * t


def _value_and_gradient(
    x: Tensor, thetas: Tensor, needs_grad: list[bool], differentiable: bool
) -> operators.Results:
    wide = thetas.dtype
    steps, gaussian, weights, grad_weights = _knots(x.dtype, wide, x.device)

    def epps_pulley(projections: Tensor) -> operators.Results:
        # Multiples of 2π are removed in float64, so that large angles stay accurate in float32.
        turns = projections * (SPACING / math.tau)
        angles = (math.tau * (turns - turns.round())).to(x.dtype).unsqueeze(-2) * steps
        cosines, sines = angles.cos(), angles.sin()
        real = cosines.mean(-1, keepdim=True) - gaussian
        imaginary = sines.mean(-1, keepdim=True).to(wide)
        value = x.shape[-2] * (weights * (real.square() + imaginary.square())).sum((-3, -2, -1))
        if not needs_grad[0]:
            return value, None
        cos_factor, sin_factor = ((grad_weights * part).to(x.dtype) for part in (imaginary, real))
        grad = torch.addcmul(cosines * cos_factor, sines, sin_factor, value=-1)
        return value, grad.sum(-2).to(wide)

    value, *grads = mean_over_directions(epps_pulley, [x.to(wide)], thetas, width=KNOTS)
    return value, None if grads[0] is None else grads[0].to(x.dtype), None


_sigreg = operators.define(
    "sigreg", _value_and_gradient, {"x": 2, "thetas": 2}, size=projections_size
)
