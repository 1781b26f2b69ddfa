"""Figures of curves: traces against the epoch, and scores against settings."""

import math
from collections import defaultdict
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rsvae.config import grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import METRICS, metric_name
from rsvae.report import results, wording
from rsvae.report.figures import style
from rsvae.report.intervals import Estimate
from rsvae.report.reproduction import original

PANELS_IN_A_ROW = 3
# Positive values whose ends differ by this factor get a log axis.
LOG_SPAN = 4


class Curve(NamedTuple):
    """A line of scores, whose points differ only in the setting on the x axis."""

    label: str
    line: dict[str, Any]
    settings: list[Any]
    """Each point's value of the setting, or None where the setting has no effect."""
    scores: list[pd.DataFrame]
    """Each point's rows of scores.csv."""


def by_epoch(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot the error, RS and a second distance, with a row for each dataset."""
    groups, alone = results.by_dataset(runs), len({run[:2] for run in runs}) == 1
    labels = ([wording.run_label(experiment, [run]) for run in some] for some in groups.values())
    figure, bands = style.bands([1.9 if alone else 2.1 + style.legend_height(x) for x in labels])
    for band, (dataset, group) in zip(bands, groups.items(), strict=True):
        second = second_distance(experiment, dataset)
        names = {"reconstruction": "Reconstruction error", "rs": "RS, exact"}
        names[second] = second.upper()
        axes, title = style.first_panels(band, 3, 3), [experiment.dataset_label(dataset)]
        for panel, (column, name) in zip(axes, names.items(), strict=True):
            _draw_traces(experiment, group, panel, column, marked=not alone)
            panel.set_ylabel(name)
        if alone:
            title += [wording.run_label(experiment, runs), wording.counted(len(runs), "seed")]
        else:
            style.legend_above(axes[0])
        axes[1].set_title(style.plain(", ".join(title)))
    return figure


def losses(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot the training loss and each of its terms, with a band for each dataset."""
    groups, terms = results.by_dataset(runs), {}
    for dataset, group in groups.items():
        traces = pd.concat(results.trace(experiment, run) for run in group)
        terms[dataset] = [*traces.filter(regex="^loss").dropna(axis=1, how="all").columns]
    labels = [[wording.run_label(experiment, [run]) for run in group] for group in groups.values()]
    figure, bands = _bands_of_panels([len(names) or 1 for names in terms.values()], labels)
    for axes, (dataset, group) in zip(bands, groups.items(), strict=True):
        for panel, column in zip(axes, terms[dataset] or ["loss"], strict=True):
            _draw_traces(experiment, group, panel, column)
            panel.set_ylabel(style.plain(column.replace("loss", "Loss", 1).replace("_", ": ", 1)))
        if not terms[dataset]:
            style.note(axes[0], "These traces have no losses")
        axes[0].set_title(style.plain(experiment.dataset_label(dataset)))
        style.legend_above(axes[0])
    return figure


def _bands_of_panels(counts: list[int], labels: list[list[str]]) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure and each band's `counts` panels, with room for a legend of its `labels`."""
    columns = min(max(counts), PANELS_IN_A_ROW)
    width = min(style.WIDTH, 1 + 3 * columns)
    heights = [
        2.0 * math.ceil(count / columns) + style.legend_height(names, width)
        for count, names in zip(counts, labels, strict=True)
    ]
    figure, bands = style.bands(heights, width)
    return figure, [style.first_panels(*pair, columns) for pair in zip(bands, counts, strict=True)]


def _draw_traces(
    experiment: Experiment, runs: list[Run], panel: Axes, column: str, marked: bool = True
) -> None:
    """Draw a column of the traces: a line for the mean of each model's seeds, and their range."""
    for model, own in results.by_model(runs).items():
        shown = results.finished(experiment, own) or own
        traces = (results.trace(experiment, run) for run in shown)
        seeds = pd.concat([trace.reindex(columns=[column]) for trace in traces], axis=1)
        line = style.line_of(experiment, model, markevery=1 + len(seeds) // 8)
        if not marked and len(seeds) > 1:
            line |= {"marker": "", "linestyle": "-", "linewidth": 1}
        label = style.plain(wording.run_label(experiment, own))
        panel.plot(seeds.mean(axis=1), **line, label=label)
        if len(shown) > 1:
            band = seeds.min(axis=1), seeds.max(axis=1)
            panel.fill_between(seeds.index, *band, color=line["color"], alpha=0.25, linewidth=0)
    panel.set(xlabel="Epoch", xlim=(0, None))
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    style.log_scale(panel)


def second_distance(experiment: Experiment, dataset: str) -> str:
    """Return the trace's column to plot beside RS: the paper's choice on its datasets, else SW."""
    entry = experiment.config.dataset_settings[dataset]
    return original.CORRELATION.get(entry.stands_for or entry.source, ("sw", None))[0]


def against_settings(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot a row for each dataset and setting, with a panel for each score."""
    scores = results.scores(experiment)
    usual = [metric_name(experiment.extractors()[0], "fd"), "test_error", "probe_accuracy"]
    measured = [metric for metric in usual if (scores.metric == metric).any()]
    curves = {view: _curves(experiment, scores, *view) for view in experiment.grid_plots()}
    return _plot_scores(experiment, curves, experiment.config.plot.scores or measured or usual[:1])


def against_epochs(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot each model's scores at `score_epochs` and at its last epoch, for each dataset."""
    scores, curves = results.scores_by_epoch(experiment, runs), defaultdict(list)
    for dataset, group in results.by_dataset(runs).items():
        for model, own in results.by_model(group).items():
            epochs = [*experiment.score_epochs(own[0]), experiment.settings(own[0]).epochs]
            rows = scores[(scores.dataset == dataset) & (scores.model == model)]
            label, line = wording.run_label(experiment, own), style.line_of(experiment, model)
            points = [rows[rows.epochs == epoch] for epoch in epochs]
            curves[dataset, "Epoch"].append(Curve(label, line, epochs, points))
    metrics = [name for name in METRICS if METRICS[name].better and (scores.metric == name).any()]
    main = metric_name(experiment.extractors()[0], "fd")  # Shown even if every run diverged.
    return _plot_scores(experiment, curves, metrics or [main])


def _plot_scores(
    experiment: Experiment, curves: dict[tuple[str, str], list[Curve]], metrics: list[str]
) -> Figure:
    """Plot a band with a panel for each metric. `curves` is by dataset and setting."""
    labels = [[curve.label for curve in some] for some in curves.values()]
    figure, bands = _bands_of_panels([len(metrics)] * len(curves), labels)
    for axes, ((dataset, key), some) in zip(bands, curves.items(), strict=True):
        scores = pd.concat(point for curve in some for point in curve.scores)
        for panel, metric in zip(axes, metrics, strict=True):
            _draw(panel, some, metric)
            words = wording.metric_words(scores, metric)
            panel.set(xlabel=style.plain(grids.setting_label(key)), ylabel=style.plain(words))
        if len(experiment.datasets) > 1:
            axes[0].set_title(style.plain(experiment.dataset_label(dataset)))
        style.legend_above(axes[0])
    return figure


def probe(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot each model's linear probe accuracy, with a panel for each dataset."""
    scores = results.scores(experiment)
    groups = results.by_dataset(runs)
    figure, bands = style.bands([0.8 + 0.18 * len(firsts) for firsts in groups.values()], 4.5)
    for band, (dataset, firsts) in zip(bands, groups.items(), strict=True):
        panel = band.subplots()
        estimates = results.estimates(scores[scores.dataset == dataset], "probe_accuracy")
        for row, run in enumerate(firsts):
            if estimate := estimates.get(run.model):
                line = style.line_of(experiment, run.model, linestyle="none", markersize=4)
                panel.errorbar(estimate.mean, row, xerr=_error_bars([estimate]), **line, capsize=2)
        if not estimates:
            style.note(panel, "No probe: it needs a finished run and two classes")
        labels = [style.plain(experiment.model_label(run.model)) for run in firsts]
        panel.set_yticks(range(len(firsts)), labels)
        panel.grid(axis="y", color="0.92")
        panel.set(ylim=(len(firsts) - 0.5, -0.5), xlabel=METRICS["probe_accuracy"].label)
        panel.set_title(style.plain(experiment.dataset_label(dataset)))
    return figure


def _curves(experiment: Experiment, scores: pd.DataFrame, dataset: str, key: str) -> list[Curve]:
    """Return a curve along `key` for each method and each value of its grid's other keys."""
    curves: dict[tuple[str, str], Curve] = {}
    is_in_a_grid = key in experiment.grid_keys(experiment.first_runs(dataset))
    for run in experiment.first_runs(dataset):
        method, values = experiment.config.point(run.model)
        if values and key not in values and is_in_a_grid:
            continue  # Its grid varies other settings, which have their own rows.
        others = {name: grids.format_value(value) for name, value in values.items() if name != key}
        label = grids.label_with_values(experiment.model_label(method), others)
        line = style.line_of(experiment, method, variant=[m for m, _ in curves].count(method))
        curve = curves.setdefault((method, label), Curve(label, line, [], []))
        curve.scores.append(scores[(scores.dataset == dataset) & (scores.model == run.model)])
        curve.settings.append(experiment.setting_values(run, [key]).get(key))
    return [*curves.values()]


def _draw(panel: Axes, curves: list[Curve], metric: str) -> None:
    """Draw a metric's curves. Next to longer ones, a curve of one point is a horizontal line."""
    fewest = min(2, max(len(curve.settings) for curve in curves))
    along = [None not in curve.settings and len(curve.settings) >= fewest for curve in curves]
    places = _lay_out(panel, [x for curve in compress(curves, along) for x in curve.settings])
    for curve, is_along in zip(curves, along, strict=True):
        found = [results.estimate(point, metric) for point in curve.scores]
        label, colour = style.plain(curve.label), curve.line["color"]
        if is_along:
            xs = [places[grids.format_value(value)] for value in curve.settings]
            order = np.argsort(xs)
            x, y = np.array([xs, [one.mean for one in found]])[:, order]
            panel.plot(x, y, **curve.line, label=label)
            bars = _error_bars(found)[:, order]
            panel.errorbar(x, y, bars, fmt="none", ecolor=colour, capsize=2, alpha=0.5)
        else:
            mean, (below, above) = found[0].mean, _error_bars(found)[:, 0]
            panel.axhline(mean, color=colour, linestyle=curve.line["linestyle"], label=label)
            panel.axhspan(mean - below, mean + above, color=colour, alpha=0.08, linewidth=0)


def _lay_out(panel: Axes, values: list[Any]) -> dict[str, float]:
    """Set the x axis, and return each value's position. Names follow the config's order."""
    if all(map(pd.api.types.is_number, values)) and bool not in map(type, values):
        places = {grids.format_value(value): float(value) for value in sorted(values)}
        positive = [place for place in places.values() if place > 0]
        if positive and positive[-1] >= LOG_SPAN * positive[0] and min(values) >= 0:
            panel.set_xscale("log")
            # A log axis has no 0, so 0 is drawn one decade below the rest.
            places = {name: place or positive[0] / 10 for name, place in places.items()}
    else:
        names = dict.fromkeys(map(grids.format_value, values))
        places = {name: index for index, name in enumerate(names)}
    ticks = [*places][:: 1 + len(places) // 8]
    panel.set_xticks([places[name] for name in ticks], map(style.plain, ticks))
    panel.set_xticks([], minor=True)
    panel.margins(x=0.08)
    return places


def _error_bars(estimates: list[Estimate]) -> NDArray[np.float64]:
    """Return the intervals' lengths below and above the means, (2, n). NaN means no interval."""
    bars = np.abs([np.subtract(one.interval, one.mean) for one in estimates]).T
    return np.where(np.isfinite(bars), bars, np.nan)
