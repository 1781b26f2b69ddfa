"""The tables of every model's scores."""

from collections import defaultdict

import pandas as pd

from rsvae.config import differences, grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import (
    COLUMNS,
    METRICS,
    PRIOR,
    SAMPLERS,
    Scoring,
    metric_name,
    of_sampler,
    score_label,
)
from rsvae.config.schema import REAL_IMAGES
from rsvae.report import latex, results, wording
from rsvae.report.intervals import Estimate, winner
from rsvae.report.latex import escape

HEADINGS = {name: column.label for name, column in COLUMNS.items()} | {
    "memorisation": "Memor.",
    "test_error": "Error",
    "probe_accuracy": "Probe",
    "seeds": "Seeds",
    "minutes": "Min.",
}
# With an interval in every column, the table of all scores would not fit a page's width.
MEANS_ALONE = ("density", "coverage", "memorisation", "probe_accuracy")
Cells = dict[str, dict[str, str]]  # LaTeX, by model and then by column.


def models_table(experiment: Experiment) -> str:
    """Every score of every model."""
    others = ["memorisation", "test_error", "probe_accuracy", "minutes"]
    return _table(experiment, ["seeds", *COLUMNS, *others])


def summary_table(experiment: Experiment) -> str:
    """Narrow enough for one column of a two-column paper."""
    return _table(experiment, ["fd", "test_error"])


def rivals_table(experiment: Experiment, runs: list[Run]) -> str:
    """A row for each model. It sets the first score beside those that could belie it."""
    first, scores = experiment.config.features[0], results.scores(experiment)
    scorings = dict.fromkeys(one for run in runs for one in experiment.scorings(run))
    headings = {"seeds": "Seeds", "epochs": "Epochs"}
    headings |= {metric_name(first, name): score_label(first, name) for name in ("fd", "kd")}
    for extractor, sampler in scorings:
        if sampler == PRIOR:
            headings[metric_name(extractor, "fd")] = score_label(extractor)
        elif extractor == first:  # Unlike FD, KD can be compared between counts of samples.
            headings[metric_name(first, "kd", sampler)] = f"{score_label(first, 'kd')}, {sampler}"
    headings |= {metric_name(first, name): HEADINGS[name] for name in ("precision", "recall")}
    headings |= {name: HEADINGS[name] for name in ("memorisation", "test_error")}
    blocks = {}
    for dataset in dict.fromkeys(run.dataset for run in runs):
        models = [*dict.fromkeys(run.model for run in runs if run.dataset == dataset)]
        metrics = {name: name for name in headings if name in METRICS}
        blocks[experiment.dataset_label(dataset)] = _cells(
            experiment, dataset, models, metrics, scores
        )
    columns = _filled([*headings], [*blocks.values()])
    rows = []
    for title, cells in blocks.items():
        rows.append(latex.heading(title, 1 + len(columns)))
        for model, row in cells.items():
            texts = (row.get(name, "") for name in columns)
            rows.append(latex.row(escape(experiment.model_label(model)), *texts))
    header = ["Model", *(escape(headings[name]) for name in columns)]
    return latex.table("l" + "r" * len(columns), header, rows)


def _table(experiment: Experiment, columns: list[str]) -> str:
    """In blocks of one dataset, scoring and length, with a column for each grid's key."""
    scores, blocks = results.scores(experiment), []
    for dataset in experiment.reported.datasets:
        for (scoring, _), block in _by_scoring_and_length(experiment, dataset).items():
            title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, block)}, "
            title += wording.features(scoring.extractor, "FID, KID" if "kd" in columns else "FID")
            if scoring.sampler != PRIOR:
                title += f", {SAMPLERS[scoring.sampler].label}"
            count = experiment.config.samples_of(dataset, *scoring)
            if count != results.sample_count(experiment, dataset):
                title += f", {count:,} samples"
            models, metrics = [run.model for run in block], _metrics(scoring)
            blocks.append((title, dataset, _cells(experiment, dataset, models, metrics, scores)))
    columns = _filled(columns, [cells for *_, cells in blocks])
    keys = differences.grid_keys(experiment, experiment.reported.first_runs())
    header = ["Model", *map(grids.setting_label, keys), *(HEADINGS[name] for name in columns)]
    rows = []
    for title, dataset, cells in blocks:
        rows.append(latex.heading(title, len(header)))
        for model, row in cells.items():
            texts = (row.get(name, "") for name in columns)
            rows.append(latex.row(*_names(experiment, dataset, model, keys), *texts))
    return latex.table("l" + "r" * (len(header) - 1), [*map(escape, header)], rows)


