"""Shared by the scores: input checks, and dot products and distances computed block by block."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.accel.matmul import matmul, suits_onednn
from rsvae.util.errors import InputError

FeatureSet = Tensor | NDArray[Any]
# A matrix over pairs of points is computed in square blocks of this side, to bound memory.
BLOCK = 512
# With fewer features, matmuls are too small a part of the work for float32 to save time.
MIN_FEATURES_FOR_FLOAT32 = 64


def checked_copies(a: FeatureSet, b: FeatureSet, *, min_points: int) -> tuple[Tensor, Tensor]:
    """Validates two sets, and returns float64 copies of them on the first one's device."""
    first = _copy(a)
    second = _copy(b).to(first.device)
    for name, features in (("first", first), ("second", second)):
        if features.ndim != 2 or len(features) < min_points or not features.numel():
            raise InputError(
                f"the {name} set must have shape (n, features) with n at least {min_points}, "
                f"not {tuple(features.shape)}"
            )
        if not _max_abs(features).isfinite():
            raise InputError(f"the {name} set holds NaN or infinite features")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"the sets have {first.shape[1]} and {second.shape[1]} features")
    return first, second


def to_fast_dtype(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Casts both sets to float32 if its matmuls are faster, full-precision and cannot overflow."""
    onednn: Any = torch.backends.mkldnn
    if (
        a.shape[1] >= MIN_FEATURES_FOR_FLOAT32
        and suits_onednn(a[:1].float())
        and onednn.matmul.fp32_precision in ("none", "ieee")
        and 1e-10 < max(_max_abs(a), _max_abs(b)) < 1e10
    ):
        return a.float(), b.float()
    return a, b


def centre(real: Tensor, generated: Tensor) -> tuple[Tensor, Tensor]:
    """Shifts both sets in place to the origin, to reduce rounding, and returns `to_fast_dtype`."""
    # The median, because one outlier would move the mean far away.
    median = real[:: 1 + len(real) // BLOCK].median(0).values
    return to_fast_dtype(real.sub_(median), generated.sub_(median))


def dot_products(a: Tensor, b: Tensor | None = None) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yields (rows, columns, values) for each block of a bᵀ.

    Without b, yields the blocks of a aᵀ that are on or above the diagonal.
    """
    other = a if b is None else b
    multiply = matmul if a.dtype == torch.float32 else torch.nn.functional.linear
    for i in range(0, len(a), BLOCK):
        for j in range(i if b is None else 0, len(other), BLOCK):
            rows, columns = slice(i, i + BLOCK), slice(j, j + BLOCK)
            yield rows, columns, multiply(a[rows], other[columns])


def squared_distances(a: Tensor, b: Tensor | None) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yields the squared distances between points, in the blocks of `dot_products`."""
    a_squares = _squared_norms(a)
    b_squares = a_squares if b is None else _squared_norms(b)
    for rows, columns, dots in dot_products(a, b):
        yield rows, columns, dots.mul_(-2).add_(a_squares[rows, None]).add_(b_squares[columns])


def nearest(points: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each point's squared distance to the nearest of `others`, and that one's index."""
    best = points.new_full((len(points),), math.inf)
    indices = torch.zeros(len(points), dtype=torch.long)
    for rows, columns, distances in squared_distances(points, others):
        smallest, index = distances.min(1)
        indices[rows] = indices[rows].where(best[rows] <= smallest, columns.start + index)
        best[rows] = best[rows].minimum(smallest)
    return best, indices


def squared_radii(
    centres: Tensor, whole_set: Tensor | None, neighbours: int
) -> tuple[Tensor, Tensor]:
    """Returns lower and upper bounds on each centre's squared distance to its k-th neighbour.

    The neighbours come from `whole_set`, which contains the centres, or else from the centres.
    Whatever the rounding, a computed distance below the lower bound is inside the centre's ball,
    and one above the upper bound is outside.
    """
    # One more than k, because the nearest point is the centre itself.
    nearest = centres.new_full((len(centres), neighbours + 1), math.inf)

    def update(rows: slice, distances: Tensor) -> None:
        candidates = torch.cat([nearest[rows], distances], dim=1)
        nearest[rows] = candidates.topk(neighbours + 1, largest=False).values

    for rows, columns, distances in squared_distances(centres, whole_set):
        update(rows, distances)
        if whole_set is None and rows != columns:
            update(columns, distances.T)
    radii, norms = nearest[:, -1].clamp(min=0), torch.linalg.vector_norm(centres, dim=1)
    # In d dimensions, the error of 2 x·y is at most d ε |x| |y|, and that of the other terms a few
    # ε (|x| + |y|)². The radius has the same error. On the ball's surface, |y| ≤ |x| + r.
    limits, farthest = torch.finfo(centres.dtype), norms + radii.sqrt()
    error = centres.shape[1] * norms * farthest + 4 * (norms + farthest).square()
    slack = 2 * limits.eps * error + limits.tiny / limits.eps
    return radii - slack, radii + slack


def _copy(features: FeatureSet) -> Tensor:
    if isinstance(features, Tensor):
        return features.detach().to(torch.float64, memory_format=torch.contiguous_format, copy=True)
    return torch.from_numpy(np.array(features, dtype=np.float64, order="C"))


def _max_abs(features: Tensor) -> Tensor:
    return torch.stack(features.aminmax()).abs().max()


def _squared_norms(points: Tensor) -> Tensor:
    return torch.cat([block.double().square().sum(1) for block in points.split(BLOCK)]).to(points)
