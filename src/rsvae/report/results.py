"""Read an experiment's result files into arrays, tables and means over seeds."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsvae.config.experiment import Experiment
from rsvae.config.grids import without_folders
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS, PRIOR, Scoring, metric_name, with_sampler_prefix
from rsvae.config.schema import REAL_IMAGES
from rsvae.report.intervals import Estimate
from rsvae.util import files

SCORE_COLUMNS = [
    *("dataset", "model", "seed", "epochs", "samples", "metric", "value"),
    *("feature_weights", "feature_precision", "real_images", "method"),
]
MEMORISATION = ("memorisation", "memorisation_low", "memorisation_high")
# The SHA-256 of model.safetensors in facebook/dinov2-small, the default of the key `dinov2`.
DINOV2_SMALL = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

Key = TypeVar("Key")
Arrays = Mapping[str, NDArray[Any]]
Rows = Iterator[dict[str, Any]]


def grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    """Return the runs by `key`, in their own order."""
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def by_dataset(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return grouped(runs, lambda run: run.dataset)


def by_model(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return grouped(runs, lambda run: run.model)


def diverged_epoch(experiment: Experiment, run: Run) -> int | None:
    """Return the epoch in which the run's loss became NaN or infinite, if it did."""
    if run.model == REAL_IMAGES:
        return None
    epoch: int | None = files.read_json(experiment.paths.record(run)).get("diverged_epoch")
    return epoch


def finished(experiment: Experiment, runs: list[Run]) -> list[Run]:
    """Return the runs that did not diverge."""
    return [run for run in runs if not diverged_epoch(experiment, run)]


def trace(experiment: Experiment, run: Run) -> pd.DataFrame:
    # pandas 2 would change the last digit of some floats, if it parsed them itself.
    values = pd.read_csv(experiment.paths.trace(run), dtype=str).astype(float)
    return values.astype({"epoch": int}).set_index("epoch")


def study(experiment: Experiment, name: str) -> pd.DataFrame:
    return pd.read_csv(experiment.paths.study(name))


def claims(experiment: Experiment) -> pd.DataFrame:
    return pd.read_csv(experiment.paths.product("claims.csv"), dtype=str, keep_default_na=False)


def sheets(experiment: Experiment, run: Run) -> Arrays:
    return _arrays(experiment, run, experiment.paths.sheets(run))


def latents(experiment: Experiment, run: Run) -> Arrays:
    return _arrays(experiment, run, experiment.paths.codes(run))


def nearest(experiment: Experiment, run: Run, sampler: str = PRIOR) -> Arrays:
    return _arrays(experiment, run, experiment.paths.nearest(run, sampler))


def _arrays(experiment: Experiment, run: Run, path: Path) -> Arrays:
    """Open a run's .npz. Return no arrays if it diverged, or was published without that file."""
    return {} if diverged_epoch(experiment, run) or not path.exists() else np.load(path)


def classes(experiment: Experiment, dataset: str) -> list[str]:
    summary = files.read_json(experiment.paths.summary(dataset))
    return list(summary.get("read", {}).get("classes", []))


def score(experiment: Experiment, runs: list[Run], extractor: str, name: str = "fd") -> Estimate:
    """Return the mean over the runs of one score of the samples from N(0, I)."""
    paths = (experiment.paths.score(extractor, run) for run in finished(experiment, runs))
    return Estimate.of(files.read_json(p)["scores"][metric_name(extractor, name)] for p in paths)


def class_shares(experiment: Experiment, runs: list[Run], extractor: str) -> list[float]:
    """Return each class's mean share of the runs' samples. Older scores have no shares."""
    paths = (experiment.paths.score(extractor, run) for run in finished(experiment, runs))
    each = [shares for path in paths if (shares := files.read_json(path).get("class_shares"))]
    return [*np.mean(each, axis=0)] if each else []


def selected_epoch(experiment: Experiment, run: Run) -> int | None:
    """Return the epoch whose weights a run with `select` kept."""
    epoch: int | None = files.read_json(experiment.paths.record(run)).get("selected_epoch")
    return epoch


def final(experiment: Experiment, runs: list[Run], column: str) -> Estimate:
    """Return the mean over the runs of a trace's column, at the epoch whose weights were saved."""
    return Estimate.of(
        trace(experiment, run)[column].loc[: selected_epoch(experiment, run)].iloc[-1]
        for run in finished(experiment, runs)
    )


def seconds(experiment: Experiment, runs: list[Run]) -> float:
    """Return the total training time of the runs."""
    return float(sum(max(trace(experiment, run).seconds, default=0) for run in runs))


def scores(experiment: Experiment) -> pd.DataFrame:
    """Return the rows of scores.csv."""
    return _table(experiment, experiment.runs() + experiment.real_baselines(), _measurements)


def scores_by_epoch(experiment: Experiment, runs: list[Run]) -> pd.DataFrame:
    """Return the runs' rows of scores_by_epoch.csv, whose columns are those of scores.csv."""
    return _table(experiment, finished(experiment, runs), _measurements_by_epoch)


def _table(
    experiment: Experiment, runs: list[Run], measure: Callable[[Experiment, Run], Rows]
) -> pd.DataFrame:
    """Return the rows that `measure` yields for each run, with the run's name and settings."""
    rows: list[dict[str, Any]] = []
    described = descriptions(experiment)
    for run in runs:
        epochs = 0 if run.model == REAL_IMAGES else experiment.settings(run).epochs
        shared = run._asdict() | {"epochs": epochs} | described.get(run, {"method": REAL_IMAGES})
        rows += (shared | measured for measured in measure(experiment, run))
    settings = [key for key in experiment.differing_keys() if key not in SCORE_COLUMNS]
    table = pd.DataFrame(rows, columns=[*SCORE_COLUMNS, *settings, "feature_network"])
    # Without Int64, one empty cell would turn a column of integers into floats.
    integers = [
        name
        for name in ("real_images", *settings)
        if all(type(row.get(name, 0)) is int for row in rows)
    ]
    return table.astype(dict.fromkeys(integers, "Int64"))


