"""The distance from equally weighted float32 points to N(0, I), in few GPU kernel launches.

Up to a few thousand points, launches take longer than the arithmetic. Both functions here return
mean_k g_N(|x_k|) − ΣΣ g_δ(|x_k − x_l|) / (2K · divisor) in float32, and its gradient if requested.
The divisor is K, or K − 1 for the unbiased estimate.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from . import potentials, terms
from .operators import Results
from .quadrature import cached

# A table of g_N has this many pieces per unit of log(1 + a). It covers every float32 radius a.
PIECES_PER_UNIT, MAX_LOG_RADIUS = 128, 96


def choose(x: Tensor, name: str, parameters: list[float]) -> Callable[..., Results] | None:
    """Returns the function that suits x and the pair kernel, or None if neither does."""
    if x.is_cpu or x.is_mps or x.dtype != torch.float32:
        return None
    if name == "fused_power" and x.is_cuda:
        return by_triton
    # The other kernels rise too steeply from 0 for nearly equal points to count as equal.
    gentle = name == "cramer_wold" or (name.endswith("power") and parameters[0] >= 1)
    fits = x.shape[:-1].numel() * x.shape[-2] <= potentials.GPU_BLOCK_PAIRS
    return by_gram_matrix if gentle and fits else None


def by_triton(
    x: Tensor, normal: terms.KernelSpec, pair: terms.KernelSpec, divisor: int, with_grad: bool
) -> Results:
    """Computes both terms in one Triton kernel."""
    from . import fused

    _, table = radial_table(x.shape[-1], x.device, normal[0], *normal[1])
    values, grad = fused.run(x, None, None, divisor, pair[1][0], with_grad, table, PIECES_PER_UNIT)
    return values.mean(-1).float(), grad


def by_gram_matrix(
    x: Tensor, normal: terms.KernelSpec, pair: terms.KernelSpec, divisor: int, with_grad: bool
) -> Results:
    """Computes both terms from one matrix of all pairs, with torch's operations in float64."""
    *batch, count, dim = x.shape
    points, g = x.reshape(-1, count, dim).double(), terms.build(pair, count, dim)
    centred = points - potentials.median(points)
    squares = _squared_distances(centred)
    radii = torch.linalg.vector_norm(points, dim=2, keepdim=True)
    if isinstance(g, potentials.Power):
        g_n, slope = _look_up(normal, radii, dim)
        grad = _weighted_differences(g.ratio_(squares), centred, -2 * g.exponent / count / divisor)
        # Euler's theorem: a term that is homogeneous of degree β equals Σ x · gradient / β.
        value = torch.addcmul(g_n, centred, grad, value=count * dim / (2 * g.exponent)).mean((1, 2))
    else:
        g_n, slope = terms.build(normal, count, dim)(radii.square())
        pair_values, pair_slopes = g(squares.nan_to_num_(math.nan, posinf=0))
        grad = _weighted_differences(pair_slopes, centred, -2 / count / divisor)
        value = g_n.sub(pair_values, alpha=count / divisor / 2).mean((1, 2))
    value = value.float().view(batch)
    if not with_grad:
        return value, None
    return value, grad.addcmul_(points, slope, value=2 / count).float().view(x.shape)


def _squared_distances(centred: Tensor) -> Tensor:
    """Returns |x_k − x_l|² with shape (B, K, K), and infinity where two points count as equal."""
    products = torch.baddbmm(centred[..., :1], centred, centred.mT, beta=0, alpha=-1)  # −x_k · x_l
    diagonal = products.diagonal(0, 1, 2).unsqueeze(2)  # −|x_k|²
    # The norms are lowered by the fraction EQUAL, which takes equal points below 0. The sum with
    # the transpose is exactly symmetric, as Euler's theorem requires.
    halves = products.sub(diagonal, alpha=1 - potentials.EQUAL / 2)
    squares = torch.threshold_(halves + halves.mT, 0, math.inf)
    return squares.sub_(diagonal, alpha=potentials.EQUAL)


def _weighted_differences(weights: Tensor, points: Tensor, scale: float) -> Tensor:
    """Returns scale · Σ_l w_kl (x_k − x_l), with shape (B, K, N)."""
    own = points * weights.sum(2, keepdim=True)
    return own.baddbmm_(weights, points, beta=scale, alpha=-scale)


def _look_up(spec: terms.KernelSpec, radii: Tensor, dim: int) -> tuple[Tensor, ...]:
    """Returns g_N and its slope in a² for radii a of shape (B, K, 1), both with that shape."""
    (knots, powers), table = radial_table(dim, radii.device, spec[0], *spec[1])
    pieces = table[torch.bucketize(radii[..., 0], knots)]
    return ((radii**powers).unsqueeze(2) @ pieces).unbind(3)


@cached
def radial_table(
    dim: int, device: torch.device, name: str, *parameters: float
) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Fits piecewise cubics in the radius a to g_N and to its slope in a².

    Returns the knots between the pieces and the powers 0 to 3, then the coefficients with shape
    (pieces, 4, 2). It is larger than an `Interpolant`, but needs far fewer operations.
    """
    steps = torch.arange(PIECES_PER_UNIT * MAX_LOG_RADIUS + 1, dtype=torch.float64, device="cpu")
    knots, powers = torch.expm1(steps / PIECES_PER_UNIT), steps[:4]
    nodes = torch.lerp(knots[:-1, None], knots[1:, None], powers / 3)
    exact = torch.stack(terms.build((name, [*parameters]), 1, dim)(nodes.square()), 2)
    table = torch.linalg.solve(nodes.unsqueeze(2) ** powers, exact).contiguous()
    return (knots[1:-1].to(device), powers.to(device)), table.to(device)
