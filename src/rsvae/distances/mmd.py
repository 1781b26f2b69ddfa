"""The maximum mean discrepancy of Wasserstein auto-encoders (Tolstikhin et al., 2018)."""

import torch
from torch import Tensor

from .pairs import between_samples
from .profiles import Named
from .samples import checked, checked_pair, normal_points, uniform_masses


def mmd(x: Tensor, y: Tensor | None = None, *, generator: torch.Generator | None = None) -> Tensor:
    """Unbiased squared MMD from x (..., K, N) to y (..., J, N), or to K new normal points.

    The kernel is Σ C / (C + r²) over C = 2N · {0.1, 0.2, 0.5, 1, 2, 5, 10}. The estimate can be
    negative. One draw of normal points serves all samples of a batch.

    >>> mmd(torch.zeros(2, 3), torch.zeros(5, 3))
    tensor(0.)
    """
    if y is None:
        x = checked("x", x, least=2)
        y = normal_points(x.shape[-2], x, generator)
    x, y = checked_pair(x, y, least=2)
    profile: Named = "inverse_multiquadrics", []
    half = between_samples(profile, x, uniform_masses(x), y, uniform_masses(y), unbiased=True)
    return (2 * half).to(x.dtype)
