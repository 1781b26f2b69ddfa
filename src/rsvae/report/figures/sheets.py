"""Figures with a panel for each run: its samples, its reconstructions and its latents."""

import math
from collections.abc import Callable
from itertools import chain, groupby, product, zip_longest
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from numpy.typing import NDArray

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.data import export
from rsvae.report import results, wording
from rsvae.report.figures import style
from rsvae.util.pixels import Pixels

LABEL_WIDTH, LINE_HEIGHT = 1.1, 0.14  # Inches
NO_IMAGES = np.empty((0, 1, 1, 1), np.uint8)
# Per dataset. More models would make the panels too small to read.
MAX_MODELS = 24
MAX_POINTS = 2000
MAX_NAMED_CLASSES = 20
# A traversal has a row for each dimension, and starts a new block after this many rows.
ROWS = 8
# The radius of the circle that contains 95% of N(0, I) in the plane.
NORMAL_RADIUS = math.sqrt(-2 * math.log(0.05))


def samples(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show each run's samples, and test images each followed by its reconstruction."""
    figure, axes = style.panels(len(runs), 2, 2.2 * len(runs))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        sheets = results.sheets(experiment, run)
        _show(left, sheets.get("samples", NO_IMAGES)[:60], 10)
        title = f"{_names(experiment, run)}, {wording.epochs(experiment, [run])}: samples"
        left.set_title(style.plain(title))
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
    side = (style.WIDTH - LABEL_WIDTH) / 20
    figure, axes = style.panels(len(runs), 2, 0.25 + len(runs) * (2 * side + 0.1))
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
    side = (style.WIDTH - LABEL_WIDTH) / (10 * len(columns))
    height = 0.25 + len(models) * (max(side, _label_height(experiment, runs)) + 0.08)
    figure, axes = style.panels(len(models), len(columns), height)
    for panel, (model, (dataset, strip)) in zip(axes, product(models, columns), strict=True):
        _show(panel, images[dataset, model][10 * strip : 10 * strip + 10], 10)
        if model == models[0] and strip == 0:
            panel.set_title(style.plain(experiment.dataset_label(dataset)), loc="left")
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

    rows, side = max(map(len, columns)), (style.WIDTH / 2 - LABEL_WIDTH) / 10
    figure, axes = style.panels(rows, 2, rows * (max(side, _label_height(experiment, runs)) + 0.1))
    lines = chain.from_iterable(zip_longest(*columns, fillvalue=""))
    for panel, line in zip(axes, lines, strict=True):
        if isinstance(line, str):
            panel.text(0.5, 0, style.plain(line), ha="center", va="bottom")
            _hide_frame(panel)
        else:
            _show(panel, images[line[:2]][:10], 10)
            _label(panel, wording.model_label(experiment, line.model))
    return figure


def _names(experiment: Experiment, run: Run) -> str:
    return f"{experiment.dataset_label(run.dataset)}, {wording.model_label(experiment, run.model)}"


def _label(axes: Axes, text: str, columns: int = 4) -> None:
    axes.set_ylabel(style.wrapped(text, columns), rotation=0, ha="right", va="center", ma="right")


def _label_height(experiment: Experiment, runs: list[Run]) -> float:
    labels = (style.wrapped(wording.model_label(experiment, run.model), 4) for run in runs)
    return LINE_HEIGHT * max(len(label.splitlines()) for label in labels)


def _show(axes: Axes, images: Pixels, columns: int) -> None:
    if len(images):
        # Without interpolation, the PDF holds the exact pixels.
        picture = np.asarray(export.sheet(images, columns).convert("RGB"))
        axes.imshow(picture, interpolation="none")
    else:
        style.note(axes, "diverged")
    _hide_frame(axes)


def _hide_frame(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)


class Band(NamedTuple):
    """One dataset's part of a figure."""

    dataset: str
    figure: SubFigure
    panels: list[tuple[Axes, results.Arrays]]
    """The panel and the arrays of each run that did not diverge."""


def by_class(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot each run's test latents in a plane, coloured by class."""
    figure, bands = _laid_out(experiment, runs, lambda each: (4 if len(each) <= 12 else 6, 1.0))
    for band in bands:
        classes = results.classes(experiment, band.dataset)
        palette = mpl.colormaps["tab10" if len(classes) <= 10 else "tab20"]
        for panel, arrays in band.panels:
            latents, labels = arrays["codes"][:MAX_POINTS], arrays["labels"][:MAX_POINTS]
            points = latents @ arrays["plane"] if "plane" in arrays else latents[:, :2]
            colours = palette(labels % palette.N)
            colours[labels < 0] = (0.6, 0.6, 0.6, 1)
            size = np.clip(3000 / len(points), 1.5, 9)
            panel.scatter(
                points[:, 0], points[:, 1], s=size, c=colours, linewidths=0, rasterized=True
            )
            panel.add_patch(Circle((0, 0), NORMAL_RADIUS, fill=False, linewidth=0.6))
            panel.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[], frame_on=False)
        if 0 < len(classes) <= MAX_NAMED_CLASSES:
            dots = [Line2D([], [], c=palette(i), marker="o", ls="") for i in range(len(classes))]
            columns = 10 if max(map(len, classes)) <= 4 else 5
            names = [*map(style.plain, classes)]
            band.figure.legend(
                dots, names, loc="outside lower center", ncols=columns, handlelength=1
            )
    return figure


def traversals(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show one test image for each run, decoded as each latent dimension varies."""

    def shape(each: list[results.Arrays]) -> tuple[int, float]:
        sizes = (_traversal_picture(one["traversals"]).shape[:2] for one in each if one)
        ratio = min((height / width for height, width in sizes), default=1)
        return int(np.clip(4 * ratio, 1, 4)), ratio

    figure, bands = _laid_out(experiment, runs, shape)
    for panel, arrays in (pair for band in bands for pair in band.panels):
        panel.imshow(_traversal_picture(arrays["traversals"]), interpolation="none")
        panel.set_axis_off()
    return figure


def _traversal_picture(images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Tile images of shape (dimensions, steps, channels, height, width) into one RGB picture."""
    _, steps, *shape = images.shape
    rows = min(len(images), ROWS)
    blocks = math.ceil(len(images) / rows)
    # Each block is followed by a blank column.
    cells = np.full((blocks * rows, steps + 1, *shape), 255, np.uint8)
    cells[: len(images), :steps] = images
    lines = np.concatenate(np.split(cells, blocks), axis=1)[:, :-1]
    return np.asarray(export.sheet(lines.reshape(-1, *shape), lines.shape[1]).convert("RGB"))


def _laid_out(
    experiment: Experiment,
    runs: list[Run],
    shape: Callable[[list[results.Arrays]], tuple[int, float]],
) -> tuple[Figure, list[Band]]:
    """Lay out a panel for each run. `shape` returns the columns and a panel's height / width."""
    groups = [list(group) for _, group in groupby(runs, lambda run: run.dataset)]
    latents = [[results.latents(experiment, r) for r in group[:MAX_MODELS]] for group in groups]
    columns, heights = [], []
    for each in latents:
        most, ratio = shape(each)
        rows = math.ceil(len(each) / most)
        columns.append(math.ceil(len(each) / rows))
        heights.append(0.5 + rows * (ratio * style.WIDTH / most + 0.35))
    figure, subfigures = style.bands(heights)
    bands = []
    for subfigure, group, each, count in zip(subfigures, groups, latents, columns, strict=True):
        title = experiment.dataset_label(group[0].dataset)
        if len(each) < len(group):
            title += f": the first {len(each)} of {len(group)} models"
        subfigure.suptitle(style.plain(title), fontsize=9)
        band = Band(group[0].dataset, subfigure, [])
        panels = style.first_panels(subfigure, len(each), count)
        for panel, run, arrays in zip(panels, group, each, strict=False):
            label = wording.model_label(experiment, run.model)
            panel.set_title(style.wrapped(label, count), fontsize=8)
            if arrays:
                band.panels.append((panel, arrays))
            else:
                style.note(panel, "diverged")
                panel.set_axis_off()
        bands.append(band)
    return figure, bands