def _measurements(experiment: Experiment, run: Run) -> Rows:
    """Yield the metric, value and origin of each of the run's rows in scores.csv."""
    if epoch := diverged_epoch(experiment, run):
        yield {"samples": 0, "metric": "diverged_epoch", "value": epoch}
        return
    for scoring in experiment.scorings(run):
        yield from _read_scores(experiment, experiment.score_file(run, scoring), scoring)
    if run.model == REAL_IMAGES:
        return
    for sampler in experiment.samplers(run):
        arrays = nearest(experiment, run, sampler)
        # Some published runs have no interval, without which the score cannot be read.
        for name in MEMORISATION if "memorisation_low" in arrays else ():
            metric, value = with_sampler_prefix(sampler, name), float(arrays[name])
            yield {"samples": int(arrays["count"]), "metric": metric, "value": value}
    if not np.isnan(error := final(experiment, [run], "reconstruction").mean):
        tested = files.read_json(experiment.paths.summary(run.dataset))["traced_images"]
        yield {"samples": tested, "metric": "test_error", "value": error}
    probe_file = experiment.paths.probe(run)
    if probe_file.exists() and (probe := files.read_json(probe_file)):
        tested, accuracy = probe["test_images"], probe["accuracy"]
        yield {"samples": tested, "metric": "probe_accuracy", "value": accuracy}
    if epoch := selected_epoch(experiment, run):
        yield {"samples": 0, "metric": "selected_epoch", "value": epoch}


def _measurements_by_epoch(experiment: Experiment, run: Run) -> Rows:
    """Yield the scores of the prior's samples at each of `score_epochs`, and then at the end."""
    for epoch in (*experiment.score_epochs(run), None):
        for extractor in experiment.features(run):
            path = experiment.paths.score(extractor, experiment.paths.at_epoch(run, epoch))
            for row in _read_scores(experiment, path, Scoring(extractor)):
                yield row | {"epochs": epoch or experiment.settings(run).epochs}


def _read_scores(experiment: Experiment, path: Path, scoring: Scoring) -> Rows:
    record = files.read_json(path)
    weights = record["features"]["weights_sha256"]
    origin = {
        "samples": record["samples"],
        "feature_weights": weights,
        "feature_precision": record["features"]["precision"],
        "real_images": record["real_images"],
        "feature_network": network_name(experiment, scoring.extractor, weights),
    }
    for metric, value in record["scores"].items():
        yield origin | {"metric": with_sampler_prefix(scoring.sampler, metric), "value": value}


def descriptions(experiment: Experiment) -> dict[Run, dict[str, Any]]:
    """Return each run's method, and its values of the settings that differ between runs."""
    keys, described = experiment.differing_keys(), {}
    for run in experiment.runs():
        values = without_folders(experiment.setting_values(run, keys))
        lists = (key for key, value in values.items() if isinstance(value, list))
        values |= {key: json.dumps(values[key], ensure_ascii=False) for key in lists}
        described[run] = {"method": experiment.config.point(run.model).method} | values
    return described


def estimate(scores: pd.DataFrame, metric: str) -> Estimate:
    """Return the mean of a metric, from the rows of scores.csv of one model on one dataset."""
    mean = Estimate.of(scores[scores.metric == metric].value)
    if not metric.endswith("memorisation") or not mean.count:
        return mean
    # All seeds are scored on the same images, so Student's interval misses their common error.
    # Take the mean of the runs' own intervals, or Student's where that is wider.
    low, high = (estimate(scores, f"{metric}_{end}").mean for end in ("low", "high"))
    if mean.count > 1:
        low, high = min(low, mean.interval[0]), max(high, mean.interval[1])
    return replace(mean, bounds=(low, min(high, 1)))


def estimates(scores: pd.DataFrame, metric: str) -> dict[str, Estimate]:
    """Return each model's mean of a metric, from one dataset's rows of scores.csv."""
    models = scores[scores.metric == metric].model.unique()
    return {model: estimate(scores[scores.model == model], metric) for model in models}


def recorded(experiment: Experiment, runs: list[Run], extractor: str, key: str) -> list[str]:
    """Return the values of `weights_sha256` or `precision` with which a network scored the runs."""
    scored = experiment.scored_with(extractor, finished(experiment, runs))
    paths = (experiment.paths.score(extractor, run) for run in scored)
    return sorted({files.read_json(path)["features"][key] for path in paths})


def network_name(experiment: Experiment, extractor: str, weights_sha256: str) -> str:
    """Name a feature network. DINOv2 has several sizes, whose scores cannot be compared."""
    if extractor != "dinov2":
        return EXTRACTORS[extractor].label
    if weights_sha256 == DINOV2_SMALL:
        return "DINOv2 ViT-S/14"
    if "dinov2-small" in (name := PurePath(experiment.config.dinov2).name):
        name = "weights"  # The default, which a published experiment.json gives for any network.
    return f"DINOv2 {name} {weights_sha256[:8]}"


def sample_count(experiment: Experiment, dataset: str) -> int:
    """Return the number of samples that the dataset's first feature network scores."""
    return experiment.config.samples_of(dataset, experiment.extractors(dataset)[0])


def real_count(experiment: Experiment, dataset: str) -> int:
    """Return the number of test images that those samples are compared with."""
    tested: int = files.read_json(experiment.paths.summary(dataset))["test_images"]
    return min(sample_count(experiment, dataset), tested)
