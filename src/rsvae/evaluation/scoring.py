"""Every score of two sets of features, named after the network that made them."""

from pathlib import Path

from rsvae.config.registry import SCORES, metric_name
from rsvae.evaluation.sets import Features
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.loading import load


def write_scores(*, real: Path, generated: Path, score: Path) -> None:
    a, b = Features.load(real), Features.load(generated)
    counts = {"real_images": len(a.values), "samples": len(b.values)}
    files.write_json(score, {"scores": scores(a, b), **counts, "features": a.origin})


def scores(real: Features, generated: Features) -> dict[str, float]:
    if real.origin != generated.origin:
        raise InputError(f"features from {real.origin} and {generated.origin} cannot be compared")
    values = {}
    for code, columns, least_real in SCORES:
        if len(real.values) < least_real:
            continue
        returned = load(code)(real.values, generated.values)
        for column, value in zip(columns, returned if columns[1:] else [returned], strict=True):
            values[metric_name(real.origin["network"], column.name)] = value
    return values
