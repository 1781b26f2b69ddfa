"""Figures of the latent space: the latents by class, and a traversal of each dimension."""

import math
from collections.abc import Callable
from itertools import groupby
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

# Per dataset. More models would make the panels too small to read.
MAX_MODELS = 24
MAX_POINTS = 2000
MAX_NAMED_CLASSES = 20
# A traversal has a row for each dimension, and starts a new block after this many rows.
ROWS = 8
# The radius of the circle that contains 95% of N(0, I) in the plane.
NORMAL_RADIUS = math.sqrt(-2 * math.log(0.05))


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
