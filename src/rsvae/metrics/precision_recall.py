"""Precision and recall of generated features."""

import math

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import FeatureSet, checked
from rsvae.metrics.neighbours import centred, squared_distances, squared_radii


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
    rough_real, rough_generated = centred(real, generated)
    on_real = _Manifold(real, rough_real, neighbours, len(generated))
    on_generated = _Manifold(generated, rough_generated, neighbours, len(real))
    for rows, columns, distances in squared_distances(rough_real, rough_generated):
        on_real.compare(rows, columns, distances)
        on_generated.compare(columns, rows, distances.T)
    return on_real.share(generated, rough_generated), on_generated.share(real, rough_real)


class _Manifold:
    """A set's balls, and which points of the other set they surely or possibly hold."""

    def __init__(self, centres: Tensor, rough: Tensor, neighbours: int, others: int) -> None:
        self.centres, self.rough, self.neighbours = centres, rough, neighbours
        self.inner, self.outer = squared_radii(rough, None, neighbours)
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
        for balls, _, distances in squared_distances(self.rough, rough_points[doubtful]):
            near[balls] |= (distances <= self.outer[balls, None]).any(1)
        centres, points = self.centres[near], points[doubtful]
        # A point that even float64 cannot tell from a ball's surface is on it, as a repeat is.
        _, radii = squared_radii(centres, self.centres, self.neighbours)
        settled = points.new_zeros(len(points), dtype=torch.bool)
        for balls, some, distances in squared_distances(centres, points):
            settled[some] |= (distances <= radii[balls, None]).any(0)
        return int(inside.sum() + settled.sum()) / len(inside)
