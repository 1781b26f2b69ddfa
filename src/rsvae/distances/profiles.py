"""The scalar functions behind the kernels, each of a squared length q and with its derivative.

A profile is named by a string and a list of numbers, because those can pass through a torch
operator. Inside the operator, building and caching an interpolant is hidden from `torch.compile`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .interpolant import Interpolant, built_once
from .mixtures import matern_mixture, power_mixture

Profile = Callable[[Tensor], tuple[Tensor, Tensor]]
Named = tuple[str, list[float]]


@dataclass(frozen=True)
class Power:
    """q^exponent."""

    exponent: float

    def __call__(self, q: Tensor) -> tuple[Tensor, Tensor]:
        ratio = q.pow(self.exponent - 1)
        return q * ratio, self.exponent * ratio

    def ratio_(self, q: Tensor) -> Tensor:
        """g(q) / q, in place."""
        if self.exponent == 0.5:  # For other powers, pow is slower than log and exp.
            return q.pow_(-0.5)
        return q.log_().mul_(self.exponent - 1).exp_()


def power(points: int, dim: int, beta: float) -> Profile:
    return Power(beta / 2)


def matern(points: int, dim: int, s: float, projection_dim: float) -> Profile:
    return _matern_interpolant(dim, s, int(projection_dim), to_normal=False)


def matern_to_normal(points: int, dim: int, s: float, projection_dim: float) -> Profile:
    return _matern_interpolant(dim, s, int(projection_dim), to_normal=True)


def exact_to_normal(points: int, dim: int, beta: float) -> Profile:
    return _power_interpolant(dim, beta)


def paper_to_normal(points: int, dim: int, beta: float) -> Profile:
    """Equation 20, which matches ξ and ξ″ at the origin."""
    return _hyperbola(dim, (dim / (math.sqrt(2) * _gamma_ratio(dim))) ** 2)


def coarse_to_normal(points: int, dim: int, beta: float) -> Profile:
    """Equation 30."""
    return _hyperbola(dim, dim)


def cramer_wold(points: int, dim: int) -> Profile:
    """k(0) − k(q) for k(q) = (γ + q / (2N − 3))^(−½)."""
    gamma, kappa = silverman_bandwidth(points), 1 / (2 * dim - 3)

    def profile(q: Tensor) -> tuple[Tensor, Tensor]:
        kernel = (q * kappa).add_(gamma).rsqrt_()
        return gamma**-0.5 - kernel, kernel.pow(3).mul_(kappa / 2)

    return profile


def inverse_multiquadrics(points: int, dim: int) -> Profile:
    """k(0) − k(q) for k(q) = Σ C / (C + q), over the seven scales of Tolstikhin et al."""

    def profile(q: Tensor) -> tuple[Tensor, Tensor]:
        inverses, slope = torch.zeros_like(q), torch.zeros_like(q)
        for scale in (0.1, 0.2, 0.5, 1, 2, 5, 10):
            inverse = (q + 2 * dim * scale).reciprocal_()
            inverses += inverse
            slope = slope.addcmul(inverse, inverse, value=2 * dim * scale)
        return q * inverses, slope

    return profile


def silverman_bandwidth(points: int) -> float:
    return (4 / (3 * points)) ** 0.4  # type: ignore[no-any-return]


def lookup(name: str, parameters: list[float], points: int, dim: int) -> Profile:
    """The named profile, for a sample of that shape."""
    return _PROFILES[name](points, dim, *parameters)


@built_once
def _power_interpolant(dim: int, beta: float) -> Interpolant:
    return Interpolant(partial(power_mixture(beta).to_normal, dim=dim), cusp=False, degree=7)


@built_once
def _matern_interpolant(dim: int, s: float, projection_dim: int, *, to_normal: bool) -> Interpolant:
    if projection_dim > dim:
        raise ValueError(f"projection_dim = {projection_dim} exceeds the dimension, {dim}")
    mixture = matern_mixture(s, projection_dim, dim)
    if to_normal:
        return Interpolant(partial(mixture.to_normal, dim=dim), cusp=False, degree=7)
    return Interpolant(mixture.between_points, cusp=True, degree=5)


def _gamma_ratio(dim: int) -> float:
    return math.exp(math.lgamma((dim + 1) / 2) - math.lgamma(dim / 2))


def _hyperbola(dim: int, shift: float) -> Profile:
    constant = (math.sqrt(2) - 1) * _gamma_ratio(dim) - math.sqrt(shift)

    def profile(q: Tensor) -> tuple[Tensor, Tensor]:
        root = (q + shift).sqrt()
        return root + constant, 0.5 / root

    return profile


_PROFILES: dict[str, Callable[..., Profile]] = {
    "power": power,
    "matern": matern,
    "matern_to_normal": matern_to_normal,
    "exact_to_normal": exact_to_normal,
    "paper_to_normal": paper_to_normal,
    "coarse_to_normal": coarse_to_normal,
    "cramer_wold": cramer_wold,
    "inverse_multiquadrics": inverse_multiquadrics,
}
