"""The Radon-Sobolev distance (Turinici, 2021)."""

from torch import Tensor

from .kernels import ENERGY, Kernel, check_kernel
from .pairs import between_samples, mean_within
from .radial import radial
from .samples import checked, checked_pair, weighted


def radon_sobolev(
    x: Tensor,
    y: Tensor | None = None,
    *,
    kernel: Kernel = ENERGY,
    x_weights: Tensor | None = None,
    y_weights: Tensor | None = None,
    unbiased: bool = False,
) -> Tensor:
    """Squared Radon-Sobolev distance from x (..., K, N) to y (..., J, N), or to N(0, I).

    To N(0, I) it is Σ w_k g_N(|x_k|) − ΣΣ w_k w_l g(|x_k − x_l|) / 2, with nothing drawn at
    random; between samples it is equation 4. Weights, of shapes (..., K) and (..., J), are scaled
    to a sum of one. `unbiased` drops each point's pair with itself, which estimates the distance
    from the law that the points were drawn from, and can be negative.

    >>> import torch
    >>> radon_sobolev(torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(5.)
    """
    check_kernel(kernel)
    least = 2 if unbiased else 1
    if y is not None:
        x, y = checked_pair(x, y, least=least)
        x, x_masses = weighted("x", x, x_weights, least)
        y, y_masses = weighted("y", y, y_weights, least)
        profile = kernel.between_points
        return between_samples(profile, x, x_masses, y, y_masses, unbiased=unbiased).to(x.dtype)
    if y_weights is not None:
        raise ValueError("y_weights needs a sample y")
    x, masses = weighted("x", checked("x", x, least=least), x_weights, least)
    to_normal = (radial(kernel.to_normal, x, x.shape[-1]) * masses).sum(-1)
    within = mean_within(kernel.between_points, x, masses, unbiased=unbiased)
    return to_normal.sub(within, alpha=0.5).to(x.dtype)
