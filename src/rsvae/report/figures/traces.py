"""Figures of what was measured on the test images during training."""

import math
from itertools import groupby

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import original, results, wording
from rsvae.report.figures import style


def by_epoch(experiment: Experiment, runs: list[Run]) -> Figure:
    """Error, RS and a second distance, with a line for each model and a row for each dataset."""
    groups = [list(group) for _, group in groupby(runs, lambda run: run.dataset)]
    legends = [style.legend_shape([wording.run_label(experiment, r) for r in g]) for g in groups]
    alone = len({run[:2] for run in runs}) == 1
    figure, bands = style.bands([1.9 if alone else 2.1 + height for _, height in legends])
    for band, group, (columns, _) in zip(bands, groups, legends, strict=True):
        axes, title = style.first_panels(band, 3, 3), experiment.dataset_label(group[0].dataset)
        _draw_traces(experiment, group, axes, marked=not alone)
        if alone:
            title += f", {_label(experiment, runs)}, {wording.counted(len(runs), 'seed')}"
        else:
            style.legend_above(band, axes[0], columns)
        axes[1].set_title(style.plain(title))
    return figure


def _draw_traces(experiment: Experiment, runs: list[Run], axes: list[Axes], marked: bool) -> None:
    """A model's line is the mean of its seeds, and its band spans them."""
    second = _second_distance(experiment, runs[0].dataset)
    names = {"reconstruction": "Reconstruction error", "rs": "RS, exact", second: second.upper()}
    cells = [list(cell) for _, cell in groupby(runs, lambda run: run.model)]
    for panel, (column, name) in zip(axes, names.items(), strict=True):
        for cell in cells:
            shown = results.finished(experiment, cell) or cell
            seeds = pd.concat([results.trace(experiment, run)[column] for run in shown], axis=1)
            line = style.line_of(experiment, cell[0].model, markevery=1 + len(seeds) // 8)
            if not marked and len(seeds) > 1:
                line |= {"marker": "", "linestyle": "-", "linewidth": 1}
            panel.plot(seeds.mean(axis=1), **line, label=style.plain(_label(experiment, cell)))
            if len(shown) > 1:
                band = seeds.min(axis=1), seeds.max(axis=1)
                panel.fill_between(seeds.index, *band, color=line["color"], alpha=0.25, linewidth=0)
        panel.set(xlabel="Epoch", ylabel=name, xlim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        style.log_scale(panel)


def scatter(experiment: Experiment, runs: list[Run]) -> Figure:
    """RS against the second distance over the settled epochs, a panel for each dataset."""
    cells = [list(cell) for _, cell in groupby(runs, lambda run: run.dataset)]
    columns, rows = min(len(cells), 3), math.ceil(len(cells) / 3)
    figure, axes = style.panels(rows, columns, 2.45 * rows, min(style.WIDTH, 3 * columns))
    for panel, cell in zip(axes, cells, strict=False):
        second, span = _second_distance(experiment, cell[0].dataset), "no epochs"
        for variant, run in enumerate(results.finished(experiment, cell)):
            part = results.settled(results.trace(experiment, run))
            line = style.line_of(experiment, run.model, variant, linestyle="none", markersize=2.5)
            line |= {"markerfacecolor": "none", "markeredgewidth": 0.6} if variant else {}
            panel.plot(part.rs_paper + original.OFFSET, part[second], **line)
            span = f"epochs {part.index[0]} to {part.index[-1]}"
        r = results.mean_correlation(experiment, cell, "rs_paper", second)
        finding = "too few for $r$" if r is None else f"$r$ = {r.text(2)}"
        names = f"{experiment.dataset_label(cell[0].dataset)}, {_label(experiment, cell)}"
        panel.set_title(f"{style.plain(names)}\n{span}\n{finding}")
        panel.set(xlabel=f"RS by equation 20, plus {original.OFFSET}", ylabel=second.upper())
        panel.xaxis.set_major_locator(MaxNLocator(3))
    for spare in axes[len(cells) :]:
        spare.set_axis_off()
    return figure


def _label(experiment: Experiment, cell: list[Run]) -> str:
    return wording.run_label(experiment, (results.finished(experiment, cell) or cell)[0])


def _second_distance(experiment: Experiment, dataset: str) -> str:
    entry = experiment.config.dataset_settings[dataset]
    return original.CORRELATION.get(entry.stands_for or entry.source, ("sw", None))[0]
