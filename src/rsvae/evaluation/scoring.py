"""Computes every score of the registry on real and generated features."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsvae.config.registry import SCORES, metric_name
from rsvae.evaluation.extraction import Features
from rsvae.evaluation.weights import joint_origin, same_origin
from rsvae.metrics.pairwise import nearest
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.loading import load


def write_scores(*, real: Path, generated: Path, test_labels: Path, score: Path) -> None:
    """Writes the scores of two feature files to `score`, with their sizes and their origin."""
    a, b = Features.load(real), Features.load(generated)
    counts = {"real_images": len(a.values), "samples": len(b.values)}
    origin = joint_origin(a.origin, b.origin)
    record = {"scores": scores(a, b), **counts, "features": origin}
    files.write_json(score, record | {"class_shares": class_shares(a, b, np.load(test_labels))})


def class_shares(real: Features, generated: Features, labels: NDArray[np.int64]) -> list[float]:
    """Returns each class's share of the samples, by the label of their nearest real image."""
    found = labels[nearest(generated.values, real.values)[1].numpy()]
    counts = np.bincount(found[found >= 0], minlength=labels.max() + 1)
    return [*map(float, counts / max(1, counts.sum()))]


def scores(real: Features, generated: Features) -> dict[str, float]:
    """Returns the scores by their names in scores.csv, leaving out any that needs more images."""
    if not same_origin(real.origin, generated.origin):
        raise InputError(f"features from {real.origin} and {generated.origin} cannot be compared")
    values = {}
    for function, columns, min_real_images in SCORES:
        if len(real.values) < min_real_images:
            continue
        result = load(function)(real.values, generated.values)
        for column, value in zip(columns, result if len(columns) > 1 else [result], strict=True):
            values[metric_name(real.origin["network"], column.name)] = value
    return values
