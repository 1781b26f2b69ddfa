"""The maximum mean discrepancy (MMD) of Wasserstein auto-encoders."""

import torch
from torch import Tensor

from ._backend.arguments import check_pair, check_sample, normal_points, uniform_weights
from ._backend.potentials import KernelFunction
from ._backend.quadrature import cached
from ._backend.terms import KernelSpec, mean_across, mean_within, register

SCALES = 0.1, 0.2, 0.5, 1, 2, 5, 10
# Up to this many pairs, a GPU is launch-bound, and takes all the scales at once.
MAX_PAIRS_AT_ONCE = 2**21


def mmd(x: Tensor, y: Tensor | None = None, *, generator: torch.Generator | None = None) -> Tensor:
    """Returns the unbiased squared MMD from x to y, with shape (...). It can be negative.

        mean_{k≠l} h(|x_k − x_l|) + mean_{i≠j} h(|y_i − y_j|) − 2 mean_kj h(|x_k − y_j|)

    The kernel is h(r) = Σ C / (C + r²) over C = 2N · {0.1, 0.2, 0.5, 1, 2, 5, 10}, as in
    Tolstikhin et al., "Wasserstein Auto-Encoders" (2018).

    Args:
        x: A sample of shape (..., K, N), with K ≥ 2.
        y: A sample of shape (..., J, N), with J ≥ 2. If None, K points are drawn from N(0, I),
            once for the whole batch.
        generator: The random generator for that draw.

    >>> mmd(torch.zeros(2, 3), torch.zeros(5, 3))
    tensor(0.)
    """
    if y is None:
        x = check_sample("x", x, min_points=2)
        y = normal_points(x.shape[-2], x, generator)
    x, y = check_pair(x, y, min_points=2)
    u, v = uniform_weights(x), uniform_weights(y)
    # The means are of h(0) − h, which flips the formula's signs. The h(0) terms cancel.
    kernel: KernelSpec = "inverse_multiquadrics", []
    across = mean_across(kernel, x, u, y, v)
    within_x = mean_within(kernel, x, u, unbiased=True)
    within_y = mean_within(kernel, y, v, unbiased=True)
    return (2 * across - (within_x + within_y)).to(x.dtype)


@register("inverse_multiquadrics")
def _kernel(count: int, dim: int) -> KernelFunction:
    """Builds h(0) − h = Σ q / (C + q), where q = r²."""

    def value_and_slope(q: Tensor) -> tuple[Tensor, Tensor]:
        if not q.is_cpu and q.numel() <= MAX_PAIRS_AT_ONCE:
            constants = _constants(dim, q.dtype, q.device)
            inverses = (q.unsqueeze(-1) + constants).reciprocal_()
            return q * inverses.sum(-1), (inverses.square() * constants).sum(-1)
        inverses, slope = torch.zeros_like(q), torch.zeros_like(q)
        for scale in SCALES:
            inverse = (q + 2 * dim * scale).reciprocal_()
            inverses += inverse
            slope = slope.addcmul(inverse, inverse, value=2 * dim * scale)
        return q * inverses, slope

    return value_and_slope


@cached
def _constants(dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor([2 * dim * scale for scale in SCALES], dtype=dtype, device=device)
