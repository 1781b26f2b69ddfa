"""The Radon-Sobolev distance (Turinici, 2021)."""

from torch import Tensor

from .kernels import ENERGY, Kernel
from .pairs import between_samples, mean_within
from .radial import radial
from .samples import checked, checked_pair, masses


def radon_sobolev(
    x: Tensor,
    y: Tensor | None = None,
    *,
    kernel: Kernel = ENERGY,
    x_weights: Tensor | None = None,
    y_weights: Tensor | None = None,
    unbiased: bool = False,
) -> Tensor:
    """Squared Radon-Sobolev distance from the sample x (K, N) to y (J, N), or to N(0, I).

    To N(0, I) it is Σ w_k g_N(|x_k|) − ΣΣ w_k w_l g(|x_k − x_l|) / 2, with nothing drawn at
    random; between samples it is equation 4. Weights are scaled to a sum of one. `unbiased` drops
    each point's pair with itself, which estimates the distance from the law that the points were
    drawn from, and can be negative.

    >>> import torch
    >>> radon_sobolev(torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(5.)
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be Energy(...) or Sobolev(...), not {kernel!r}")
    least = 2 if unbiased else 1
    if y is not None:
        x, y = checked_pair(x, y, least=least)
        x_mass = masses(x, x_weights, "x_weights", least)
        y_mass = masses(y, y_weights, "y_weights", least)
        distance = between_samples(kernel.between_points, x, x_mass, y, y_mass, unbiased=unbiased)
        return distance.to(x.dtype)
    if y_weights is not None:
        raise ValueError("y_weights needs a sample y")
    x = checked("x", x, least=least)
    mass = masses(x, x_weights, "x_weights", least)
    to_normal = radial(kernel.to_normal, x, x.shape[1]) @ mass
    within = mean_within(kernel.between_points, x, mass, unbiased=unbiased)
    return to_normal.sub(within, alpha=0.5).to(x.dtype)
