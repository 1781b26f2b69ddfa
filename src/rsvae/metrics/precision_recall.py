"""Precision and recall of generated features."""

import math

import torch
from torch import Tensor

from rsvae.metrics import pairwise
from rsvae.metrics.pairwise import FeatureSet, squared_distances, squared_radii


def precision_recall(
    real: FeatureSet, generated: FeatureSet, *, neighbours: int = 3
) -> tuple[float, float]:
    """Returns the precision and the recall of generated features (Kynkäänniemi et al., 2019).

    A set's manifold is the union of the closed balls that reach from each of its points to that
    point's k-th neighbour. Precision is the share of the generated points on the real manifold,
    and recall is the share of the real points on the generated manifold.

    Args:
        real: Features of real images, a tensor or array of shape (n, d), with n above k.
        generated: Features of generated images, of shape (m, d), with m above k.
        neighbours: k.

    >>> line = torch.arange(8.0)[:, None]
    >>> precision_recall(line, line[:4] / 4)
    (1.0, 0.25)
    """
    real, generated = pairwise.checked_copies(real, generated, min_points=neighbours + 1)
    fast_real, fast_generated = pairwise.centre(real, generated)
    on_real = _Manifold(real, fast_real, neighbours, len(generated))
    on_generated = _Manifold(generated, fast_generated, neighbours, len(real))
    for rows, columns, distances in squared_distances(fast_real, fast_generated):
        on_real.update(rows, columns, distances)
        on_generated.update(columns, rows, distances.T)
    return on_real.share(generated, fast_generated), on_generated.share(real, fast_real)


class _Manifold:
    """Tracks which points of the other set lie in one set's balls, from float32 distances."""

    def __init__(self, centres: Tensor, fast_centres: Tensor, neighbours: int, others: int) -> None:
        self.centres, self.fast_centres, self.neighbours = centres, fast_centres, neighbours
        self.inner, self.outer = squared_radii(fast_centres, None, neighbours)
        # For each other point, the minimum over the balls of (distance − bound on the radius).
        self.past_inner, self.past_outer = fast_centres.new_full((2, others), math.inf)

    def update(self, balls: slice, points: slice, distances: Tensor) -> None:
        for gaps, radii in ((self.past_inner, self.inner), (self.past_outer, self.outer)):
            gaps[points] = gaps[points].minimum((distances - radii[balls, None]).amin(0))

    def share(self, points: Tensor, fast_points: Tensor) -> float:
        """Returns the share of the points in a ball, using float64 where rounding matters."""
        inside = self.past_inner <= 0
        undecided = ~inside & (self.past_outer <= 0)
        near = torch.zeros_like(self.outer, dtype=torch.bool)
        for balls, _, distances in squared_distances(self.fast_centres, fast_points[undecided]):
            near[balls] |= (distances <= self.outer[balls, None]).any(1)
        centres, points = self.centres[near], points[undecided]
        # A point that is undecided even in float64 is on the surface, as a duplicate is.
        _, radii = squared_radii(centres, self.centres, self.neighbours)
        also_inside = points.new_zeros(len(points), dtype=torch.bool)
        for balls, columns, distances in squared_distances(centres, points):
            also_inside[columns] |= (distances <= radii[balls, None]).any(0)
        return int(inside.sum() + also_inside.sum()) / len(inside)
