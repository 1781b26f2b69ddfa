"""The scores based on nearest neighbours, beside prdc and scikit-learn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from prdc import compute_prdc
from sklearn.neighbors import NearestNeighbors

from benchmarks import in_checkout, peers
from benchmarks.timing import Work, report_ratio, time_in_turns
from rsvae.metrics import density_coverage
from rsvae.metrics.memorisation import memorisation


def on_features(score: Callable[..., Any], count: int, dim: int) -> Work:
    return partial(score, *(features.numpy() for features in in_checkout.feature_sets(count, dim)))


def on_digits(score: Callable[..., Any], count: int) -> Work:
    """Returns work that scores `count` mirrored test images, in place of generated samples."""
    test = peers.mnist("test").numpy()
    return partial(score, test[:count, ..., ::-1].copy(), peers.mnist().numpy(), test)


def nearest_by_scikit_learn(samples: Any, *sets: Any) -> list[Any]:
    points, *others = (x.reshape(len(x), -1).astype(np.float32) for x in (samples, *sets))
    return [NearestNeighbors(n_neighbors=1).fit(other).kneighbors(points) for other in others]


def run() -> None:
    for count, dim, rounds in ((2000, 128, 3), (10_000, 2048, 1)):
        scores = density_coverage, partial(compute_prdc, nearest_k=5)
        set_ups = (partial(on_features, score, count, dim) for score in scores)
        (ours, _), (peer, _) = time_in_turns(*set_ups, rounds=rounds)
        report_ratio(f"Density and coverage, {count:,}×{dim}", ours, "prdc", peer)
    for count in (500, 10_000):
        set_ups = (partial(on_digits, f, count) for f in (memorisation, nearest_by_scikit_learn))
        (ours, _), (peer, _) = time_in_turns(*set_ups, rounds=1)
        report_ratio(f"Memorisation of {count:,} MNIST samples", ours, "scikit-learn", peer)
