"""Precision and recall of generated features."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import BLOCK, FeatureSet, checked


def precision_recall(
    real: FeatureSet, generated: FeatureSet, *, neighbours: int = 3
) -> tuple[float, float]:
    """The share of each set that lies on the other's manifold (Kynkäänniemi et al., 2019).

    A set's manifold is the union of the balls that reach from each of its points to that point's
    third neighbour. Precision is the share of generated points, and recall that of real ones.

    >>> line = torch.arange(8.0)[:, None]
    >>> precision_recall(line, line[:4] / 4)
    (1.0, 0.25)
    """
    real, generated = checked(real, generated, least=neighbours + 1)
    real_radii, generated_radii = (_radii(points, neighbours) for points in (real, generated))
    precise = torch.zeros_like(generated_radii, dtype=torch.bool)
    recalled = 0
    for distances, radii in zip(_distances(real, generated), real_radii.split(BLOCK), strict=True):
        precise |= (distances <= radii[:, None]).any(0)
        recalled += int((distances <= generated_radii).any(1).sum())
    return int(precise.sum()) / len(generated), recalled / len(real)


def _radii(points: Tensor, neighbours: int) -> Tensor:
    # The nearest point is the point itself.
    nearest = (rows.topk(neighbours + 1, largest=False) for rows in _distances(points, points))
    return torch.cat([some.values[:, -1] for some in nearest])


def _distances(a: Tensor, b: Tensor) -> Iterator[Tensor]:
    """The squared distances, some rows at a time."""
    norms = torch.einsum("ij,ij->i", b, b)
    for rows in a.split(BLOCK):
        yield torch.addmm(norms, rows, b.T, alpha=-2).add_(rows.square().sum(1, keepdim=True))
