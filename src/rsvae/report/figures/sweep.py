"""What λ trades: reconstruction against the latent distance and the score."""

import math
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import score_label
from rsvae.report import results, wording
from rsvae.report.figures import style

GREY = "0.6"


def lambda_sweep(experiment: Experiment, runs: list[Run]) -> Figure:
    cells = [list(cell) for _, cell in groupby(runs, lambda run: run.model)]
    cells.sort(key=lambda cell: _weight(experiment, cell[0]))
    weights = np.array([_weight(experiment, cell[0]) for cell in cells])
    errors = [results.final(experiment, cell, "reconstruction").mean for cell in cells]
    distances = [results.final(experiment, cell, "rs").mean for cell in cells]
    extractor = experiment.common_extractor(runs)
    assert extractor is not None
    scores = [results.score(experiment, cell, extractor).mean for cell in cells]
    rule = results.rule_weight(experiment, runs[0].dataset)

    # 0 and ∞ stand one decade beyond the other weights.
    finite = [w for w in (*weights, *(rule or ())[2:]) if 0 < w < math.inf] or [1]
    places = weights.clip(min(finite) / 10, max(finite) * 10)
    score, error = score_label(extractor), "Reconstruction error"
    views = [("RS, exact", distances, error, errors), (score, scores, error, errors)]
    figure, axes = style.panels(1, 3, 2.6)
    for panel, (x_name, xs, y_name, ys) in zip(
        axes, [*views, (r"$\lambda$", list(places), score, scores)], strict=True
    ):
        panel.plot(xs, ys, color=GREY, linewidth=0.7)
        for cell, x, y in zip(cells, xs, ys, strict=True):
            line = style.line_of(experiment, cell[0].model, linestyle="none", markersize=5)
            label = wording.run_label(experiment, (results.finished(experiment, cell) or cell)[0])
            panel.plot(x, y, **line, label=style.plain(label))
        panel.set(xlabel=x_name, ylabel=y_name)
    if rule:
        axes[2].axvline(
            rule[2], color="black", linestyle=":", label=rf"The rule: $\lambda$ = {rule[2]:.0f}"
        )
    for panel in axes:
        style.log_scale(panel, "x")
        style.log_scale(panel, "y")
    axes[2].set_xticks(places, [r"$\infty$" if math.isinf(w) else f"{w:g}" for w in weights])
    axes[2].set_xticks([], minor=True)
    dataset = experiment.dataset_label(runs[0].dataset)
    axes[1].set_title(style.plain(f"{dataset}, {wording.length(experiment, runs)}"))
    style.legend_above(figure, axes[2], 4)
    return figure


def _weight(experiment: Experiment, run: Run) -> float:
    settings = experiment.settings(run)
    return settings.weight / settings.cost_weight if settings.cost_weight else math.inf
