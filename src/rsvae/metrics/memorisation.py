"""Memorisation: whether samples lie nearer to the training images than to unseen images."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rsvae.metrics.pairwise import BLOCK, nearest
from rsvae.util.pixels import Pixels, in_batches, joined

# Larger images are shrunk to this side, which bounds the work.
MAX_SIDE = 32
READ_BATCH = 4 * BLOCK
# How many nearest images are copied from a memory map at once.
GATHERED = 64


class Nearest(NamedTuple):
    """For each sample, the squared distance to the nearest image of a set, and its index."""

    distances: Tensor
    indices: Tensor


class Memorisation(NamedTuple):
    """The score, each sample's nearest training and test image, and the score's 95% interval."""

    score: float
    training: Nearest
    test: Nearest
    low: float
    high: float


def memorisation(
    samples: Pixels, training: Pixels, test: Pixels, *, mirrored: bool = False
) -> Memorisation:
    """Estimates the share of the samples that copy a training image, exactly or approximately.

    Pool the training and test images, of which a share q are test images. The nearest pooled
    image to a sample that is no copy is a test image with probability q, however blurred the
    sample is. For a copy it never is. So if it is a test image for a share p of the samples, the
    score is 1 − p / q. Only `low` > 0 is evidence of copying.

    Args:
        samples: Generated images, uint8 (n, C, H, W).
        training: The images that the model was trained on, of the same type and size.
        test: Other images from the same distribution.
        mirrored: Whether a copy that is mirrored from left to right counts too.
    """
    views = [_points(samples), *([_points(samples[..., ::-1])] if mirrored else [])]
    seen, unseen = _nearest(views, training), _nearest(views, test)
    is_test = unseen.distances < seen.distances
    pooled_indices = torch.where(is_test, len(training) + unseen.indices, seen.indices)
    test_share = len(test) / (len(training) + len(test))
    counts = pooled_indices.unique(return_counts=True)[1].tolist()
    fewest, most = _chance_range(counts, test_share)

    observed, expected = int(is_test.sum()), test_share * len(samples)
    score = 1 - is_test.double().mean().item() * (len(training) + len(test)) / len(test)
    low, high = (fewest - observed) / expected, (most - observed) / expected
    return Memorisation(score, seen, unseen, min(low, score), min(max(high, score), 1.0))


def _chance_range(counts: list[int], test_share: float) -> tuple[int, int]:
    """Returns the 2.5% and 97.5% quantiles of the number of samples nearest to a test image.

    `counts` says how many samples each pooled image is the nearest of. Without copying, each of
    those images is a test image with probability `test_share`. The distribution is computed
    exactly, because it is far from normal when a few images are the nearest of most samples.
    """
    probabilities = np.zeros(sum(counts) + 1)
    probabilities[0] = 1
    for count in counts:
        if_test = np.roll(probabilities, count)
        probabilities = (1 - test_share) * probabilities + test_share * if_test
    fewest, most = np.searchsorted(probabilities.cumsum(), [0.025, 0.975])
    return int(fewest), int(most)


def _nearest(views: list[Tensor], images: Pixels) -> Nearest:
    """Finds the image that is nearest to any view of each sample."""
    count = len(views[0])
    best, indices = torch.full((count,), math.inf), torch.zeros(count, dtype=torch.long)
    for start in range(0, len(images), READ_BATCH):
        batch = _points(images[start : start + READ_BATCH])
        for distances, index in (nearest(points, batch) for points in views):
            indices, best = indices.where(best <= distances, start + index), best.minimum(distances)
    # Recomputed without the matmul's rounding, so that an image in both sets gives an exact tie.
    batches = (_points(images[rows.numpy()]).numpy() for rows in indices.split(GATHERED))
    found = torch.from_numpy(joined(batches, count))
    exact = torch.stack([(points - found).square_().sum(1) for points in views])
    return Nearest(exact.amin(0), indices)


def _points(images: Pixels) -> Tensor:
    """Flattens images to rows of floats in [0, 1], shrinking sides above `MAX_SIDE`."""
    shape = [min(side, MAX_SIDE) for side in images.shape[2:]]
    batches = (torch.from_numpy(batch).float() for batch in in_batches(images, BLOCK))
    if shape != [*images.shape[2:]]:
        batches = (functional.adaptive_avg_pool2d(batch, (shape[0], shape[1])) for batch in batches)
    points = joined((batch.flatten(1).numpy() for batch in batches), len(images))
    return torch.from_numpy(points).div_(255)
