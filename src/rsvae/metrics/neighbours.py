"""Distances between points, and the balls that reach from each to its nearest neighbours."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import BLOCK, dot_products, for_products


def centred(real: Tensor, generated: Tensor) -> tuple[Tensor, Tensor]:
    """Moves both sets near the origin, where rounding is least. Returns them for `dot_products`."""
    # An outlier would drag a mean away.
    centre = real[:: 1 + len(real) // BLOCK].median(0).values
    return for_products(real.sub_(centre), generated.sub_(centre))


def squared_radii(
    centres: Tensor, whole_set: Tensor | None, neighbours: int
) -> tuple[Tensor, Tensor]:
    """Squared radii below which a rounded distance is surely inside, and above which outside."""
    # The nearest point is the centre itself.
    nearest = centres.new_full((len(centres), neighbours + 1), math.inf)

    def keep_nearest(rows: slice, distances: Tensor) -> None:
        candidates = torch.cat([nearest[rows], distances], dim=1)
        nearest[rows] = candidates.topk(neighbours + 1, largest=False).values

    for rows, columns, distances in squared_distances(centres, whole_set):
        keep_nearest(rows, distances)
        if whole_set is None and rows != columns:
            keep_nearest(columns, distances.T)
    radii, norms = nearest[:, -1].clamp(min=0), torch.linalg.vector_norm(centres, dim=1)
    # In d dimensions, 2 x·y errs by at most d ε |x| |y|, and the rest of a squared distance by a
    # few ε (|x| + |y|)². So does the radius. On the ball's surface, |y| is at most |x| + r.
    limits, farthest = torch.finfo(centres.dtype), norms + radii.sqrt()
    error = centres.shape[1] * norms * farthest + 4 * (norms + farthest).square()
    slack = 2 * limits.eps * error + limits.tiny / limits.eps
    return radii - slack, radii + slack


def squared_distances(a: Tensor, b: Tensor | None) -> Iterator[tuple[slice, slice, Tensor]]:
    """The squared distances, in the blocks of `dot_products`."""
    a_squares = _squares(a)
    b_squares = a_squares if b is None else _squares(b)
    for rows, columns, dots in dot_products(a, b):
        yield rows, columns, dots.mul_(-2).add_(a_squares[rows, None]).add_(b_squares[columns])


def _squares(points: Tensor) -> Tensor:
    return torch.cat([some.double().square().sum(1) for some in points.split(BLOCK)]).to(points)
