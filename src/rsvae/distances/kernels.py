"""The kernels of the Radon-Sobolev distance.

A kernel is two functions (equations 13 and 14). g_δ(r) is the squared distance between two Dirac
masses r apart, and g_N(a) is the squared distance from a Dirac mass at radius a to N(0, I).
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from ._backend.arguments import sum_dtype
from ._backend.potentials import KernelFunction, Power
from ._backend.quadrature import Interpolant, cached, matern_mixture, power_mixture
from ._backend.terms import KernelSpec, at_norms, register


@dataclass(frozen=True)
class Energy:
    """The energy kernel, g_δ(r) = r^β. The paper uses β = 1 (proposition 9 and remark 10).

    It is the kernel of the homogeneous Sobolev space of order (β + 1) / 2. For independent
    Z, Z′ ~ N(0, I) and |x| = a, there are three formulas for g_N(a):

        "exact":   E|x − Z|^β − ½ E|Z − Z′|^β     equations 17 and 21; called ξ(a) for β = 1
        "paper":   c₀ + √(a² + c₁)                equations 19, 20 and 29
        "coarse":  ξ(0) − √N + √(a² + N)          equation 30

    Args:
        beta: The exponent β, with 0 < β < 2.
        normal: The formula for g_N. "paper" and "coarse" are biased, and need β = 1.
        fused: Compute the pairs of float32 CUDA tensors in one Triton kernel, which needs the
            `triton` package. It has no effect on other tensors, or on second derivatives.
    """

    beta: float = 1.0
    normal: Literal["exact", "paper", "coarse"] = "exact"
    fused: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.beta < 2:
            raise ValueError(f"beta must lie strictly between 0 and 2, not {self.beta}")
        if self.normal not in ("exact", "paper", "coarse"):
            raise ValueError(f"normal must be 'exact', 'paper' or 'coarse', not {self.normal!r}")
        if self.normal != "exact" and self.beta != 1:
            raise ValueError(f"normal={self.normal!r} needs beta=1, not {self.beta}")

    @property
    def between_points(self) -> KernelSpec:
        return "fused_power" if self.fused else "power", [float(self.beta)]

    @property
    def to_normal(self) -> KernelSpec:
        return self.normal + "_to_normal", [float(self.beta)]


@dataclass(frozen=True)
class Sobolev:
    """The kernel of the Sobolev space H^s (equations 6 and 10, and remark 5).

    Let k be the Matérn kernel on R^d, whose Fourier transform is (1 + |ω|²)^(−s). For a random
    projection P on d dimensions, independent Z, Z′ ~ N(0, I), and |x| = r or a:

        g_δ(r) = 2 k(0) − 2 E k(Px)
        g_N(a) = E g_δ(|x − Z|) − ½ E g_δ(|Z − Z′|)

    Unlike the energy kernel it is bounded, so outliers get small gradients.

    Args:
        s: The smoothness, with s > d / 2.
        projection_dim: The dimension d of the projections, from 1 to N.
    """

    s: float = 1.0
    projection_dim: int = 1

    def __post_init__(self) -> None:
        if self.projection_dim < 1 or self.projection_dim % 1:
            raise ValueError(f"projection_dim must be 1, 2, 3..., not {self.projection_dim}")
        if not self.projection_dim / 2 < self.s < math.inf:
            raise ValueError(
                f"s must be finite and above projection_dim / 2 = {self.projection_dim / 2}, "
                f"not {self.s}"
            )

    @property
    def between_points(self) -> KernelSpec:
        return "matern", [float(self.s), float(self.projection_dim)]

    @property
    def to_normal(self) -> KernelSpec:
        return "matern_to_normal", [float(self.s), float(self.projection_dim)]


Kernel = Energy | Sobolev
ENERGY = Energy()


def check_kernel(kernel: Kernel) -> None:
    if not isinstance(kernel, (Energy, Sobolev)):  # torch 2.9 cannot compile a union here.
        raise TypeError(f"kernel must be Energy(...) or Sobolev(...), not {kernel!r}")


def xi(a: Tensor | float, dim: int, *, kernel: Kernel = ENERGY) -> Tensor:
    """Returns g_N(a), the squared distance from a Dirac mass at radius a to N(0, I).

    By default this is ξ(a) = E|x − Z| − ½ E|Z − Z′| with |x| = a: equation 17 of Turinici (2021).

    Args:
        a: A radius, or a tensor of radii. The result has the same shape.
        dim: The dimension N.
        kernel: `Energy(...)` or `Sobolev(...)`.

    >>> round(xi(0.0, 1).item(), 6)  # (√2 − 1) / √π
    0.233695
    """
    check_kernel(kernel)
    if dim < 1 or dim % 1:
        raise ValueError(f"dim must be 1, 2, 3..., not {dim}")
    radii = a if isinstance(a, Tensor) else torch.tensor(a, dtype=torch.float64)
    values = at_norms(kernel.to_normal, radii.to(sum_dtype(radii))[..., None], dim)
    return values.to(torch.promote_types(radii.dtype, torch.float32))


# The functions below build g_δ or g_N for a sample of `count` points in `dim` dimensions, as a
# function of the squared length q = r² or a².


@register("power")
@register("fused_power")
def _power(count: int, dim: int, beta: float) -> KernelFunction:
    return Power(beta / 2)


@register("exact_to_normal")
def _exact_to_normal(count: int, dim: int, beta: float) -> KernelFunction:
    return _power_interpolant(dim, beta)


@register("paper_to_normal")
def _paper_to_normal(count: int, dim: int, beta: float) -> KernelFunction:
    """Equation 29: c₁ = 1 / ξ″(0)², where ξ″(0) = √2 G / N."""
    return _approximate_xi(dim, c1=(dim / (math.sqrt(2) * _gamma_ratio(dim))) ** 2)


@register("coarse_to_normal")
def _coarse_to_normal(count: int, dim: int, beta: float) -> KernelFunction:
    """Equation 30: c₁ = N."""
    return _approximate_xi(dim, c1=dim)


def _approximate_xi(dim: int, c1: float) -> KernelFunction:
    """Equation 19: c₀ + √(q + c₁), where c₀ = ξ(0) − √c₁ and ξ(0) = (√2 − 1) G."""
    c0 = (math.sqrt(2) - 1) * _gamma_ratio(dim) - math.sqrt(c1)

    def value_and_slope(q: Tensor) -> tuple[Tensor, Tensor]:
        root = (q + c1).sqrt()
        return root + c0, 0.5 / root

    return value_and_slope


def _gamma_ratio(dim: int) -> float:
    """Returns G = Γ((N + 1) / 2) / Γ(N / 2)."""
    return math.exp(math.lgamma((dim + 1) / 2) - math.lgamma(dim / 2))


@register("matern")
def _matern(count: int, dim: int, s: float, projection_dim: float) -> KernelFunction:
    return _matern_interpolant(dim, s, int(projection_dim), to_normal=False)


@register("matern_to_normal")
def _matern_to_normal(count: int, dim: int, s: float, projection_dim: float) -> KernelFunction:
    return _matern_interpolant(dim, s, int(projection_dim), to_normal=True)


@cached
def _power_interpolant(dim: int, beta: float) -> Interpolant:
    return Interpolant(partial(power_mixture(beta).to_normal, dim=dim), cusp=False, degree=7)


@cached
def _matern_interpolant(dim: int, s: float, projection_dim: int, *, to_normal: bool) -> Interpolant:
    if projection_dim > dim:
        raise ValueError(f"projection_dim = {projection_dim} exceeds the points' dimension, {dim}")
    mixture = matern_mixture(s, projection_dim, dim)
    if to_normal:
        return Interpolant(partial(mixture.to_normal, dim=dim), cusp=False, degree=7)
    return Interpolant(mixture.between_points, cusp=True, degree=5)
