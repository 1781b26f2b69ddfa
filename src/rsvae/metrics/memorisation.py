"""Whether generated images lie nearer to the training images than to unseen ones."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rsvae.metrics.feature_sets import BLOCK
from rsvae.metrics.neighbours import squared_distances
from rsvae.util.pixels import Pixels

# Larger images are shrunk to this side, which bounds the work.
LONGEST_SIDE = 32
READ_AT_ONCE = 4 * BLOCK


class Nearest(NamedTuple):
    distances: Tensor
    """Squared, from each sample."""
    places: Tensor
    """Of the image that is so near."""


class Memorisation(NamedTuple):
    score: float
    training: Nearest
    test: Nearest


def memorisation(samples: Pixels, training: Pixels, test: Pixels) -> Memorisation:
    """The share of the samples that copy a training image, exactly or not.

    Pool the training and the test images. A sample that owes nothing to any one training image
    has a test image as its nearest with a chance of q, the test images' share of the pool, however
    blurred it is. A copy never has. So if a share p of the samples do, the score is 1 − p / q.
    """
    points = _points(samples)
    seen, unseen = _nearest(points, training), _nearest(points, test)
    nearer_unseen = (unseen.distances < seen.distances).double().mean().item()
    return Memorisation(1 - nearer_unseen * (len(training) + len(test)) / len(test), seen, unseen)


def _nearest(points: Tensor, images: Pixels) -> Nearest:
    least, places = torch.full((len(points),), math.inf), torch.zeros(len(points), dtype=torch.long)
    for start in range(0, len(images), READ_AT_ONCE):
        some = _points(images[start : start + READ_AT_ONCE])
        for rows, columns, distances in squared_distances(points, some):
            smallest, place = distances.min(1)
            places[rows] = places[rows].where(
                least[rows] <= smallest, start + columns.start + place
            )
            least[rows] = least[rows].minimum(smallest)
    # Without the rounding of the products, so that an image in both sets is a tie.
    return Nearest((points - _points(images[places.numpy()])).square_().sum(1), places)


def _points(images: Pixels) -> Tensor:
    shape = [min(side, LONGEST_SIDE) for side in images.shape[2:]]
    starts = range(0, len(images), BLOCK)
    batches = (torch.from_numpy(images[at : at + BLOCK].astype(np.float32)) for at in starts)
    if shape != [*images.shape[2:]]:
        batches = (functional.adaptive_avg_pool2d(batch, (shape[0], shape[1])) for batch in batches)
    return torch.cat([*batches]).flatten(1).div_(255)
