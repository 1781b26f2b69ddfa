"""Statistics of the traces late in training: correlations, and the paper's rule for λ."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import results
from rsvae.report.intervals import Estimate
from rsvae.report.reproduction import original

# Fewer points have no second difference, and their correlation is always ±1.
MIN_POINTS = 3


class SuggestedWeight(NamedTuple):
    """The oscillations of the error and of RS, each trained alone, and their ratio λ."""

    error: float
    distance: float
    weight: float


def settled(trace: pd.DataFrame) -> pd.DataFrame:
    """Return a trace from epoch 100 on, or after its first fifth if that comes earlier."""
    last = max(trace.index, default=0)
    return trace[trace.index >= min(original.SETTLED, last / 5)]


def correlation(experiment: Experiment, runs: list[Run], x: str, y: str) -> Estimate | None:
    """Return the mean over the runs of Pearson's r between two columns of the settled trace."""
    parts = (settled(results.trace(experiment, run)) for run in results.finished(experiment, runs))
    each = [part[x].corr(part[y]) for part in parts if len(part) >= MIN_POINTS]
    return Estimate.of(each) if np.isfinite(each).any() else None


def oscillation(trace: pd.DataFrame, column: str) -> float | None:
    """Return the standard deviation of a settled column around its trend.

    Second differences remove a smooth trend, and multiply the variance of independent noise by 6.
    """
    part = settled(trace)[column]
    evenly_spaced = part[part.index % 5 == 0].to_numpy()
    if len(evenly_spaced) < MIN_POINTS:
        return None
    return float(np.sqrt(np.mean(np.diff(evenly_spaced, 2) ** 2) / 6))


def suggested_weight(experiment: Experiment, dataset: str) -> SuggestedWeight | None:
    """Apply the rule of section 5.2 to the two ablations, if the dataset has both."""
    spreads = []
    for model, column in zip(original.ABLATIONS, ("reconstruction", "rs_paper"), strict=True):
        runs = results.finished(experiment, experiment.runs(dataset, model))
        each = [oscillation(results.trace(experiment, run), column) for run in runs]
        if not each or not all(each):
            return None
        spreads.append(float(np.sqrt(np.mean(np.square(np.array(each, dtype=float))))))
    return SuggestedWeight(spreads[0], spreads[1], spreads[0] / spreads[1])
