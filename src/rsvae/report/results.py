"""The result files as tables, and the statistics that are read from traces."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsvae.config import differences
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import OFFICIAL_INCEPTION, PRIOR, metric_name, of_sampler
from rsvae.config.schema import REAL_IMAGES
from rsvae.report import original
from rsvae.report.intervals import Estimate
from rsvae.util import files

# Fewer points have no second difference, and their correlation is always ±1.
MIN_SETTLED = 3
SCORE_COLUMNS = [
    *("dataset", "model", "seed", "epochs", "samples", "metric", "value"),
    *("feature_weights", "feature_precision", "real_images", "method"),
]


def diverged_epoch(experiment: Experiment, run: Run) -> int | None:
    if run.model == REAL_IMAGES:
        return None
    epoch: int | None = files.read_json(experiment.paths.record(run)).get("diverged_epoch")
    return epoch


def finished(experiment: Experiment, runs: list[Run]) -> list[Run]:
    """Those that did not diverge."""
    return [run for run in runs if not diverged_epoch(experiment, run)]


def trace(experiment: Experiment, run: Run) -> pd.DataFrame:
    return pd.read_csv(experiment.paths.trace(run), index_col="epoch").astype(float)


def study(experiment: Experiment, name: str) -> pd.DataFrame:
    return pd.read_csv(experiment.paths.study(name))


def sheets(experiment: Experiment, run: Run) -> dict[str, NDArray[np.uint8]]:
    """Empty for a diverged run, and for a published one that is not its model's first."""
    if diverged_epoch(experiment, run) or not experiment.has(experiment.paths.sheets(run)):
        return {}
    with np.load(experiment.paths.sheets(run)) as arrays:
        return dict(arrays)


def latents(experiment: Experiment, run: Run) -> dict[str, NDArray[Any]]:
    """Empty for a GAN, a diverged run, a published one, and one that version 0.1 sampled."""
    if diverged_epoch(experiment, run) or not experiment.paths.codes(run).exists():
        return {}
    with np.load(experiment.paths.codes(run)) as arrays:
        return dict(arrays)


def classes(experiment: Experiment, dataset: str) -> list[str]:
    summary = files.read_json(experiment.paths.summary(dataset))
    return list(summary.get("read", {}).get("classes", []))


def claims(experiment: Experiment) -> pd.DataFrame:
    return pd.read_csv(experiment.paths.product("claims.csv"), dtype=str, keep_default_na=False)


def nearest(experiment: Experiment, run: Run, sampler: str = PRIOR) -> dict[str, NDArray[Any]]:
    """Empty for a diverged run, and for one that version 0.1 sampled."""
    if diverged_epoch(experiment, run) or not experiment.paths.nearest(run, sampler).exists():
        return {}
    with np.load(experiment.paths.nearest(run, sampler)) as arrays:
        return dict(arrays)


def score(experiment: Experiment, runs: list[Run], extractor: str, name: str = "fd") -> Estimate:
    """Of the samples from N(0, I)."""
    paths = (experiment.paths.score(extractor, run) for run in finished(experiment, runs))
    return Estimate.of(files.read_json(p)["scores"][metric_name(extractor, name)] for p in paths)


def final(experiment: Experiment, runs: list[Run], column: str) -> Estimate:
    return Estimate.of(
        trace(experiment, run)[column].iloc[-1] for run in finished(experiment, runs)
    )


def scores(experiment: Experiment) -> pd.DataFrame:
    """The rows of scores.csv."""
    rows, described = [], descriptions(experiment)
    for run in experiment.runs() + experiment.floors():
        trained = run.model != REAL_IMAGES
        cell = run._asdict() | {"epochs": experiment.settings(run).epochs if trained else 0}
        cell |= described.get(run, {"method": REAL_IMAGES})
        if epoch := diverged_epoch(experiment, run):
            rows.append(cell | {"samples": 0, "metric": "diverged_epoch", "value": epoch})
            continue
        rows += (cell | measure for measure in _of_samples(experiment, run))
        if trained and not np.isnan(error := final(experiment, [run], "reconstruction").mean):
            tested = files.read_json(experiment.paths.summary(run.dataset))["traced_images"]
            rows.append(cell | {"samples": tested, "metric": "test_error", "value": error})
        if experiment.paths.probe(run).exists() and (
            probe := files.read_json(experiment.paths.probe(run))
        ):
            score = {"metric": "probe_accuracy", "value": probe["accuracy"]}
            rows.append(cell | score | {"samples": probe["test_images"]})
    settings = [key for key in differences.differing(experiment) if key not in SCORE_COLUMNS]
    table = pd.DataFrame(rows, columns=[*SCORE_COLUMNS, *settings])
    # The rows that lack a count or a setting would turn the whole numbers of the others to floats.
    whole = [
        name
        for name in ("real_images", *settings)
        if all(type(row.get(name, 0)) is int for row in rows)
    ]
    return table.astype(dict.fromkeys(whole, "Int64"))


