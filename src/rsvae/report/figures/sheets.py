"""Figures that show images."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsvae.data import export
from rsvae.data.collection import Pixels
from rsvae.experiment import Experiment, Run
from rsvae.report import results
from rsvae.report.figures.style import WIDTH, panels, plain

PAGE_HEIGHT = 8.0


def samples(experiment: Experiment, runs: list[Run]) -> Figure:
    """A row for each run: samples, and test images each followed by its reconstruction."""
    figure, axes = panels(len(runs), 2, 2.2 * len(runs))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        sheets = results.sheets(experiment, run)
        title = plain(
            f"{experiment.dataset_label(run.dataset)}, {experiment.model_label(run.model)}"
        )
        _show(left, sheets["samples"][:60], 10)
        left.set_title(f"{title}: samples")
        if "originals" in sheets:
            _show(right, export.paired(sheets["originals"], sheets["reconstructions"])[:60], 10)
            right.set_title("Test images and their reconstructions")
        else:
            right.set_axis_off()
    return figure


def every_model(experiment: Experiment, runs: list[Run]) -> Figure:
    return _by_model(experiment, runs, lambda sheets, strips: sheets["samples"][: 10 * strips])


def interpolations(experiment: Experiment, runs: list[Run]) -> Figure:
    return _by_model(
        experiment, runs, lambda sheets, strips: sheets["interpolations"][: 10 * strips]
    )


def _by_model(
    experiment: Experiment, runs: list[Run], choose: Callable[[dict[str, Pixels], int], Pixels]
) -> Figure:
    """Strips of ten images, with a row for each model and a column for each dataset."""
    datasets = list(dict.fromkeys(run.dataset for run in runs))
    models = [name for name in experiment.config.models if any(r.model == name for r in runs)]
    strips = 2 if len(datasets) == 1 else 1
    side = (WIDTH - 1.1) / (10 * strips * len(datasets))
    height = min(0.25 + len(models) * (side + 0.08), PAGE_HEIGHT)
    figure, axes = panels(len(models), len(datasets), height)
    for panel in axes:
        _bare(panel)
    for run in runs:
        panel = axes[models.index(run.model) * len(datasets) + datasets.index(run.dataset)]
        _show(panel, choose(results.sheets(experiment, run), strips), 10 * strips)
    for dataset, panel in zip(datasets, axes, strict=False):
        panel.set_title(plain(experiment.dataset_label(dataset)))
    for model, panel in zip(models, axes[:: len(datasets)], strict=True):
        panel.set_ylabel(plain(experiment.model_label(model)), rotation=0, ha="right", va="center")
    return figure


def _show(axes: Axes, images: Pixels, columns: int) -> None:
    # With no interpolation, the PDF holds the very pixels.
    picture = np.asarray(export.sheet(images, columns).convert("RGB"))
    axes.imshow(picture, interpolation="none")
    _bare(axes)


def _bare(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)
