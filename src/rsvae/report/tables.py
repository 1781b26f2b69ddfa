"""The tables of scores of any experiment: scores.csv and its summaries in LaTeX."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from rsvae.config import grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import (
    COLUMNS,
    METRICS,
    PRIOR,
    SAMPLERS,
    Scoring,
    metric_name,
    with_sampler_prefix,
)
from rsvae.config.schema import REAL_IMAGES
from rsvae.report import latex, results, settings_tables, wording
from rsvae.report.intervals import winner
from rsvae.report.latex import escape

HEADINGS = {name: column.label for name, column in COLUMNS.items()} | {
    "kd_se": "s.e.",
    "precision": "Prec.",
    "density": "Dens.",
    "coverage": "Cover.",
    "memorisation": "Memorisation",
    "test_error": "Error",
    "probe_accuracy": "Probe",
    "seeds": "Seeds",
    "minutes": "Min.",
}
# With an interval in these columns too, the table of all scores would be wider than a page.
WITHOUT_INTERVAL = ("kd_se", "density", "coverage", "probe_accuracy")
SEED_COUNT = r"\textsuperscript{(%s)}"
# A spreadsheet runs a cell that starts like this as a formula.
FORMULA = re.compile(r"\s*[=+\-@]")

Cells = dict[str, dict[str, str]]  # LaTeX, by model and then by column.


class Score(NamedTuple):
    """One model's mean of one metric, as the tables and the page show it."""

    text: str
    is_bold: bool
    fewer_seeds: int | None
    """The number of seeds that have this metric, if some of the finished seeds lack it."""


def score_column(scores: pd.DataFrame, metric: str) -> dict[str, Score]:
    """Return each model's score, from one dataset's rows of scores.csv."""
    estimates, decimals = results.estimates(scores, metric), wording.decimals(scores, metric)
    models = {model: one for model, one in estimates.items() if model != REAL_IMAGES}
    better = METRICS[metric].better
    best = winner(models, lowest=better == "lower") if better else None
    finished = scores[scores.metric != "diverged_epoch"].groupby("model").seed.nunique()
    fewer = {name: one.count for name, one in estimates.items() if one.count < finished[name]}
    return {m: Score(one.text(decimals), m == best, fewer.get(m)) for m, one in estimates.items()}


def scores_csv(experiment: Experiment) -> str:
    return to_csv(results.scores(experiment))


def scores_by_epoch_csv(experiment: Experiment, runs: list[Run]) -> str:
    return to_csv(results.scores_by_epoch(experiment, runs))


def to_csv(table: pd.DataFrame) -> str:
    """Return the table as CSV, with an apostrophe before any text that looks like a formula."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    return table.astype(object).map(as_text).astype(table.dtypes).to_csv(index=False)


def models_table(experiment: Experiment) -> str:
    """Return every score of every model."""
    others = ["memorisation", "test_error", "probe_accuracy", "minutes"]
    return _table_of_models(experiment, ["seeds", *COLUMNS, *others])


def summary_table(experiment: Experiment) -> str:
    """Return the two main scores, in a table that fits one column of a two-column paper."""
    return _table_of_models(experiment, ["fd", "test_error"])


def _table_of_models(experiment: Experiment, columns: list[str]) -> str:
    """Return a block for each dataset, scoring and number of epochs, with the grids' values."""
    scores, blocks = results.scores(experiment), []
    keys = experiment.grid_keys(experiment.reported.first_runs())
    names = "FID, KID" if "kd" in columns else "FID"
    for dataset in experiment.reported.datasets:
        for (scoring, _), runs in comparable_runs(experiment, dataset).items():
            models = [run.model for run in runs]
            cells = score_cells(experiment, dataset, models, metrics_of(scoring), scores)
            for run in runs:
                row = cells[run.model]
                row["model"] = escape(experiment.label_without_grid(run.model))
                for key, value in experiment.setting_values(run, keys).items():
                    row[f"setting {key}"] = escape(grids.format_value(value))
            blocks.append((block_title(experiment, runs, scoring, names), cells))
    headings = {f"setting {key}": grids.setting_label(key) for key in keys}
    return table_of_blocks(headings | {name: HEADINGS[name] for name in columns}, blocks)


