"""Density and coverage of generated features."""

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import FeatureSet, checked
from rsvae.metrics.neighbours import centred, squared_distances, squared_radii
from rsvae.util.errors import InputError


def density_coverage(
    real: FeatureSet, generated: FeatureSet, *, neighbours: int = 5
) -> tuple[float, float]:
    """How densely, and how widely, generated points fill the real ones' balls (Naeem et al., 2020).

    Each real point has the open ball that reaches to its fifth real neighbour. Density is the mean
    number of balls that hold a generated point, over five: 1 for two samples of one law. Coverage
    is the share of balls that hold one, so it rises with the number of generated points. Balls
    that float32's rounding leaves open are counted again in float64.

    >>> line = torch.arange(8.0)[:, None]
    >>> density_coverage(line, line[:2] + 0.25, neighbours=1)
    (2.0, 0.375)
    """
    real, generated = checked(real, generated, least=2)
    if not 0 < neighbours < len(real):
        raise InputError(f"{len(real)} real points cannot each have {neighbours} neighbours")
    rough_real, rough_generated = centred(real, generated)
    held, at_most = _held(rough_real, None, rough_generated, neighbours)
    doubtful = held != at_most
    held[doubtful], _ = _held(real[doubtful], real, generated, neighbours)
    return int(held.sum()) / (neighbours * len(generated)), int(held.count_nonzero()) / len(real)


def _held(
    centres: Tensor, whole_set: Tensor | None, points: Tensor, neighbours: int
) -> tuple[Tensor, Tensor]:
    """How many of the points each ball surely holds, and how many it possibly holds."""
    inner, outer = squared_radii(centres, whole_set, neighbours)
    surely, possibly = centres.new_zeros((2, len(centres)), dtype=torch.int64)
    for balls, _, distances in squared_distances(centres, points):
        distances.clamp_(min=0)
        surely[balls] += (distances < inner[balls, None]).sum(1)
        possibly[balls] += (distances <= outer[balls, None]).sum(1)
    return surely, possibly
