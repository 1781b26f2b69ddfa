"""Density and coverage of generated features."""

import torch
from torch import Tensor

from rsvae.metrics import pairwise
from rsvae.metrics.pairwise import FeatureSet
from rsvae.util.errors import InputError


def density_coverage(
    real: FeatureSet, generated: FeatureSet, *, neighbours: int = 5
) -> tuple[float, float]:
    """Returns the density and the coverage of generated features (Naeem et al., 2020).

    Each real point is the centre of a closed ball that reaches its k-th real neighbour. Density
    is the mean number of balls that contain a generated point, divided by k. It is about 1 for
    two samples of one distribution. Coverage is the share of the balls that contain a generated
    point, so it rises with the number of generated points.

    Args:
        real: Features of real images, a tensor or array of shape (n, d), with n above k.
        generated: Features of generated images, of shape (m, d).
        neighbours: k.

    >>> line = torch.arange(8.0)[:, None]
    >>> density_coverage(line, line[:2] + 0.25, neighbours=1)
    (2.0, 0.375)
    """
    real, generated = pairwise.checked_copies(real, generated, min_points=2)
    if not 0 < neighbours < len(real):
        raise InputError(f"{len(real)} real points cannot each have {neighbours} neighbours")
    fast_real, fast_generated = pairwise.centre(real, generated)
    counts, at_most = _count_inside(fast_real, None, fast_generated, neighbours)
    # Recount in float64 where rounding matters. A point that is still undecided is on the surface.
    undecided = counts != at_most
    _, counts[undecided] = _count_inside(real[undecided], real, generated, neighbours)
    density = int(counts.sum()) / (neighbours * len(generated))
    return density, int(counts.count_nonzero()) / len(real)


def _count_inside(
    centres: Tensor, whole_set: Tensor | None, points: Tensor, neighbours: int
) -> tuple[Tensor, Tensor]:
    """Returns lower and upper bounds on the number of points in each centre's ball."""
    inner, outer = pairwise.squared_radii(centres, whole_set, neighbours)
    at_least, at_most = centres.new_zeros((2, len(centres)), dtype=torch.int64)
    for balls, _, distances in pairwise.squared_distances(centres, points):
        at_least[balls] += (distances <= inner[balls, None]).sum(1)
        at_most[balls] += (distances <= outer[balls, None]).sum(1)
    return at_least, at_most
