"""Scores against settings, with a curve for each method and the seeds' intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsvae.config import differences, grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import METRICS, metric_name
from rsvae.report import results
from rsvae.report.figures import style
from rsvae.report.intervals import Estimate

PANELS_IN_A_ROW = 3
# Positive values whose ends differ by this factor get a log axis.
LOG_SPAN = 4


class Curve(NamedTuple):
    label: str
    models: list[str]
    settings: list[Any]
    """Each model's value of the setting, or None where it has no effect."""
    line: dict[str, Any]


def against_settings(experiment: Experiment, runs: list[Run]) -> Figure:
    """A band for each dataset and setting, with a panel for each score."""
    scores = results.scores(experiment)
    usual = [metric_name(experiment.extractors()[0], "fd"), "test_error", "probe_accuracy"]
    measured = [metric for metric in usual if (scores.metric == metric).any()]
    metrics = experiment.config.plot.scores or measured or usual[:1]
    views = differences.plotted(experiment)
    curves = [_curves(experiment, dataset, key) for dataset, key in views]
    rows, columns = math.ceil(len(metrics) / PANELS_IN_A_ROW), min(len(metrics), PANELS_IN_A_ROW)
    width = min(style.WIDTH, 1 + 3 * columns)
    legends = [style.legend_shape([curve.label for curve in some], width) for some in curves]
    figure, bands = style.bands([2.0 * rows + height for _, height in legends], width)
    for band, (dataset, key), some, legend in zip(bands, views, curves, legends, strict=True):
        axes = style.first_panels(band, len(metrics), columns)
        for panel, metric in zip(axes, metrics, strict=True):
            _draw(panel, some, results.estimates(scores[scores.dataset == dataset], metric))
            panel.set(xlabel=style.plain(grids.setting_label(key)), ylabel=METRICS[metric].words)
        if len({run.dataset for run in runs}) > 1:
            axes[columns // 2].set_title(style.plain(experiment.dataset_label(dataset)))
        style.legend_above(band, axes[0], legend[0])
    return figure


def probe(experiment: Experiment, runs: list[Run]) -> Figure:
    """Each model's accuracy, with a band for each dataset."""
    scores = results.scores(experiment)
    datasets = [*dict.fromkeys(run.dataset for run in runs)]
    cells = [experiment.with_encoder(experiment.first_runs(dataset)) for dataset in datasets]
    figure, bands = style.bands([0.8 + 0.18 * len(firsts) for firsts in cells], 4.5)
    for band, dataset, firsts in zip(bands, datasets, cells, strict=True):
        panel = band.subplots()
        estimates = results.estimates(scores[scores.dataset == dataset], "probe_accuracy")
        for row, run in enumerate(firsts):
            if estimate := estimates.get(run.model):
                line = style.line_of(experiment, run.model, linestyle="none", markersize=4)
                panel.errorbar(estimate.mean, row, xerr=_margin(estimate), **line, capsize=2)
        if not estimates:
            style.note(panel, "No run that finished had two classes to learn")
        labels = [style.plain(experiment.model_label(run.model)) for run in firsts]
        panel.set_yticks(range(len(firsts)), labels)
        panel.grid(axis="y", color="0.92")
        panel.set(ylim=(len(firsts) - 0.5, -0.5), xlabel=METRICS["probe_accuracy"].words)
        panel.set_title(style.plain(experiment.dataset_label(dataset)))
    return figure


def _curves(experiment: Experiment, dataset: str, key: str) -> list[Curve]:
    """Models that differ in another key of their grid are never averaged, or joined."""
    curves: dict[tuple[str, str], Curve] = {}
    is_in_a_grid = key in differences.grid_keys(experiment, experiment.first_runs(dataset))
    for run in experiment.first_runs(dataset):
        method, values = experiment.config.point(run.model)
        if values and key not in values and is_in_a_grid:
            continue  # Its models would be a thicket of lines. They have their own band.
        others = {name: value for name, value in values.items() if name != key}
        label = grids.labelled(experiment.model_label(method), others)
        line = style.line_of(experiment, method, variant=[m for m, _ in curves].count(method))
        curve = curves.setdefault((method, label), Curve(label, [], [], line))
        curve.models.append(run.model)
        curve.settings.append(differences.values_of(experiment, run, [key]).get(key))
    return [*curves.values()]


def _draw(panel: Axes, curves: list[Curve], estimates: dict[str, Estimate]) -> None:
    """Beside real curves, a method of one model is a level to beat, and spans the axis."""
    has_curves = any(len(curve.models) > 1 for curve in curves)
    along = [c for c in curves if None not in c.settings and (c.models[1:] or not has_curves)]
    places = _lay_out(panel, [value for curve in along for value in curve.settings])
    for curve in curves:
        found = [estimates.get(model, Estimate.of([])) for model in curve.models]
        label, colour = style.plain(curve.label), curve.line["color"]
        if curve in along:
            xs = [places[grids.spelt(value)] for value in curve.settings]
            points = zip(xs, (one.mean for one in found), map(_margin, found), strict=True)
            x, y, margin = np.array(sorted(points)).T
            panel.plot(x, y, **curve.line, label=label)
            panel.errorbar(x, y, margin, fmt="none", ecolor=colour, capsize=2, alpha=0.5)
        else:
            mean, margin = found[0].mean, _margin(found[0])
            panel.axhline(mean, color=colour, linestyle=curve.line["linestyle"], label=label)
            panel.axhspan(mean - margin, mean + margin, color=colour, alpha=0.08, linewidth=0)


def _lay_out(panel: Axes, values: list[Any]) -> dict[str, float]:
    """Numbers stand at their value, and names in the config's order. Returns each one's place."""
    if all(map(pd.api.types.is_number, values)) and bool not in map(type, values):
        places = {grids.spelt(value): float(value) for value in sorted(values)}
        positive = [place for place in places.values() if place > 0]
        if positive and positive[-1] >= LOG_SPAN * positive[0] and min(values) >= 0:
            panel.set_xscale("log")
            # A log axis has no 0, so it stands one decade below the rest.
            places = {name: place or positive[0] / 10 for name, place in places.items()}
    else:
        names = dict.fromkeys(map(grids.spelt, values))
        places = {name: index for index, name in enumerate(names)}
    ticks = [*places][:: 1 + len(places) // 8]
    panel.set_xticks([places[name] for name in ticks], map(style.plain, ticks))
    panel.set_xticks([], minor=True)
    panel.margins(x=0.08)
    return places


def _margin(estimate: Estimate) -> float:
    """One seed has no interval to draw."""
    return estimate.margin if math.isfinite(estimate.margin) else math.nan
