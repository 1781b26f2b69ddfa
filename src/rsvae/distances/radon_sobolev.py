"""The Radon-Sobolev distance: equation 4 between samples, and remark 8 to N(0, I)."""

from typing import Any

from torch import Tensor

from ._backend import gpu, operators, terms
from ._backend.arguments import check_pair, check_sample, uniform_weights, with_weights
from .kernels import ENERGY, Kernel, check_kernel


def radon_sobolev(
    x: Tensor,
    y: Tensor | None = None,
    *,
    kernel: Kernel = ENERGY,
    x_weights: Tensor | None = None,
    y_weights: Tensor | None = None,
    unbiased: bool = False,
) -> Tensor:
    """Returns the squared Radon-Sobolev distance from x to y, or to N(0, I), with shape (...).

    With the kernel's functions g_δ and g_N, and the weights u of x and v of y:

        to N(0, I):  Σ u_k g_N(|x_k|) − ½ ΣΣ u_k u_l g_δ(|x_k − x_l|)
        to y:        ΣΣ u_k v_j g_δ(|x_k − y_j|)
                     − ½ ΣΣ u_k u_l g_δ(|x_k − x_l|) − ½ ΣΣ v_i v_j g_δ(|y_i − y_j|)

    These are remark 8 and equation 4 of Turinici (2021). Nothing is drawn at random. With
    `kernel=Energy(normal="paper")`, the first is the paper's latent loss (equations 20 and 22).

    Args:
        x: A sample of shape (..., K, N).
        y: A sample of shape (..., J, N), or None for N(0, I).
        kernel: `Energy(...)` or `Sobolev(...)`.
        x_weights: Non-negative weights of shape (..., K), which are normalised to sum to 1.
            By default all points have the same weight.
        y_weights: The same for y, with shape (..., J).
        unbiased: Leave out each point's pair with itself, so that K(K − 1) replaces K². This
            estimates the distance from the distribution that x was drawn from, and can be negative.

    >>> import torch
    >>> radon_sobolev(torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(5.)
    """
    check_kernel(kernel)
    min_points = 2 if unbiased else 1
    if y is None:
        if y_weights is not None:
            raise ValueError("y_weights was given without y: pass y too, or leave both out")
        x = check_sample("x", x, min_points)
        options = *kernel.to_normal, *kernel.between_points, unbiased
        if x_weights is None:
            return unweighted_to_normal(x, *options)
        return _to_normal(*with_weights("x", x, x_weights, min_points), *options).to(x.dtype)

    x, y = check_pair(x, y, min_points)
    x, u = with_weights("x", x, x_weights, min_points)
    y, v = with_weights("y", y, y_weights, min_points)
    across = terms.mean_across(kernel.between_points, x, u, y, v)
    within_x = terms.mean_within(kernel.between_points, x, u, unbiased=unbiased)
    within_y = terms.mean_within(kernel.between_points, y, v, unbiased=unbiased)
    return (across - (within_x + within_y) / 2).to(x.dtype)


def _to_normal_with_gradients(
    x: Tensor,
    u: Tensor,
    normal_name: str,
    normal_parameters: list[float],
    pair_name: str,
    pair_parameters: list[float],
    unbiased: bool,
    needs_grad: list[bool],
    differentiable: bool,
) -> operators.Results:
    """Returns Σ u_k (g_N(|x_k|) − ½ φ_k), where φ_k = Σ u_l g_δ(|x_k − x_l|), and its gradients.

    Both terms share one operator, because an operator's overhead is noticeable on small samples.
    """
    x_needs_grad, u_needs_grad = needs_grad
    pair_weights = u / (1 - u.square().sum(-1, keepdim=True)) if unbiased else u
    g_n, slope = terms.build((normal_name, normal_parameters), *x.shape[-2:])(
        terms.squared_norms(x)
    )
    scale = -u if x_needs_grad else None
    phi, x_grad = terms.potential(
        (pair_name, pair_parameters), x, None, pair_weights, scale, differentiable
    )
    value = (g_n.sub(phi, alpha=0.5) * u).sum(-1)
    if x_grad is not None:
        x_grad = x_grad.addcmul(x, (slope * u).to(x.dtype).unsqueeze(-1), value=2)
    if not u_needs_grad:
        return value, x_grad, None
    u_grad = g_n - phi
    if unbiased:
        u_grad = u_grad - pair_weights * (phi * u).sum(-1, keepdim=True)
    return value, x_grad, u_grad


def _unweighted_with_gradient(x: Tensor, *arguments: Any) -> operators.Results:
    """Returns the same for equal weights, in x's dtype. A GPU has shortcuts for this case."""
    *options, (needs_grad,), differentiable = arguments
    normal, pair, unbiased = options[0:2], options[2:4], options[4]
    if not differentiable and (shortcut := gpu.choose(x, *pair)):
        return shortcut(x, normal, pair, x.shape[-2] - unbiased, needs_grad)
    arguments = *options, [needs_grad, False], differentiable
    value, *grads = _to_normal_with_gradients(x, uniform_weights(x), *arguments)
    return value.to(x.dtype), grads[0]


_OPTIONS = (
    "str normal_name, float[] normal_parameters, str pair_name, float[] pair_parameters, "
    "bool unbiased"
)
_to_normal = operators.define(
    "to_normal", _to_normal_with_gradients, {"x": 2, "weights": 1}, _OPTIONS, size=terms.pairs_size
)
unweighted_to_normal = operators.define(
    "unweighted_to_normal",
    _unweighted_with_gradient,
    {"x": 2},
    _OPTIONS,
    size=lambda x: x.shape[-2] * max(x.shape[-2:]),
    dtype=lambda x: x.dtype,
)
