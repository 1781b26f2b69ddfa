"""Figures that show images."""

from itertools import chain, product, zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.data import export
from rsvae.report import results, wording
from rsvae.report.figures.style import WIDTH, note, panels, plain, wrapped
from rsvae.util.pixels import Pixels

LABEL_WIDTH, LINE_HEIGHT = 1.1, 0.14  # Inches
NO_IMAGES = np.empty((0, 1, 1, 1), np.uint8)


def samples(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show each run's samples, and test images each followed by its reconstruction."""
    figure, axes = panels(len(runs), 2, 2.2 * len(runs))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        sheets = results.sheets(experiment, run)
        _show(left, sheets.get("samples", NO_IMAGES)[:60], 10)
        title = f"{_names(experiment, run)}, {wording.epochs(experiment, [run])}: samples"
        left.set_title(plain(title))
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


def nearest(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show each run's first and most copy-like samples above their nearest training images."""
    side = (WIDTH - LABEL_WIDTH) / 20
    figure, axes = panels(len(runs), 2, 0.25 + len(runs) * (2 * side + 0.1))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        found = results.nearest(experiment, run)
        halves = [
            np.split(found.get(name, NO_IMAGES), 2) for name in ("samples", "training_images")
        ]
        for panel, (generated, real) in zip((left, right), zip(*halves, strict=True), strict=True):
            _show(panel, np.concatenate([generated, real]), len(generated))
        _label(left, _names(experiment, run), 8)
    axes[0].set_title("The first samples")
    axes[1].set_title("The samples most like a copy")
    return figure


def _strips(experiment: Experiment, runs: list[Run], sheet: str) -> Figure:
    """Show strips of ten images: models by datasets, if every model ran on every dataset."""
    images = {run[:2]: results.sheets(experiment, run).get(sheet, NO_IMAGES) for run in runs}
    datasets = list(dict.fromkeys(run.dataset for run in runs))
    models = [name for name in experiment.config.models if any(r.model == name for r in runs)]
    if len(runs) < len(models) * len(datasets):
        return _listed_strips(experiment, runs, images)
    columns = [(name, strip) for name in datasets for strip in range(1 + (len(datasets) == 1))]
    side = (WIDTH - LABEL_WIDTH) / (10 * len(columns))
    height = 0.25 + len(models) * (max(side, _label_height(experiment, runs)) + 0.08)
    figure, axes = panels(len(models), len(columns), height)
    for panel, (model, (dataset, strip)) in zip(axes, product(models, columns), strict=True):
        _show(panel, images[dataset, model][10 * strip : 10 * strip + 10], 10)
        if model == models[0] and strip == 0:
            panel.set_title(plain(experiment.dataset_label(dataset)), loc="left")
        if (dataset, strip) == columns[0]:
            _label(panel, wording.model_label(experiment, model))
    return figure


def _listed_strips(
    experiment: Experiment, runs: list[Run], images: dict[tuple[str, str], Pixels]
) -> Figure:
    """Show the strips in two columns, grouped by dataset and epochs, with the sweep apart."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        heading = f"{experiment.dataset_label(run.dataset)}, {wording.epochs(experiment, [run])}"
        if run.model in experiment.config.sweep and run.model != "rs":
            heading += ", by λ"
        groups.setdefault(heading, []).append(run)
    columns: tuple[list[Run | str], ...] = ([], [])
    for heading, group in groups.items():
        min(columns, key=len).extend([heading, *group])

    rows, side = max(map(len, columns)), (WIDTH / 2 - LABEL_WIDTH) / 10
    figure, axes = panels(rows, 2, rows * (max(side, _label_height(experiment, runs)) + 0.1))
    lines = chain.from_iterable(zip_longest(*columns, fillvalue=""))
    for panel, line in zip(axes, lines, strict=True):
        if isinstance(line, str):
            panel.text(0.5, 0, plain(line), ha="center", va="bottom")
            _hide_frame(panel)
        else:
            _show(panel, images[line[:2]][:10], 10)
            _label(panel, wording.model_label(experiment, line.model))
    return figure


def _names(experiment: Experiment, run: Run) -> str:
    return f"{experiment.dataset_label(run.dataset)}, {wording.model_label(experiment, run.model)}"


def _label(axes: Axes, text: str, columns: int = 4) -> None:
    axes.set_ylabel(wrapped(text, columns), rotation=0, ha="right", va="center", ma="right")


def _label_height(experiment: Experiment, runs: list[Run]) -> float:
    labels = (wrapped(wording.model_label(experiment, run.model), 4) for run in runs)
    return LINE_HEIGHT * max(len(label.splitlines()) for label in labels)


def _show(axes: Axes, images: Pixels, columns: int) -> None:
    if len(images):
        # Without interpolation, the PDF holds the exact pixels.
        picture = np.asarray(export.sheet(images, columns).convert("RGB"))
        axes.imshow(picture, interpolation="none")
    else:
        note(axes, "diverged")
    _hide_frame(axes)


def _hide_frame(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)
