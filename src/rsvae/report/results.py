"""The result files as tables, and the statistics that are read from traces."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsvae import files
from rsvae.config import REAL_IMAGES
from rsvae.experiment import Experiment, Run
from rsvae.pretrained import is_official_inception
from rsvae.report import published
from rsvae.report.intervals import Estimate
from rsvae.score_names import metric_name

# Fewer points have no second difference, and their correlation is always ±1.
LEAST_SETTLED = 3


def trace(experiment: Experiment, run: Run) -> pd.DataFrame:
    return pd.read_csv(experiment.run_file(run, "trace.csv"), index_col="epoch")


def study(experiment: Experiment, name: str) -> pd.DataFrame:
    return pd.read_csv(experiment.study_file(name))


def sheets(experiment: Experiment, run: Run) -> dict[str, NDArray[np.uint8]]:
    with np.load(experiment.run_file(run, "sheets.npz")) as arrays:
        return dict(arrays)


def claims(experiment: Experiment) -> pd.DataFrame:
    return pd.read_csv(experiment.root / "tables/claims.csv", dtype=str, keep_default_na=False)


def frechet(experiment: Experiment, runs: list[Run], network: str) -> Estimate:
    records = (files.read_json(experiment.score_file(run, network)) for run in runs)
    return Estimate.of(record["scores"][metric_name(network, "fd")] for record in records)


def final(experiment: Experiment, runs: list[Run], column: str) -> Estimate:
    return Estimate.of(trace(experiment, run)[column].iloc[-1] for run in runs)


def scores(experiment: Experiment) -> pd.DataFrame:
    """The rows of scores.csv."""
    rows = []
    for run in experiment.runs() + experiment.floors():
        trained = run.model != REAL_IMAGES
        cell = run._asdict() | {"epochs": experiment.settings(run).epochs if trained else 0}
        for network in experiment.features(run):
            record = files.read_json(experiment.score_file(run, network))
            origin = {
                "feature_weights": record["features"]["weights_sha256"],
                "feature_precision": record["features"]["precision"],
            }
            for metric, value in record["scores"].items():
                score = {"samples": record["samples"], "metric": metric, "value": value}
                rows.append(cell | score | origin)
        if trained and not np.isnan(error := final(experiment, [run], "reconstruction").mean):
            tested = files.read_json(experiment.summary_file(run.dataset))["traced_images"]
            rows.append(cell | {"samples": tested, "metric": "test_error", "value": error})
    return pd.DataFrame(rows)


def settled(whole: pd.DataFrame) -> pd.DataFrame:
    """A trace from epoch 100 or, in a run shorter than the paper's, after its first fifth."""
    last = whole.index[-1]
    return whole[whole.index >= min(published.SETTLED, last / 5)]


def correlation(whole: pd.DataFrame, first: str, second: str) -> float | None:
    """Pearson's r over the settled epochs."""
    part = settled(whole)
    return float(part[first].corr(part[second])) if len(part) >= LEAST_SETTLED else None


def oscillation(whole: pd.DataFrame, column: str) -> float | None:
    """The standard deviation of the jitter over the settled epochs, without the descent.

    Second differences remove a smooth curve, and multiply the variance of independent jitter by 6.
    """
    part = settled(whole)[column]
    evenly_spaced = part[part.index % 5 == 0].to_numpy()
    if len(evenly_spaced) < LEAST_SETTLED:
        return None
    return float(np.sqrt(np.mean(np.diff(evenly_spaced, 2) ** 2) / 6))


def rule_weight(experiment: Experiment, dataset: str) -> tuple[float, float, float] | None:
    """Section 5.2's rule: the oscillations of the two terms, each trained alone, and λ."""
    spreads = []
    for model, column in zip(published.ABLATIONS, ("reconstruction", "rs_paper"), strict=True):
        each = [oscillation(trace(experiment, r), column) for r in experiment.runs(dataset, model)]
        if not each or not all(each):
            return None
        spreads.append(float(np.sqrt(np.mean(np.square(np.array(each, dtype=float))))))
    return spreads[0], spreads[1], spreads[0] / spreads[1]


def weight_hashes(experiment: Experiment, runs: list[Run], network: str) -> list[str]:
    """The SHA-256 of each copy of that network that scored one of the runs."""
    paths = (experiment.score_file(run, network) for run in experiment.scored_with(network, runs))
    return sorted({files.read_json(path)["features"]["weights_sha256"] for path in paths})


def has_official_weights(experiment: Experiment, runs: list[Run]) -> bool:
    return all(map(is_official_inception, weight_hashes(experiment, runs, "inception")))
