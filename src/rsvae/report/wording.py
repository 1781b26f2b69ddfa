"""Phrases that figures, tables and the paper share."""

from collections.abc import Iterable

import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS
from rsvae.report import results


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def length(experiment: Experiment, runs: list[Run]) -> str:
    """As in "100 or 500 epochs"."""
    *shorter, longest = sorted({experiment.settings(run).epochs for run in runs})
    return listed([*shorter, counted(longest, "epoch")], "or")


def seeds(experiment: Experiment, runs: list[Run]) -> str:
    """As in "3", or "3 (1 diverged)"."""
    diverged = len(runs) - len(results.finished(experiment, runs))
    return f"{len(runs)} ({diverged} diverged)" if 0 < diverged < len(runs) else str(len(runs))


def run_label(experiment: Experiment, run: Run) -> str:
    label = experiment.model_label(run.model)
    return f"{label} (diverged)" if results.diverged_epoch(experiment, run) else label


def features(extractor: str, names: str = "FID, KID") -> str:
    """As in "Inception features (FID, KID)"."""
    label = f"{EXTRACTORS[extractor].label} features"
    return f"{label} ({names})" if extractor == "inception" else label


def decimals(scores: pd.DataFrame, metric: str) -> int:
    """For a column that shows these rows of scores.csv."""
    kind = metric.removesuffix("_se").rpartition("_")[2]
    if kind in ("kd", "kid"):
        values = scores[scores.metric == metric.removesuffix("_se")].value
        return kd_decimals(values) + metric.endswith("_se")
    return 1 if kind in ("fd", "fid", "error") else 2


def kd_decimals(values: Iterable[float]) -> int:
    """KID is some hundredths, and the same distance on other features may be hundreds."""
    return 0 if any(value > 10 for value in values) else 3
