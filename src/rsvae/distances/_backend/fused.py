"""One Triton kernel for the pairs of g(r) = r^β. It is imported only for `Energy(fused=True)`.

As in FlashAttention, each program keeps a block of rows in registers and loops over all columns,
so no pair is written to memory. Points are read in float32, and all arithmetic is in float64.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

# Below this fraction of |x|², the sum |x|² + |y|² − 2x·y has less than float32's precision.
CLOSE = tl.constexpr(2.0**-26)
# Below this fraction of |x|², two points count as equal.
EQUAL = tl.constexpr(2.0**-60)
# Columns per step of the loop.
COLUMNS = 32


def run(
    x: Tensor,
    y: Tensor | None,
    weights: Tensor | None,
    divisor: int,
    beta: float,
    with_grad: bool,
    table: Tensor | None = None,
    pieces_per_unit: int = 0,
) -> tuple[Tensor, Tensor | None]:
    """Returns φ(x_k) = Σ_j w_j |x_k − y_j|^β / divisor in float64, and ∇φ(x_k) if `with_grad`.

    `y=None` means y = x, and `weights=None` means w = 1. Given a `radial_table` of g_N, the results
    are g_N − φ / 2 and (∇g_N − ∇φ) / K instead: each point's term of the distance to N(0, I), and
    the gradient of the mean of those terms.
    """
    x = x.contiguous()
    y = x if y is None else y.contiguous()
    weights = None if weights is None else weights.contiguous()
    count, dim = x.shape[-2:]
    values = x.new_empty(x.shape[:-1], dtype=torch.float64)
    grad = torch.empty_like(x) if with_grad else None
    rows = 32 if values.numel() >= 4096 else 16  # Small samples need small blocks to fill a GPU.
    width = min(128, max(16, 1 << (dim - 1).bit_length()))
    grid = x.shape[:-2].numel() * -(-count // rows), -(-dim // width) if with_grad else 1
    pointers = x, y, weights, table, values, grad
    sizes = count, y.shape[-2], divisor, 0 if table is None else len(table), pieces_per_unit
    with torch.cuda.device_of(x):
        _pairs[grid](*pointers, *sizes, dim, beta, y is x, rows, COLUMNS, width, num_stages=1)
    return values, grad


@triton.jit  # type: ignore[untyped-decorator]
def _load(
    points: tl.tensor, rows: tl.tensor, count: tl.tensor, axes: tl.tensor, dim: tl.constexpr
) -> tl.tensor:
    """Loads points[rows, axes] in float64, with zeros outside the sample."""
    inside = (rows[:, None] < count) & (axes[None, :] < dim)
    offsets = rows[:, None].to(tl.int64) * dim + axes[None, :]
    return tl.load(points + offsets, inside, 0.0).to(tl.float64)


@triton.jit(do_not_specialize=["x_count", "y_count", "divisor"])  # type: ignore[untyped-decorator]
def _pairs(
    xs: tl.tensor,
    ys: tl.tensor,
    weights: tl.tensor,
    table: tl.tensor,
    values: tl.tensor,
    grads: tl.tensor,
    x_count: tl.tensor,
    y_count: tl.tensor,
    divisor: tl.tensor,
    pieces: tl.constexpr,
    pieces_per_unit: tl.constexpr,
    dim: tl.constexpr,
    beta: tl.constexpr,
    y_is_x: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Handles `rows` points of one sample, and `width` coordinates of their gradients."""
    blocks = tl.cdiv(x_count, rows)
    sample = (tl.program_id(0) // blocks).to(tl.int64)
    i = tl.program_id(0) % blocks * rows + tl.arange(0, rows)
    axes = tl.program_id(1) * width + tl.arange(0, width)
    xs += sample * x_count * dim
    ys += sample * y_count * dim

    x_norms = tl.zeros([rows], tl.float64)
    for start in range(0, dim, width):
        x = _load(xs, i, x_count, start + tl.arange(0, width), dim)
        x_norms += tl.sum(x * x, 1)

    phi, ratio_sums = tl.zeros([rows], tl.float64), tl.zeros([rows], tl.float64)
    y_sums = tl.zeros([rows, width], tl.float64)
    for first in range(0, y_count, columns):
        j = first + tl.arange(0, columns)
        squares = x_norms[:, None] + tl.zeros([rows, columns], tl.float64)
        for start in range(0, dim, width):
            x = _load(xs, i, x_count, start + tl.arange(0, width), dim)
            y = _load(ys, j, y_count, start + tl.arange(0, width), dim)
            squares += tl.sum(y * y, 1)[None, :] - 2 * tl.dot(x, tl.trans(y))

        close = squares < x_norms[:, None] * CLOSE
        if y_is_x:
            close &= i[:, None] != j[None, :]
            squares = tl.where(i[:, None] == j[None, :], 0.0, squares)
        if tl.max(close.to(tl.int32)) > 0:
            # A block with a close pair is recomputed from differences, one coordinate at a time.
            squares = tl.zeros([rows, columns], tl.float64)
            for axis in range(dim):
                a = tl.load(xs + i.to(tl.int64) * dim + axis, i < x_count, 0.0).to(tl.float64)
                b = tl.load(ys + j.to(tl.int64) * dim + axis, j < y_count, 0.0).to(tl.float64)
                squares += (a[:, None] - b[None, :]) * (a[:, None] - b[None, :])

        equal = squares <= x_norms[:, None] * EQUAL
        squares = tl.where(equal, 1.0, squares)
        ratios = tl.rsqrt(squares) if beta == 1 else tl.exp(tl.log(squares) * (beta / 2 - 1))
        ratios = tl.where(equal, 0.0, ratios)  # r^β / r²
        if weights is None:
            ratios *= tl.where(j < y_count, 1.0, 0.0)[None, :]
        else:
            ratios *= tl.load(weights + sample * y_count + j, j < y_count, 0.0)[None, :]
        phi += tl.sum(ratios * squares, 1)
        if grads is not None:
            ratio_sums += tl.sum(ratios, 1)
            y_sums += tl.dot(ratios, _load(ys, j, y_count, axes, dim))

    x = _load(xs, i, x_count, axes, dim)
    value, grad = phi / divisor, (x * ratio_sums[:, None] - y_sums) * beta / divisor
    if table is not None:
        radii = tl.sqrt(x_norms)
        position = tl.log(1 + radii) * pieces_per_unit
        piece = table + 8 * tl.where(position < pieces, position, 0).to(tl.int32)
        g_n, slope = tl.load(piece + 6), tl.load(piece + 7)
        for power in tl.static_range(2, -1, -1):
            g_n = g_n * radii + tl.load(piece + 2 * power)
            slope = slope * radii + tl.load(piece + 2 * power + 1)
        value, grad = g_n - value / 2, (2 * slope[:, None] * x - grad) / x_count
    tl.store(values + sample * x_count + i, value, (i < x_count) & (tl.program_id(1) == 0))
    if grads is not None:
        offsets = (sample * x_count + i[:, None]) * dim + axes[None, :]
        tl.store(
            grads + offsets, grad.to(tl.float32), (i[:, None] < x_count) & (axes[None, :] < dim)
        )