def _by_scoring_and_length(
    experiment: Experiment, dataset: str
) -> dict[tuple[Scoring, int], list[Run]]:
    blocks, order = defaultdict(list), experiment.extractors(dataset)
    for run in experiment.first_runs(dataset):
        scorings = experiment.scorings(run)
        # Few published runs have a second score, and `rivals_table` shows those.
        for scoring in scorings if experiment.only is None else scorings[:1]:
            blocks[scoring, experiment.settings(run).epochs].append(run)
    keys = sorted(blocks, key=lambda key: (key[0].sampler != PRIOR, order.index(key[0].extractor)))
    return {key: blocks[key] for key in keys}


def _metrics(scoring: Scoring) -> dict[str, str]:
    """The metric that each column shows."""
    extractor, sampler = scoring
    metrics = {name: metric_name(extractor, name, sampler) for name in COLUMNS}
    metrics["memorisation"] = of_sampler(sampler, "memorisation")
    return metrics | {name: name for name in ("test_error", "probe_accuracy")}


def _filled(columns: list[str], blocks: list[Cells]) -> list[str]:
    filled = {name for cells in blocks for row in cells.values() for name in row}
    return [name for name in columns if name in filled]


def _names(experiment: Experiment, dataset: str, model: str, keys: list[str]) -> list[str]:
    """The cells that say which model a row is."""
    if model == REAL_IMAGES:
        return [experiment.model_label(model), *[""] * len(keys)]
    values = differences.values_of(experiment, experiment.runs(dataset, model)[0], keys)
    settings = (grids.spelt(values.get(key, "")) for key in keys)
    return [*map(escape, (experiment.label_beside_settings(model), *settings))]


def _cells(
    experiment: Experiment,
    dataset: str,
    models: list[str],
    metrics: dict[str, str],
    scores: pd.DataFrame,
) -> Cells:
    """`metrics` are by column. The training images come last."""
    rows: Cells = {}
    for model in models:
        runs = experiment.runs(dataset, model)
        row = rows[model] = {"seeds": wording.seeds(experiment, runs)}
        row["epochs"] = str(experiment.settings(runs[0]).epochs)
        if not results.finished(experiment, runs):
            row[next(iter(metrics))] = "diverged"
        elif experiment.is_trained(runs[0]):
            row["minutes"] = f"{results.final(experiment, runs, 'seconds').mean / 60:.1f}"
    scores = scores[(scores.dataset == dataset) & scores.model.isin([*models, REAL_IMAGES])]
    for name, metric in metrics.items():
        for model, text in _column(scores, metric, name in MEANS_ALONE).items():
            rows.setdefault(model, {})[name] = text
    return rows


def _column(scores: pd.DataFrame, metric: str, means_alone: bool) -> dict[str, str]:
    """Its cells by model."""
    estimates, better = results.estimates(scores, metric), METRICS[metric].better
    decimals = wording.decimals(scores, metric)
    if metric.endswith("_se"):
        return {model: f"({one.mean:.{decimals}f})" for model, one in estimates.items()}
    rivals = {model: one for model, one in estimates.items() if model != REAL_IMAGES}
    best = winner(rivals, lowest=better == "lower") if better else None
    if means_alone:
        estimates = {model: Estimate.of([one.mean]) for model, one in estimates.items()}
    return {m: latex.estimate(one, decimals, bold=m == best) for m, one in estimates.items()}
