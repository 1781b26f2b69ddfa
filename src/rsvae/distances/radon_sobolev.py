"""The Radon-Sobolev distance (Turinici, 2021)."""

from torch import Tensor

from . import operators
from .kernels import ENERGY, Kernel, check_kernel
from .pairs import between_samples, field, pairs_size
from .radial import value_and_slope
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
    return _to_normal(x, masses, *kernel.to_normal, *kernel.between_points, unbiased).to(x.dtype)


def _compute(
    x: Tensor,
    masses: Tensor,
    normal_name: str,
    normal_parameters: list[float],
    pair_name: str,
    pair_parameters: list[float],
    unbiased: bool,
    wanted: list[bool],
    plain: bool,
) -> operators.Results:
    """Both terms in one operator, because on a small sample each operator's fixed cost shows."""
    for_points, for_masses = wanted
    # The mean over distinct pairs divides by their share of the mass.
    pair_masses = masses / (1 - masses.square().sum(-1, keepdim=True)) if unbiased else masses
    to_normal, slope = value_and_slope((normal_name, normal_parameters), x, x.shape[-1])
    potential, gradient = field(
        (pair_name, pair_parameters), x, None, pair_masses, -masses if for_points else None, plain
    )
    value = (to_normal.sub(potential, alpha=0.5) * masses).sum(-1)
    if gradient is not None:
        gradient = gradient.addcmul(x, (slope * masses).to(x.dtype).unsqueeze(-1), value=2)
    if not for_masses:
        return value, gradient, None
    in_masses = to_normal - potential
    if unbiased:
        in_masses = in_masses - pair_masses * (potential * masses).sum(-1, keepdim=True)
    return value, gradient, in_masses


_to_normal = operators.define(
    "to_normal",
    _compute,
    {"x": 2, "masses": 1},
    "str normal_name, float[] normal_parameters, str pair_name, float[] pair_parameters, "
    "bool unbiased",
    size=pairs_size,
)
