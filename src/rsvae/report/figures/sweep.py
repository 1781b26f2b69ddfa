"""The figure of the sweep over λ, the weight of the latent term."""

import math

import numpy as np
from matplotlib.figure import Figure

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import results, wording
from rsvae.report.figures import style
from rsvae.report.reproduction import oscillations


def lambda_sweep(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot the error against RS and against the score, and the score against λ."""
    by_model = sorted(results.by_model(runs).values(), key=lambda s: _weight(experiment, s[0]))
    weights = np.array([_weight(experiment, seeds[0]) for seeds in by_model])
    errors = [results.final(experiment, seeds, "reconstruction").mean for seeds in by_model]
    distances = [results.final(experiment, seeds, "rs").mean for seeds in by_model]
    extractor = experiment.common_extractor(runs) or ""
    scores = [results.score(experiment, seeds, extractor).mean for seeds in by_model]
    rule = oscillations.suggested_weight(experiment, runs[0].dataset)

    # 0 and ∞ are drawn one decade beyond the other weights.
    finite = [w for w in (*weights, rule.weight if rule else 0) if 0 < w < math.inf] or [1]
    places = weights.clip(min(finite) / 10, max(finite) * 10)
    score, error = wording.score_name(experiment, runs, extractor), "Reconstruction error"
    views = [
        ("RS, exact", distances, error, errors),
        (score, scores, error, errors),
        (r"$\lambda$", [*places], score, scores),
    ]
    figure, axes = style.panels(1, 3, 2.6)
    for panel, (x_name, xs, y_name, ys) in zip(axes, views, strict=True):
        panel.plot(xs, ys, color="0.6", linewidth=0.7)
        for seeds, x, y in zip(by_model, xs, ys, strict=True):
            line = style.line_of(experiment, seeds[0].model, linestyle="none", markersize=5)
            label = wording.run_label(experiment, seeds)
            panel.plot(x, y, **line, label=style.plain(label))
        panel.set(xlabel=x_name, ylabel=y_name)
    if rule:
        label = rf"The paper's rule: $\lambda$ = {rule.weight:.0f}"
        axes[2].axvline(rule.weight, color="black", linestyle=":", label=label)
    for panel in axes:
        style.log_scale(panel, "x")
        style.log_scale(panel, "y")
    axes[2].set_xticks(places, [r"$\infty$" if math.isinf(w) else f"{w:g}" for w in weights])
    axes[2].set_xticks([], minor=True)
    dataset = experiment.dataset_label(runs[0].dataset)
    axes[1].set_title(style.plain(f"{dataset}, {wording.epochs(experiment, runs)}"))
    style.legend_above(axes[2], 4)
    return figure


def _weight(experiment: Experiment, run: Run) -> float:
    """Return λ relative to the reconstruction term: ∞ for the latent term alone."""
    settings = experiment.settings(run)
    return settings.weight / settings.cost_weight if settings.cost_weight else math.inf
