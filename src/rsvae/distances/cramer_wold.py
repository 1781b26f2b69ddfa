"""The Cramér-Wold distance."""

from torch import Tensor

from ._backend.arguments import check_sample, uniform_weights
from ._backend.potentials import KernelFunction
from ._backend.terms import mean_within, register
from .radon_sobolev import unweighted_to_normal


def cramer_wold(x: Tensor) -> Tensor:
    """Returns the squared Cramér-Wold distance from x to N(0, I), with shape (...).

        (1 + γ)^(−½) + mean_kl (γ + κ|x_k − x_l|²)^(−½) − 2 mean_k (γ + ½ + κ|x_k|²)^(−½)

    Here γ = (4 / (3K))^0.4 and κ = 1 / (2N − 3). The distance is from Tabor et al., "Cramer-Wold
    AutoEncoder" (2018). As in Turinici's code, their factor 1 / (2√π) is left out.

    Args:
        x: A sample of shape (..., K, N), with N ≥ 2.

    >>> import torch
    >>> round(cramer_wold(torch.zeros(1, 2)).item(), 4)
    0.0602
    """
    x = check_sample("x", x)
    count, dim = x.shape[-2:]
    if dim < 2:
        raise ValueError(f"x must have dimension 2 or more for the Cramér-Wold distance, not {dim}")
    if not x.is_cpu:  # The same formula as one operator, which needs fewer launches.
        return 2 * unweighted_to_normal(x, "cramer_wold_to_normal", [], "cramer_wold", [], False)
    gamma = _silverman_bandwidth(count)
    within = gamma**-0.5 - mean_within(("cramer_wold", []), x, uniform_weights(x))
    across = (gamma + 0.5 + x.double().square().sum(-1) / (2 * dim - 3)).rsqrt().mean(-1)
    distance: Tensor = (1 + gamma) ** -0.5 + within - 2 * across
    return distance.to(x.dtype)


def _silverman_bandwidth(count: int) -> float:
    return (4 / (3 * count)) ** 0.4  # type: ignore[no-any-return]


@register("cramer_wold")
def _kernel(count: int, dim: int) -> KernelFunction:
    """Builds k(0) − k(q), where k(q) = (γ + κq)^(−½)."""
    gamma, kappa = _silverman_bandwidth(count), 1 / (2 * dim - 3)

    def value_and_slope(q: Tensor) -> tuple[Tensor, Tensor]:
        k = (q * kappa).add_(gamma).rsqrt_()
        return gamma**-0.5 - k, k.pow(3).mul_(kappa / 2)

    return value_and_slope


@register("cramer_wold_to_normal")
def _to_normal(count: int, dim: int) -> KernelFunction:
    """Builds (k(0) + (1 + γ)^(−½)) / 2 − (γ + ½ + κq)^(−½), the g_N that goes with `_kernel`."""
    gamma, kappa = _silverman_bandwidth(count), 1 / (2 * dim - 3)

    def value_and_slope(q: Tensor) -> tuple[Tensor, Tensor]:
        k = (q * kappa).add_(gamma + 0.5).rsqrt_()
        return (gamma**-0.5 + (1 + gamma) ** -0.5) / 2 - k, k.pow(3).mul_(kappa / 2)

    return value_and_slope
