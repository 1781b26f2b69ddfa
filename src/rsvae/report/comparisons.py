"""Test each model's scores against a baseline's, with Welch's test and Holm's correction."""

import math

import numpy as np
import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import METRICS
from rsvae.report import results, tables, wording
from rsvae.report.intervals import Estimate
from rsvae.report.latex import escape

COLUMNS = ["dataset", "model", "baseline", "metric", "difference", "margin", "p_value"]
LEVEL = 0.05


def comparisons(experiment: Experiment, runs: list[Run]) -> pd.DataFrame:
    """Return a row for each model and each score that both it and its baseline have."""
    scores, rows = results.scores(experiment), []
    for dataset, group in results.by_dataset(runs).items():
        baselines = tables.baselines(experiment, group)
        for metric in (name for name in METRICS if METRICS[name].better):
            means = results.estimates(scores[scores.dataset == dataset], metric)
            for model, base in baselines.items():
                if model in means and base in means:
                    gap = means[model].minus(means[base])
                    rows.append((dataset, model, base, metric, gap.mean, gap.margin, gap.p_value))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.assign(p_holm=holm(table.p_value))


def holm(p_values: pd.Series) -> pd.Series:
    """Adjust p-values for their number, by Holm's step-down method. NaN is not counted."""
    ranked = p_values.dropna().astype(float).sort_values()
    adjusted = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)


def comparisons_csv(experiment: Experiment, runs: list[Run]) -> str:
    return tables.to_csv(comparisons(experiment, runs).replace({"margin": {math.inf: math.nan}}))


def comparisons_table(experiment: Experiment, runs: list[Run]) -> str:
    """Return the differences as LaTeX. Bold marks an adjusted p-value below 0.05."""
    scores, blocks = results.scores(experiment), []
    groups = comparisons(experiment, runs).groupby(["dataset", "baseline"], sort=False)
    for (dataset, baseline), table in groups:
        for (scoring, _), block in tables.comparable_runs(experiment, str(dataset)).items():
            columns = {metric: column for column, metric in tables.metrics_of(scoring).items()}
            shown = table[table.metric.isin(columns) & table.model.isin(results.by_model(block))]
            cells: tables.Cells = {}
            for row in shown.to_dict("records"):
                decimals = wording.decimals(scores[scores.dataset == dataset], row["metric"])
                text = Estimate(row["difference"], row["margin"]).text(decimals)
                cell = tables.score_cell(tables.Score(text, row["p_holm"] < LEVEL, None))
                label = escape(experiment.model_label(row["model"]))
                cells.setdefault(row["model"], {"model": label})[columns[row["metric"]]] = cell
            if cells:
                title = tables.block_title(experiment, block, scoring, "FID, KID")
                blocks.append((f"{title}: minus {experiment.model_label(str(baseline))}", cells))
    return tables.table_of_blocks(tables.HEADINGS, blocks)
