"""The members of the Radon-Sobolev family. Equation numbers are those of Turinici (2021)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from .profiles import Named
from .radial import radial


@dataclass(frozen=True)
class Energy:
    """g(r) = r^β for 0 < β < 2: the homogeneous Sobolev space of order (β + 1) / 2.

    `normal` chooses the distance from a Dirac mass to N(0, I): "exact" (equations 17 and 21), or
    for β = 1 the approximations "paper" (20) and "coarse" (30), which are biased.
    """

    beta: float = 1.0
    normal: Literal["exact", "paper", "coarse"] = "exact"

    def __post_init__(self) -> None:
        if not 0 < self.beta < 2:
            raise ValueError(f"beta must lie strictly between 0 and 2, not {self.beta}")
        if self.normal not in ("exact", "paper", "coarse"):
            raise ValueError(f"normal must be 'exact', 'paper' or 'coarse', not {self.normal!r}")
        if self.normal != "exact" and self.beta != 1:
            raise ValueError(f"normal={self.normal!r} is defined for beta = 1 only")

    @property
    def between_points(self) -> Named:
        return "power", [float(self.beta)]

    @property
    def to_normal(self) -> Named:
        return self.normal + "_to_normal", [float(self.beta)]


@dataclass(frozen=True)
class Sobolev:
    """The dual norm of H^s, averaged over projections on `projection_dim` dimensions (remark 5).

    Its kernel is Matérn's, and it needs s > projection_dim / 2. Unlike the energy kernel it is
    bounded, so points far from all others feel little pull.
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
    def between_points(self) -> Named:
        return "matern", [float(self.s), float(self.projection_dim)]

    @property
    def to_normal(self) -> Named:
        return "matern_to_normal", [float(self.s), float(self.projection_dim)]


Kernel = Energy | Sobolev
ENERGY = Energy()


def check_kernel(kernel: Kernel) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be Energy(...) or Sobolev(...), not {kernel!r}")


def xi(a: Tensor | float, dim: int, *, kernel: Kernel = ENERGY) -> Tensor:
    """Squared distance from a Dirac mass at radius `a` to N(0, I) in `dim` dimensions.

    By default ξ(a) = E|x − Z| − E|Z − Z′| / 2 with |x| = a (equation 17). Elementwise in `a`.

    >>> round(xi(0.0, 1).item(), 6)  # (√2 − 1) / √π
    0.233695
    """
    check_kernel(kernel)
    if dim < 1 or dim % 1:
        raise ValueError(f"dim must be 1, 2, 3..., not {dim}")
    radii = a if isinstance(a, Tensor) else torch.tensor(a, dtype=torch.float64)
    values = radial(kernel.to_normal, radii.double()[..., None], dim)
    return values.to(torch.promote_types(radii.dtype, torch.float32))
