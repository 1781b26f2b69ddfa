"""The sliced Wasserstein distance (Rabin et al., 2011; Kolouri et al., 2019)."""

from importlib.util import find_spec

import torch
from torch import Tensor

from . import operators
from .samples import checked, checked_pair, common_batch, normal_points, random_axes
from .slices import mean_over_axes, projections_size

# torch does not require NumPy, so neither do the distances.
HAS_NUMPY = find_spec("numpy") is not None


def sliced_wasserstein(
    x: Tensor,
    y: Tensor | None = None,
    *,
    directions: int = 1000,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Mean over random directions of W₂² between projections of x (..., K, N) and y (..., J, N).

    Without y, K new normal points stand for N(0, I). The directions are drawn first, as the rows
    of a normal matrix, and one draw serves all samples of a batch. No root is taken.

    >>> sliced_wasserstein(torch.tensor([[0.0], [2.0]]), torch.tensor([[1.0]]))
    tensor(1.)
    """
    x = checked("x", x)
    axes = random_axes(directions, x, generator)
    x, y = checked_pair(x, normal_points(x.shape[-2], x, generator) if y is None else y)
    batch = common_batch(x=x.shape[:-2], y=y.shape[:-2])
    # In float32, projecting points that are far from the origin would change their order.
    return _sliced(*(part.double().expand(*batch, -1, -1) for part in (x, y, axes))).to(x.dtype)


def _compute(
    x: Tensor, y: Tensor, axes: Tensor, wanted: list[bool], plain: bool
) -> operators.Results:
    for_x, for_y, _ = wanted
    count, other = x.shape[-2], y.shape[-2]
    sort = _sort_with_numpy if HAS_NUMPY and x.is_cpu and not plain else _sort_with_torch
    scatter = Tensor.scatter if plain else Tensor.scatter_
    plan = None if count == other else _monotone_plan(count, other, x.device)

    def on_lines(a: Tensor, b: Tensor) -> operators.Results:
        """W₂² and its gradients, times count / 2, which saves a pass over the projections."""
        (a, a_order), (b, b_order) = sort(a, for_x), sort(b, for_y)
        if plan is None:
            gaps = force = a_force = b_force = a - b
        else:
            a_rank, b_rank, mass = plan
            gaps = a[..., a_rank] - b[..., b_rank]
            force = gaps * (count * mass)
            a_force = torch.zeros_like(a).index_add(-1, a_rank, force)
            b_force = torch.zeros_like(b).index_add(-1, b_rank, force)
        return (
            (gaps.flatten(-2).unsqueeze(-2) @ force.flatten(-2).unsqueeze(-1))[..., 0, 0] / 2,
            scatter(a, -1, a_order, a_force) if for_x else None,
            scatter(b, -1, b_order, b_force).neg_() if for_y else None,
        )

    value, *gradients = mean_over_axes(on_lines, [x, y], axes)
    x_gradient, y_gradient = (g if g is None else g * (2 / count) for g in gradients)
    return value * (2 / count), x_gradient, y_gradient, None


def _monotone_plan(count: int, other: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The ranks and the length of each interval on which both quantile functions are constant."""
    steps = [torch.arange(count, device=device) * other, torch.arange(other, device=device) * count]
    starts = torch.cat(steps).sort().values  # A step of both gives an interval of no length.
    lengths = starts.diff(append=starts.new_full((1,), count * other))
    return starts // other, starts // count, lengths.double() / (count * other)


def _sort_with_torch(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    values, order = rows.sort(dim=-1)
    return values, order


def _sort_with_numpy(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    """NumPy's vectorised sort is several times faster than torch's, but only sorts values.

    So each number carries its index in the last bits of its mantissa. That can only swap numbers
    which agree in all their other bits.
    """
    if not with_order:
        rows.numpy().sort()
        return rows, rows.new_empty(0)
    index_bits = (1 << rows.shape[-1].bit_length()) - 1
    # Tagging an infinity would make a NaN, whose bits the sort does not keep.
    keys = rows.nan_to_num().view(torch.int64).bitwise_and_(~index_bits)
    keys.bitwise_or_(torch.arange(rows.shape[-1], device="cpu"))
    keys.view(torch.float64).numpy().sort()
    order = keys.bitwise_and_(index_bits)
    return rows.gather(-1, order), order


_sliced = operators.define("sliced", _compute, {"x": 2, "y": 2, "axes": 2}, size=projections_size)