def block_title(experiment: Experiment, runs: list[Run], scoring: Scoring, names: str) -> str:
    """Say on which dataset, after how many epochs and with which samples the runs were scored."""
    dataset = runs[0].dataset
    parts = [experiment.dataset_label(dataset), wording.epochs(experiment, runs)]
    parts.append(wording.features(experiment, runs, scoring.extractor, names))
    if scoring.sampler != PRIOR:
        parts.append(SAMPLERS[scoring.sampler].label)
    count = experiment.config.samples_of(dataset, *scoring)
    if count != results.sample_count(experiment, dataset):
        parts.append(f"{count:,} samples")
    return ", ".join(parts)


def comparable_runs(experiment: Experiment, dataset: str) -> dict[tuple[Scoring, str], list[Run]]:
    """Group each model's first run by scoring and length of training."""
    groups, order = defaultdict(list), experiment.extractors(dataset)
    for run in experiment.first_runs(dataset):
        seeds = experiment.runs(dataset, run.model)
        scorings = [*dict.fromkeys(one for seed in seeds for one in experiment.scorings(seed))]
        # Few published runs have a second scoring, and `rivals_table` shows those.
        for scoring in scorings if experiment.only is None else scorings[:1]:
            groups[scoring, wording.epochs(experiment, [run])].append(run)
    keys = sorted(groups, key=lambda key: (key[0].sampler != PRIOR, order.index(key[0].extractor)))
    return {key: groups[key] for key in keys}


def metrics_of(scoring: Scoring) -> dict[str, str]:
    """Return the metric of scores.csv that each column shows for this scoring."""
    extractor, sampler = scoring
    metrics = {name: metric_name(extractor, name, sampler) for name in COLUMNS}
    metrics["memorisation"] = with_sampler_prefix(sampler, "memorisation")
    return metrics | {name: name for name in ("test_error", "probe_accuracy")}


def score_cells(
    experiment: Experiment,
    dataset: str,
    models: list[str],
    metrics: dict[str, str],
    scores: pd.DataFrame,
) -> Cells:
    """Return the cells of the models, then of the real images. `metrics` is by column."""
    rows: Cells = defaultdict(dict)
    for model, runs in results.by_model(experiment.runs(dataset, *models)).items():
        epochs = str(experiment.settings(runs[0]).epochs)
        rows[model] = {"seeds": wording.seeds(experiment, runs), "epochs": epochs}
        if not (finished := results.finished(experiment, runs)):
            rows[model][next(iter(metrics))] = "diverged"
        elif experiment.is_trained(runs[0]):
            rows[model]["minutes"] = (
                f"{results.seconds(experiment, finished) / len(finished) / 60:.1f}"
            )
    scores = scores[(scores.dataset == dataset) & scores.model.isin([*models, REAL_IMAGES])]
    for column, metric in metrics.items():
        for model, score in score_column(scores, metric).items():
            rows[model][column] = score_cell(score, column not in WITHOUT_INTERVAL)
    return {name: {"model": escape(experiment.model_label(name))} | rows[name] for name in rows}


def score_cell(score: Score, with_interval: bool = True) -> str:
    """Return a score as LaTeX. Its interval is a subscript, so that the table fits a page."""
    mean, _, interval = score.text.partition(" ")
    text = rf"\textbf{{{escape(mean)}}}" if score.is_bold else escape(mean)
    count = SEED_COUNT % score.fewer_seeds if score.fewer_seeds else ""
    if not (interval and with_interval):
        return text + count
    above = rf"\rlap{{\raisebox{{2pt}}{{{count}}}}}" if count else ""
    return rf"{text}{above}\textsubscript{{{escape(interval.replace(' ', ''))}}}"


