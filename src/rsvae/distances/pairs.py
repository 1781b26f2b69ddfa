"""Means of a profile over all pairs of points, and the squared distance that they make.

Points have shape (..., K, N) and their weights (..., K). Results have shape (...), in float64.
"""

from functools import partial

import torch
from torch import Tensor

from . import operators, potentials
from .profiles import Named, lookup
from .samples import common_batch

# With fewer pairs than this, float32's rounding errors do not average out, and float64 is free.
FEW_PAIRS = 64**2
# With fewer differences than this, a GPU's time goes to launching kernels, and they need fewest.
FEW_DIFFERENCES = 2**22


def mean_within(profile: Named, x: Tensor, weights: Tensor, *, unbiased: bool = False) -> Tensor:
    """Σ w_k w_l g(|x_k − x_l|²); if unbiased, the mean over distinct pairs."""
    total = _within(x, weights, *profile)
    return total / (1 - weights.square().sum(-1)) if unbiased else total


def mean_across(
    profile: Named, x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor
) -> Tensor:
    """Σ u_k v_j g(|x_k − y_j|²), where u and v are the weights."""
    batch = common_batch(x=x.shape[:-2], y=y.shape[:-2])
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    return _across(x, x_weights.expand(*batch, -1), y, y_weights.expand(*batch, -1), *profile)


def between_samples(
    profile: Named, x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor, *, unbiased: bool
) -> Tensor:
    """Equation 4: the mean of g across the samples, less half its mean within each."""
    across = mean_across(profile, x, x_weights, y, y_weights)
    within_x = mean_within(profile, x, x_weights, unbiased=unbiased)
    within_y = mean_within(profile, y, y_weights, unbiased=unbiased)
    return across - (within_x + within_y) / 2


def _compute_within(
    x: Tensor, weights: Tensor, name: str, parameters: list[float], wanted: list[bool], plain: bool
) -> operators.Results:
    for_points, for_weights = wanted
    # Each point is at both ends of its pairs, which doubles the gradients.
    scale = 2 * weights if for_points else None
    potential, gradient = field((name, parameters), x, None, weights, scale, plain)
    return (potential * weights).sum(-1), gradient, 2 * potential if for_weights else None


def _compute_across(
    x: Tensor,
    x_weights: Tensor,
    y: Tensor,
    y_weights: Tensor,
    name: str,
    parameters: list[float],
    wanted: list[bool],
    plain: bool,
) -> operators.Results:
    for_x, for_x_weights, for_y, for_y_weights = wanted
    profile = name, parameters
    at_x, x_gradient = field(profile, x, y, y_weights, x_weights if for_x else None, plain)
    at_y = y_gradient = None
    if for_y or for_y_weights:
        at_y, y_gradient = field(profile, y, x, x_weights, y_weights if for_y else None, plain)
    return (
        (at_x * x_weights).sum(-1),
        x_gradient,
        at_x if for_x_weights else None,
        y_gradient,
        at_y if for_y_weights else None,
    )


def field(
    named: Named, x: Tensor, y: Tensor | None, weights: Tensor, scale: Tensor | None, plain: bool
) -> tuple[Tensor, Tensor | None]:
    """The potential of the weighted points y, or of x itself, at each point of x.

    With `scale`, also its gradient there, times that point's scale.
    """
    name, parameters = named
    profile = lookup(name, parameters, *x.shape[-2:])
    # Powers above one reach values whose float32 rounding alone is over 1e-5.
    large_values = name == "power" and parameters[0] > 1
    few_pairs = x.shape[-2] * weights.shape[-1] < FEW_PAIRS
    dtype = torch.float64 if large_values or few_pairs else x.dtype
    method = potentials.by_differences
    if x.is_cpu and not plain:
        method = potentials.by_products
    elif not plain and dtype == torch.float32 and x.numel() * weights.shape[-1] > FEW_DIFFERENCES:
        method = potentials.by_wide_products
    sources = None if y is None else y.to(dtype)
    potential, gradient = method(
        profile, x.to(dtype), sources, weights.to(dtype), scale is not None
    )
    if gradient is None or scale is None:
        return potential, None
    return potential, (gradient * scale.to(dtype).unsqueeze(-1)).to(x.dtype)


def pairs_size(*points_and_weights: Tensor) -> int:
    """The numbers in a matrix of pairs or in a sample, whichever are more."""
    count = max(weights.shape[-1] for weights in points_and_weights[1::2])
    return count * max(count, points_and_weights[0].shape[-1])


_define = partial(operators.define, options="str name, float[] parameters", size=pairs_size)
_within = _define("within", _compute_within, {"x": 2, "weights": 1})
_across = _define("across", _compute_across, {"x": 2, "x_weights": 1, "y": 2, "y_weights": 1})
