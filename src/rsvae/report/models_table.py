"""The tables of every model's scores."""

from collections import defaultdict

import pandas as pd

from rsvae.experiment import differences, grids
from rsvae.experiment.config import REAL_IMAGES
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import COLUMNS, EXTRACTORS, METRICS, metric_name
from rsvae.report import latex, results, wording
from rsvae.report.intervals import winner
from rsvae.report.latex import escape

HEADINGS = {name: column.label for name, column in COLUMNS.items()} | {
    "test_error": "Error",
    "probe_accuracy": "Probe",
    "seeds": "Seeds",
    "minutes": "Minutes",
}


def models_table(experiment: Experiment) -> str:
    """Every score of every model."""
    scores = results.scores(experiment)
    probe = ["probe_accuracy"] if (scores.metric == "probe_accuracy").any() else []
    return _table(experiment, scores, ["seeds", *COLUMNS, "test_error", *probe, "minutes"])


def summary_table(experiment: Experiment) -> str:
    """Narrow enough for one column of a two-column paper."""
    return _table(experiment, results.scores(experiment), ["fd", "test_error"])


def _table(experiment: Experiment, scores: pd.DataFrame, columns: list[str]) -> str:
    """In blocks of one dataset, feature network and length, with a column for each grid's key."""
    keys = differences.grid_keys(experiment, experiment.reported.first_runs())
    header = ["Model", *map(grids.setting_label, keys), *(HEADINGS[name] for name in columns)]
    rows = []
    for dataset in experiment.reported.datasets:
        for extractor in experiment.extractors(dataset):
            by_length = defaultdict(list)
            for run in experiment.scored_with(extractor, experiment.first_runs(dataset)):
                by_length[experiment.settings(run).epochs].append(run)
            for block in by_length.values():
                title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, block)}"
                title += f", {EXTRACTORS[extractor].label} features"
                if extractor == "inception":
                    title += " (FID, KID)" if "kd" in columns else " (FID)"
                rows.append(latex.heading(title, len(header)))
                for model, cells in _cells(experiment, block, extractor, scores).items():
                    texts = (cells.get(name, "") for name in columns)
                    rows.append(latex.row(*_names(experiment, dataset, model, keys), *texts))
    return latex.table("l" + "r" * (len(header) - 1), [*map(escape, header)], rows)


def _names(experiment: Experiment, dataset: str, model: str, keys: list[str]) -> list[str]:
    """The cells that say which model a row is."""
    if model == REAL_IMAGES:
        return [experiment.model_label(model), *[""] * len(keys)]
    values = differences.values_of(experiment, experiment.runs(dataset, model)[0], keys)
    settings = (grids.spelt(values.get(key, "")) for key in keys)
    return [*map(escape, (experiment.label_beside_settings(model), *settings))]


def _cells(
    experiment: Experiment, block: list[Run], extractor: str, scores: pd.DataFrame
) -> dict[str, dict[str, str]]:
    """For each model, its LaTeX by column. The training images come last."""
    dataset, models = block[0].dataset, [run.model for run in block]
    rows: dict[str, dict[str, str]] = {}
    for model in models:
        runs = experiment.runs(dataset, model)
        row = rows[model] = {"seeds": wording.seeds(experiment, runs)}
        if results.finished(experiment, runs):
            row["minutes"] = f"{results.final(experiment, runs, 'seconds').mean / 60:.1f}"
        else:
            row["fd"] = "diverged"
    scores = scores[(scores.dataset == dataset) & scores.model.isin([*models, REAL_IMAGES])]
    # KID is some hundredths, and the same distance on other features may be hundreds.
    kd = 0 if scores[scores.metric == metric_name(extractor, "kd")].value.max() > 10 else 3
    places = {"fd": 1, "kd": kd, "kd_se": kd + 1, "test_error": 1}
    for name in (*COLUMNS, "test_error", "probe_accuracy"):
        metric = metric_name(extractor, name) if name in COLUMNS else name
        for model, text in _column(scores, metric, places.get(name, 2)).items():
            rows.setdefault(model, {})[name] = text
    return rows


def _column(scores: pd.DataFrame, metric: str, decimals: int) -> dict[str, str]:
    """Its cells by model."""
    estimates, better = results.estimates(scores, metric), METRICS[metric].better
    if better is None:
        return {model: f"({one.mean:.{decimals}f})" for model, one in estimates.items()}
    rivals = {model: one for model, one in estimates.items() if model != REAL_IMAGES}
    best = winner(rivals, lowest=better == "lower")
    return {m: latex.estimate(one, decimals, bold=m == best) for m, one in estimates.items()}
