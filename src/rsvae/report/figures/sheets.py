"""Figures that show images."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsvae.data import export
from rsvae.data.collection import Pixels
from rsvae.experiment import Experiment, Run
from rsvae.report import results, wording
from rsvae.report.figures.style import WIDTH, panels, plain

PAGE_HEIGHT = 8.0


def samples(experiment: Experiment, runs: list[Run]) -> Figure:
    """A row for each run: samples, and test images each followed by its reconstruction."""
    figure, axes = panels(len(runs), 2, 2.2 * len(runs))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        sheets = results.sheets(experiment, run)
        names = f"{experiment.dataset_label(run.dataset)}, {experiment.model_label(run.model)}"
        _show(left, sheets["samples"][:60], 10)
        left.set_title(plain(f"{names}, {wording.length(experiment, [run])}: samples"))
        if "originals" in sheets:
            _show(right, export.paired(sheets["originals"], sheets["reconstructions"])[:60], 10)
            right.set_title("Test images and their reconstructions")
        else:
            right.set_axis_off()
    return figure


def every_model(experiment: Experiment, runs: list[Run]) -> Figure:
    return _strips(experiment, runs, "samples")


def interpolations(experiment: Experiment, runs: list[Run]) -> Figure:
    return _strips(experiment, runs, "interpolations")


def _strips(experiment: Experiment, runs: list[Run], sheet: str) -> Figure:
    """Strips of ten images: a row for each model, and a column for each dataset, or two for one."""
    datasets = list(dict.fromkeys(run.dataset for run in runs))
    models = [name for name in experiment.config.models if any(r.model == name for r in runs)]
    columns = [(name, strip) for name in datasets for strip in range(1 + (len(datasets) == 1))]
    side = (WIDTH - 1.1) / (10 * len(columns))
    height = min(0.25 + len(models) * (side + 0.08), PAGE_HEIGHT)
    figure, axes = panels(len(models), len(columns), height)
    shown = {run[:2]: results.sheets(experiment, run)[sheet] for run in runs}
    for panel, (model, (dataset, strip)) in zip(axes, product(models, columns), strict=True):
        _bare(panel)
        if (dataset, model) in shown:
            _show(panel, shown[dataset, model][10 * strip : 10 * strip + 10], 10)
        if model == models[0]:
            panel.set_title(plain(experiment.dataset_label(dataset)))
        if (dataset, strip) == columns[0]:
            label = plain(experiment.model_label(model))
            panel.set_ylabel(label, rotation=0, ha="right", va="center")
    return figure


def _show(axes: Axes, images: Pixels, columns: int) -> None:
    # With no interpolation, the PDF holds the very pixels.
    picture = np.asarray(export.sheet(images, columns).convert("RGB"))
    axes.imshow(picture, interpolation="none")
    _bare(axes)


def _bare(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)