def _of_samples(experiment: Experiment, run: Run) -> Iterator[dict[str, Any]]:
    for scoring in experiment.scorings(run):
        record = files.read_json(experiment.score_file(run, scoring))
        origin = {
            "samples": record["samples"],
            "feature_weights": record["features"]["weights_sha256"],
            "feature_precision": record["features"]["precision"],
            "real_images": record["real_images"],
        }
        for metric, value in record["scores"].items():
            yield origin | {"metric": of_sampler(scoring.sampler, metric), "value": value}
    for sampler in experiment.samplers(run) if run.model != REAL_IMAGES else []:
        if found := nearest(experiment, run, sampler):
            metric, value = of_sampler(sampler, "memorisation"), float(found["memorisation"])
            yield {"samples": int(found["count"]), "metric": metric, "value": value}


def descriptions(experiment: Experiment) -> dict[Run, dict[str, Any]]:
    """Each run's method, and its values of the settings that differ. A list is given as text."""
    keys, described = differences.differing(experiment), {}
    for run in experiment.runs():
        values = differences.values_of(experiment, run, keys)
        values |= {key: str(value) for key, value in values.items() if isinstance(value, list)}
        described[run] = {"method": experiment.config.point(run.model).method} | values
    return described


def estimates(scores: pd.DataFrame, metric: str) -> dict[str, Estimate]:
    """By model, from one dataset's rows of scores.csv."""
    by_model = scores[scores.metric == metric].groupby("model").value
    return {str(model): Estimate.of(values) for model, values in by_model}


def settled(whole: pd.DataFrame) -> pd.DataFrame:
    """A trace from epoch 100 or, in a run shorter than the paper's, after its first fifth."""
    last = max(whole.index, default=0)
    return whole[whole.index >= min(original.SETTLED, last / 5)]


def correlation(whole: pd.DataFrame, first: str, second: str) -> float | None:
    """Pearson's r over the settled epochs."""
    part = settled(whole)
    return float(part[first].corr(part[second])) if len(part) >= MIN_SETTLED else None


def mean_correlation(experiment: Experiment, runs: list[Run], *columns: str) -> Estimate | None:
    """Of each seed's own correlation."""
    each = [correlation(trace(experiment, run), *columns) for run in finished(experiment, runs)]
    known = [r for r in each if r is not None and np.isfinite(r)]
    return Estimate.of(known) if known else None


def oscillation(whole: pd.DataFrame, column: str) -> float | None:
    """The standard deviation of the jitter over the settled epochs, without the descent.

    Second differences remove a smooth curve, and multiply the variance of independent jitter by 6.
    """
    part = settled(whole)[column]
    evenly_spaced = part[part.index % 5 == 0].to_numpy()
    if len(evenly_spaced) < MIN_SETTLED:
        return None
    return float(np.sqrt(np.mean(np.diff(evenly_spaced, 2) ** 2) / 6))


def rule_weight(experiment: Experiment, dataset: str) -> tuple[float, float, float] | None:
    """Section 5.2's rule: the oscillations of the two terms, each trained alone, and λ."""
    spreads = []
    for model, column in zip(original.ABLATIONS, ("reconstruction", "rs_paper"), strict=True):
        runs = finished(experiment, experiment.runs(dataset, model))
        each = [oscillation(trace(experiment, run), column) for run in runs]
        if not each or not all(each):
            return None
        spreads.append(float(np.sqrt(np.mean(np.square(np.array(each, dtype=float))))))
    return spreads[0], spreads[1], spreads[0] / spreads[1]


def weight_hashes(experiment: Experiment, runs: list[Run], extractor: str) -> list[str]:
    """The SHA-256 of each copy of that network that scored one of the runs."""
    scored = experiment.scored_with(extractor, finished(experiment, runs))
    paths = (experiment.paths.score(extractor, run) for run in scored)
    return sorted({files.read_json(path)["features"]["weights_sha256"] for path in paths})


def has_official_weights(experiment: Experiment, runs: list[Run]) -> bool:
    return all(
        h.startswith(OFFICIAL_INCEPTION) for h in weight_hashes(experiment, runs, "inception")
    )


def sample_count(experiment: Experiment, dataset: str) -> int:
    """For the dataset's first feature network."""
    return experiment.config.samples_of(dataset, experiment.extractors(dataset)[0])


def real_count(experiment: Experiment, dataset: str) -> int:
    """The test images that those samples are compared with."""
    tested: int = files.read_json(experiment.paths.summary(dataset))["test_images"]
    return min(sample_count(experiment, dataset), tested)
