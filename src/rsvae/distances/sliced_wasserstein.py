"""The sliced Wasserstein distance, and the mean over directions that SIGReg shares with it."""

from collections.abc import Callable
from contextlib import nullcontext
from importlib.util import find_spec

import torch
from torch import Tensor

from ._backend import operators
from ._backend.arguments import (
    broadcast_batch,
    check_pair,
    check_sample,
    normal_points,
    random_directions,
)

# torch does not require NumPy, so neither do the distances.
HAS_NUMPY = find_spec("numpy") is not None
# Elements per chunk of projections. A CPU's chunk fits in one core's cache.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**24


def sliced_wasserstein(
    x: Tensor,
    y: Tensor | None = None,
    *,
    directions: int = 1000,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Returns the squared sliced Wasserstein distance from x to y, with shape (...).

        mean_θ ∫₀¹ (F_θ⁻¹(t) − G_θ⁻¹(t))² dt

    F_θ⁻¹ and G_θ⁻¹ are the quantile functions of the projections θ·x_k and θ·y_j. For samples of
    equal size, the integral is the mean squared difference of the sorted projections. See Rabin
    et al. (2011), and Kolouri et al., "Sliced-Wasserstein Auto-Encoders" (2019).

    Args:
        x: A sample of shape (..., K, N).
        y: A sample of shape (..., J, N). If None, K points are drawn from N(0, I).
        directions: The number of random unit directions θ, drawn as the normalised rows of a
            Gaussian matrix.
        generator: The random generator. It draws the directions and then y, once for the batch.

    >>> sliced_wasserstein(torch.tensor([[0.0], [2.0]]), torch.tensor([[1.0]]))
    tensor(1.)
    """
    x = check_sample("x", x)
    thetas = random_directions(directions, x, generator)
    x, y = check_pair(x, normal_points(x.shape[-2], x, generator) if y is None else y)
    batch = broadcast_batch(x=x.shape[:-2], y=y.shape[:-2])
    # Projecting in float32 would change the order of points that are far from the origin.
    return _sliced(*(part.to(thetas.dtype).expand(*batch, -1, -1) for part in (x, y, thetas))).to(
        x.dtype
    )


def _value_and_gradients(
    x: Tensor, y: Tensor, thetas: Tensor, needs_grad: list[bool], differentiable: bool
) -> operators.Results:
    x_needs_grad, y_needs_grad, _ = needs_grad
    x_count, y_count = x.shape[-2], y.shape[-2]
    sort = _sort_with_numpy if HAS_NUMPY and x.is_cpu and not differentiable else _sort_with_torch
    scatter = Tensor.scatter if differentiable else Tensor.scatter_
    intervals = None if x_count == y_count else _quantile_intervals(x_count, y_count, x)

    def wasserstein_1d(a: Tensor, b: Tensor) -> operators.Results:
        """Returns W₂² and its gradients, times K / 2. That scale saves one pass over the data."""
        (a, a_order), (b, b_order) = sort(a, x_needs_grad), sort(b, y_needs_grad)
        if intervals is None:
            gaps = weighted_gaps = a_grad = b_grad = a - b
        else:
            a_rank, b_rank, lengths = intervals
            gaps = a[..., a_rank] - b[..., b_rank]
            weighted_gaps = gaps * (x_count * lengths)
            a_grad = torch.zeros_like(a).index_add(-1, a_rank, weighted_gaps)
            b_grad = torch.zeros_like(b).index_add(-1, b_rank, weighted_gaps)
        total = gaps.flatten(-2).unsqueeze(-2) @ weighted_gaps.flatten(-2).unsqueeze(-1)
        return (
            total[..., 0, 0] / 2,
            scatter(a, -1, a_order, a_grad) if x_needs_grad else None,
            scatter(b, -1, b_order, b_grad).neg_() if y_needs_grad else None,
        )

    value, *grads = mean_over_directions(wasserstein_1d, [x, y], thetas)
    x_grad, y_grad = (grad if grad is None else grad * (2 / x_count) for grad in grads)
    return value * (2 / x_count), x_grad, y_grad, None


def _quantile_intervals(k: int, j: int, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Splits [0, 1] where the quantile function of k points or of j points jumps.

    Returns each interval's rank in the first sample, its rank in the second, and its length.
    """
    jumps = [torch.arange(k, device=like.device) * j, torch.arange(j, device=like.device) * k]
    starts = torch.cat(jumps).sort().values  # A shared jump gives an interval of length 0.
    lengths = starts.diff(append=starts.new_full((1,), k * j))
    return starts // j, starts // k, lengths.to(like.dtype) / (k * j)


def _sort_with_torch(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    values, order = rows.sort(dim=-1)
    return values, order


def _sort_with_numpy(rows: Tensor, with_order: bool) -> tuple[Tensor, Tensor]:
    """Sorts each row with NumPy's SIMD sort, which is several times faster than torch's.

    That sort returns no indices, so each number's index is stored in the lowest bits of its
    mantissa. This can only swap numbers that agree in all their other bits.
    """
    if not with_order:
        rows.numpy().sort()
        return rows, rows.new_empty(0)
    index_bits = (1 << rows.shape[-1].bit_length()) - 1
    # An infinity with an index in it would be a NaN, and the sort does not keep a NaN's bits.
    keys = rows.nan_to_num().view(torch.int64).bitwise_and_(~index_bits)
    keys.bitwise_or_(torch.arange(rows.shape[-1], device="cpu"))
    keys.view(torch.float64).numpy().sort()
    order = keys.bitwise_and_(index_bits)
    return rows.gather(-1, order), order


def mean_over_directions(
    distance_1d: Callable[..., operators.Results],
    samples: list[Tensor],
    thetas: Tensor,
    width: int = 1,
) -> operators.Results:
    """Returns the mean of a 1-D distance over `thetas` (..., D, N), and each sample's gradient.

    `distance_1d` takes each sample's projections (..., d, K) on a chunk of d directions, and uses
    `width` elements of memory per projection. It returns the distance summed over the chunk, then
    the gradient for each of its arguments, or None.
    """
    count = thetas.shape[-2]
    per_direction = width * max(points.shape[:-1].numel() for points in samples)
    total = thetas.new_zeros(thetas.shape[:-2])
    sums: dict[int, Tensor] = {}  # Shape (..., N, K), for which BLAS is faster than (..., K, N).
    chunk_size = 1 + (CPU_CHUNK if thetas.is_cpu else GPU_CHUNK) // per_direction
    # Autocast leaves float64 alone, but would round the float32 matmuls of `mps` to 16 bits.
    with torch.autocast(thetas.device.type, enabled=False) if thetas.is_mps else nullcontext():
        for chunk in thetas.split(chunk_size, -2):
            value, *grads = distance_1d(*(chunk @ points.mT for points in samples))
            total = total + value
            for index, grad in enumerate(grads):
                if grad is None:
                    continue
                if index in sums:
                    sums[index] += chunk.mT @ grad
                else:
                    sums[index] = chunk.mT @ grad
    return total / count, *(sums[i].mT / count if i in sums else None for i in range(len(samples)))


def projections_size(*samples_and_thetas: Tensor) -> int:
    """Returns the number of elements in a sample or in its projections, whichever is larger."""
    *samples, thetas = samples_and_thetas
    return max(points.shape[-2] for points in samples) * max(thetas.shape[-2:])


_sliced = operators.define(
    "sliced", _value_and_gradients, {"x": 2, "y": 2, "thetas": 2}, size=projections_size
)
