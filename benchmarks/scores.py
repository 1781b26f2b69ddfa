"""All scores of two sets of features, beside another checkout, and FD beside SciPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import in_checkout, peers
from benchmarks.checkouts import checkouts, report_each
from benchmarks.timing import Work, report, report_ratio, time_in_turns
from rsvae.metrics import frechet_distance


def on_normal_features(distance: Callable[[Any, Any], float]) -> Work:
    a, b = np.random.default_rng(0).normal(size=(2, 10_000, 2048))
    return partial(distance, a, b)


def run() -> None:
    for count, dim, rounds in ((2000, 128, 5), (10_000, 2048, 1)):
        set_ups = (partial(in_checkout.all_scores, each, count, dim) for each in checkouts())
        seconds, values = zip(*time_in_turns(*set_ups, rounds=rounds), strict=True)
        report_each(f"FD, KD, precision and recall, {count:,}×{dim}", seconds)
        if len(values) == 2:
            gaps = ", ".join(f"{gap:.0e}" for gap in np.abs(np.divide(*values) - 1))
            report("FD, KD, its error, precision, recall", "", "", "", f"within {gaps}")

    distances = frechet_distance, peers.matrix_root_distance
    (ours, _), (peer, _) = time_in_turns(
        *(partial(on_normal_features, d) for d in distances), rounds=1
    )
    report_ratio("Fréchet distance, 10,000×2048", ours, "`scipy.linalg.sqrtm`", peer)
