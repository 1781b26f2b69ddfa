"""Precision and recall of generated features."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import BLOCK, FeatureSet, checked, dot_products, for_products


def precision_recall(
    real: FeatureSet, generated: FeatureSet, *, neighbours: int = 3
) -> tuple[float, float]:
    """The share of each set that lies on the other's manifold (Kynkäänniemi et al., 2019).

    A set's manifold is the union of the closed balls that reach from each of its points to that
    point's third neighbour. Precision is the share of generated points, and recall that of real
    ones. Most points are decided in float32, and those that its rounding leaves open in float64.

    >>> line = torch.arange(8.0)[:, None]
    >>> precision_recall(line, line[:4] / 4)
    (1.0, 0.25)
    """
    real, generated = checked(real, generated, least=neighbours + 1)
    # Rounding grows with the distance from the origin. An outlier would drag a mean away.
    centre = real[:: 1 + len(real) // BLOCK].median(0).values
    rough_real, rough_generated = for_products(real.sub_(centre), generated.sub_(centre))
    on_real = _Manifold(real, rough_real, neighbours, len(generated))
    on_generated = _Manifold(generated, rough_generated, neighbours, len(real))
    for rows, columns, distances in _distances(rough_real, rough_generated):
        on_real.compare(rows, columns, distances)
        on_generated.compare(columns, rows, distances.T)
    return on_real.share(generated, rough_generated), on_generated.share(real, rough_real)


class _Manifold:
    """A set's balls, and which points of the other set they surely or possibly hold."""

    def __init__(self, centres: Tensor, rough: Tensor, neighbours: int, others: int) -> None:
        self.centres, self.rough, self.neighbours = centres, rough, neighbours
        self.inner, self.outer = _radii(rough, None, neighbours)
        # The least excess of each point's distances over the inner radii, and over the outer.
        self.past_inner, self.past_outer = rough.new_full((2, others), math.inf)

    def compare(self, balls: slice, points: slice, distances: Tensor) -> None:
        for least, radii in ((self.past_inner, self.inner), (self.past_outer, self.outer)):
            least[points] = least[points].minimum((distances - radii[balls, None]).amin(0))

    def share(self, points: Tensor, rough_points: Tensor) -> float:
        """Of the points that were compared, the share that lies in a ball."""
        inside = self.past_inner <= 0
        doubtful = ~inside & (self.past_outer <= 0)
        near = torch.zeros_like(self.outer, dtype=torch.bool)
        for balls, _, distances in _distances(self.rough, rough_points[doubtful]):
            near[balls] |= (distances <= self.outer[balls, None]).any(1)
        centres, points = self.centres[near], points[doubtful]
        # A point that even float64 cannot tell from a ball's surface is on it, as a repeat is.
        _, radii = _radii(centres, self.centres, self.neighbours)
        settled = points.new_zeros(len(points), dtype=torch.bool)
        for balls, some, distances in _distances(centres, points):
            settled[some] |= (distances <= radii[balls, None]).any(0)
        return int(inside.sum() + settled.sum()) / len(inside)


def _radii(centres: Tensor, whole_set: Tensor | None, neighbours: int) -> tuple[Tensor, Tensor]:
    """Squared radii below which a rounded distance is surely inside, and above which outside."""
    # The nearest point is the centre itself.
    nearest = centres.new_full((len(centres), neighbours + 1), math.inf)

    def keep_nearest(rows: slice, distances: Tensor) -> None:
        candidates = torch.cat([nearest[rows], distances], dim=1)
        nearest[rows] = candidates.topk(neighbours + 1, largest=False).values

    for rows, columns, distances in _distances(centres, whole_set):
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


def _distances(a: Tensor, b: Tensor | None) -> Iterator[tuple[slice, slice, Tensor]]:
    """The squared distances, in the blocks of `dot_products`."""
    a_squares = _squares(a)
    b_squares = a_squares if b is None else _squares(b)
    for rows, columns, dots in dot_products(a, b):
        yield rows, columns, dots.mul_(-2).add_(a_squares[rows, None]).add_(b_squares[columns])


def _squares(points: Tensor) -> Tensor:
    return torch.cat([some.double().square().sum(1) for some in points.split(BLOCK)]).to(points)
