"""Figures of what was measured on the test images during training."""

import math
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.report import original, results, wording
from rsvae.report.figures import style


def by_epoch(experiment: Experiment, runs: list[Run]) -> Figure:
    """Error, RS and a second distance, with a line for each model and a band for each dataset."""
    groups = [list(group) for _, group in groupby(runs, lambda run: run.dataset)]
    legends = [style.legend_shape([wording.run_label(experiment, r) for r in g]) for g in groups]
    figure, bands = style.bands([2.1 + height for _, height in legends])
    for band, group, (columns, _) in zip(bands, groups, legends, strict=True):
        axes = style.first_panels(band, 3, 3)
        _draw_traces(experiment, group, axes)
        style.legend_above(band, axes[0], columns)
    return figure


def _draw_traces(experiment: Experiment, runs: list[Run], axes: list[Axes]) -> None:
    second = _second_distance(experiment, runs[0].dataset)
    names = {"reconstruction": "Reconstruction error", "rs": "RS, exact", second: second.upper()}
    for panel, (column, name) in zip(axes, names.items(), strict=True):
        for run in runs:
            curve = results.trace(experiment, run)[column]
            label = style.plain(wording.run_label(experiment, run))
            line = style.line_of(experiment, run.model)
            panel.plot(curve, **line, markevery=1 + len(curve) // 8, label=label)
        panel.set(xlabel="Epoch", ylabel=name, xlim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        style.log_scale(panel)
    axes[1].set_title(style.plain(experiment.dataset_label(runs[0].dataset)))


def scatter(experiment: Experiment, runs: list[Run]) -> Figure:
    """RS against the second distance over the settled epochs, a panel for each dataset."""
    columns, rows = min(len(runs), 3), math.ceil(len(runs) / 3)
    figure, axes = style.panels(rows, columns, 2.3 * rows, min(style.WIDTH, 3 * columns))
    for panel, run in zip(axes, runs, strict=False):
        trace, second = results.trace(experiment, run), _second_distance(experiment, run.dataset)
        part, line = results.settled(trace), style.line_of(experiment, run.model, linestyle="none")
        offset = part.rs_paper + original.OFFSET
        panel.plot(offset, part[second], **line)
        r = results.correlation(trace, "rs_paper", second)
        names = f"{experiment.dataset_label(run.dataset)}, {wording.run_label(experiment, run)}"
        span = f"epochs {part.index[0]} to {part.index[-1]}" if len(part) else "no epochs"
        finding = "too few for $r$" if r is None else f"$r = {r:.2f}$"
        panel.set_title(f"{style.plain(names)}\n{span}: {finding}")
        panel.set(xlabel=f"RS by equation 20, plus {original.OFFSET}", ylabel=second.upper())
        panel.xaxis.set_major_locator(MaxNLocator(3))
    for spare in axes[len(runs) :]:
        spare.set_axis_off()
    return figure


def _second_distance(experiment: Experiment, dataset: str) -> str:
    entry = experiment.config.dataset_settings[dataset]
    return original.CORRELATION.get(entry.stands_for or entry.source, ("sw", None))[0]