def table_of_blocks(headings: dict[str, str], blocks: list[tuple[str, Cells]]) -> str:
    """Return a table of titled blocks of models, without the columns that are empty throughout."""
    filled = {column for _, cells in blocks for row in cells.values() for column in row}
    headings = {"model": "Model"} | {key: text for key, text in headings.items() if key in filled}
    columns, rows = [*headings], []
    for title, cells in blocks:
        rows.append(latex.heading(title, len(columns)))
        rows += (latex.row(*(row.get(name, "") for name in columns)) for row in cells.values())
    if any(r"\textsuperscript" in row for row in rows):
        note = SEED_COUNT % "n" + " Measured on only n of the model's seeds."
        rows += [r"\midrule", latex.row(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{{note}}}")]
    header = [_header_cell(headings[column]) for column in columns]
    return latex.table("l" + "r" * (len(columns) - 1), header, rows)


def _header_cell(text: str) -> str:
    """Return a heading, on two lines if it is as long as "DINOv2 ViT-S/14 FD"."""
    first, _, rest = text.partition(" ")
    if len(text) < 16 or not rest:
        return escape(text)
    return rf"\shortstack[r]{{{escape(first)}\\{escape(rest)}}}"


def baselines(experiment: Experiment, runs: list[Run]) -> dict[str, str]:
    """Return the model that each model of one dataset's runs is compared with.

    That is its `base` if the runs include it, and otherwise the first model without such a base.
    That first model is compared with none. A grid's models have the `base` of the grid's entry.
    """
    config, models = experiment.config, [*results.by_model(runs)]
    bases = {model: config.model_settings[config.point(model).method].base for model in models}
    known = {model: base for model, base in bases.items() if base and base in models}
    first = next(model for model in models if model not in known)
    return {model: known.get(model, first) for model in models if model != first}


def tuning_table(experiment: Experiment, runs: list[Run]) -> str:
    """Return the effect of each change to a model, on images held out of the training set."""
    header = ["Model", "Against", "What differs", "Seeds", "Error", "KD", "FD", "Change"]
    rows = []
    for dataset, block in results.by_dataset(runs).items():
        extractor = experiment.common_extractor(block) or ""
        title = f"{experiment.dataset_label(dataset)}, {wording.epochs(experiment, block[:1])}, "
        title += f"{experiment.config.samples_of(dataset, extractor):,} samples, "
        title += wording.features(experiment, block, extractor, "FID, KID")
        rows += [latex.heading(title, len(header)), *_tuning_rows(experiment, block, extractor)]
    return latex.table(f"ll{latex.wrapping(0.3)}rrrrr", header, rows)


def _tuning_rows(experiment: Experiment, runs: list[Run], extractor: str) -> Iterator[str]:
    seeds, bases = results.by_model(runs), baselines(experiment, runs)
    fd = {model: results.score(experiment, seeds[model], extractor, "fd") for model in seeds}
    kd = {model: results.score(experiment, seeds[model], extractor, "kd") for model in seeds}
    # One more decimal than in other tables, since trials are close.
    decimals = 1 + wording.kd_decimals(one.mean for one in kd.values())
    for model, own in seeds.items():
        against = changed = change = ""
        if base := bases.get(model):
            against = experiment.model_label(base)
            old, new = experiment.settings(seeds[base][0]), experiment.settings(own[0])
            changed = ", ".join(settings_tables.describe_changes(old, new))
            gain = fd[model].mean / fd[base].mean - 1
            change = "" if math.isnan(gain) else f"{gain:+z.0%}".replace("-", "−")
        error = results.final(experiment, own, "reconstruction")
        numbers = [wording.seeds(experiment, own), "" if math.isnan(error.mean) else error.text(1)]
        numbers += [kd[model].text(decimals), fd[model].text(1), change]
        names = map(escape, (experiment.model_label(model), against))
        yield latex.row(*names, latex.ragged(changed), *map(escape, numbers))
