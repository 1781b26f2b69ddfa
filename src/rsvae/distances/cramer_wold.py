"""The Cramér-Wold distance (Tabor et al., 2018)."""

from torch import Tensor

from .pairs import mean_within
from .profiles import silverman_bandwidth
from .samples import checked, uniform_masses


def cramer_wold(x: Tensor) -> Tensor:
    """Squared Cramér-Wold distance from x (..., K, N) to N(0, I), for N ≥ 2.

    (1 + γ)^(−½) + mean (γ + κ|x_k − x_l|²)^(−½) − 2 mean (γ + ½ + κ|x_k|²)^(−½), with
    γ = (4 / 3K)^0.4 and κ = 1 / (2N − 3). This is Turinici's scale, with no factor 1 / 2√π.

    >>> import torch
    >>> round(cramer_wold(torch.zeros(1, 2)).item(), 4)
    0.0602
    """
    x = checked("x", x)
    count, dim = x.shape[-2:]
    if dim < 2:
        raise ValueError("x must have dimension 2 or more for the Cramér-Wold distance")
    gamma = silverman_bandwidth(count)
    within = gamma**-0.5 - mean_within(("cramer_wold", []), x, uniform_masses(x))
    across = (gamma + 0.5 + x.double().square().sum(-1) / (2 * dim - 3)).rsqrt().mean(-1)
    distance: Tensor = (1 + gamma) ** -0.5 + within - 2 * across
    return distance.to(x.dtype)
