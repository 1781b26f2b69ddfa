"""The sliced Wasserstein distance (Rabin et al., 2011; Kolouri et al., 2019)."""

from typing import Any

import torch
from torch import Tensor

from . import operators
from .samples import checked, checked_pair, normal_points

# Projections held at once.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**24


def sliced_wasserstein(
    x: Tensor,
    y: Tensor | None = None,
    *,
    directions: int = 1000,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Mean over random directions of W₂² between the projections of x (K, N) and y (J, N).

    Without y, K new normal points stand for N(0, I). The directions are drawn first, as the rows
    of a normal matrix. No root is taken.

    >>> sliced_wasserstein(torch.tensor([[0.0], [2.0]]), torch.tensor([[1.0]]))
    tensor(1.)
    """
    if not isinstance(directions, int) or directions < 1:
        raise ValueError(f"directions must be 1, 2, 3..., not {directions}")
    x = checked("x", x)
    axes = torch.nn.functional.normalize(normal_points(directions, x, generator).double())
    x, y = checked_pair(x, normal_points(len(x), x, generator) if y is None else y)
    wanted = operators.needs_gradient(x), operators.needs_gradient(y)
    # In float32, projecting points that are far from the origin would change their order.
    return _sliced(x.double(), y.double(), axes, *wanted).to(x.dtype)


def _compute(
    x: Tensor, y: Tensor, axes: Tensor, for_x: bool, for_y: bool, differentiable: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """The distance, then its gradients in x and y."""
    total, x_gradient, y_gradient = x.new_zeros(()), x.new_zeros(x.T.shape), y.new_zeros(y.T.shape)
    sort = _sort_with_numpy if x.is_cpu and not differentiable else _sort_with_torch
    plan = None if len(x) == len(y) else _monotone_plan(len(x), len(y), x.device)
    for some in axes.split(1 + (CPU_CHUNK if x.is_cpu else GPU_CHUNK) // max(len(x), len(y))):
        (a, a_order), (b, b_order) = sort(some @ x.T, for_x), sort(some @ y.T, for_y)
        if plan is None:
            gaps = a_force = b_force = a - b
            total = total + gaps.flatten() @ gaps.flatten()
        else:
            a_rank, b_rank, mass = plan
            gaps = a[:, a_rank] - b[:, b_rank]
            force = gaps * mass
            total = total + gaps.flatten() @ force.flatten()
            a_force = torch.zeros_like(a).index_add_(1, a_rank, force)
            b_force = torch.zeros_like(b).index_add_(1, b_rank, force)
        if for_x:
            x_gradient = x_gradient + some.T @ torch.empty_like(a).scatter_(1, a_order, a_force)
        if for_y:
            y_gradient = y_gradient - some.T @ torch.empty_like(b).scatter_(1, b_order, b_force)
    scale = 1 / (len(axes) * (len(x) if plan is None else 1))
    x_gradient, y_gradient = (
        (2 * scale * part.T).contiguous() for part in (x_gradient, y_gradient)
    )
    return scale * total, x_gradient, y_gradient


def _monotone_plan(count: int, other: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The ranks and the length of each interval on which both quantile functions are constant."""
    steps = [torch.arange(count, device=device) * other, torch.arange(other, device=device) * count]
    starts = torch.cat(steps).unique()
    lengths = starts.diff(append=starts.new_full((1,), count * other))
    return starts // other, starts // count, lengths.double() / (count * other)


def _sort_with_torch(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    values, order = rows.sort(dim=1)
    return values, order


def _sort_with_numpy(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    """NumPy's vectorised sort is several times faster than torch's, but only sorts values.

    So each number carries its index in the last bits of its mantissa. That can only swap numbers
    which agree in all their other bits.
    """
    if not with_order:
        rows.numpy().sort()
        return rows, rows.new_empty(0)
    index_bits = (1 << rows.shape[1].bit_length()) - 1
    # Tagging an infinity would make a NaN, whose bits the sort does not keep.
    keys = rows.nan_to_num().view(torch.int64).bitwise_and_(~index_bits)
    keys.bitwise_or_(torch.arange(rows.shape[1], device="cpu"))
    keys.view(torch.float64).numpy().sort()
    order = keys.bitwise_and_(index_bits)
    return rows.gather(1, order), order


def _shapes(x: Tensor, y: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return x.new_empty(()), x.new_empty(x.shape), y.new_empty(y.shape)


def _backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    x, y, axes, x_gradient, y_gradient = ctx.saved_tensors
    if torch.is_grad_enabled():  # A second derivative is wanted, so the gradients need a graph.
        for_x, for_y = ctx.options
        _, x_gradient, y_gradient = _compute(x, y, axes, for_x, for_y, differentiable=True)
    return outer * x_gradient, outer * y_gradient, None, None, None


_sliced = operators.define(
    "sliced(Tensor x, Tensor y, Tensor axes, bool for_x, bool for_y) -> (Tensor, Tensor, Tensor)",
    _compute,
    _shapes,
    _backward,
)
