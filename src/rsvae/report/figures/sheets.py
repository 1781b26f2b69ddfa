"""Figures with a panel for each run: its samples, its reconstructions and its latents."""

import math
from itertools import chain, product, zip_longest

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from PIL import Image

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.data import export
from rsvae.report import results, wording
from rsvae.report.figures import style
from rsvae.util import files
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
    figure, axes = style.panels(len(runs), 2, len(runs) * (0.25 + 1.95 * _aspect(experiment, runs)))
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
    side = _aspect(experiment, runs) * (style.WIDTH - LABEL_WIDTH) / 20
    figure, axes = style.panels(len(runs), 2, 0.25 + len(runs) * (2 * side + 0.1))
    for run, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        found = results.nearest(experiment, run)
        generated, real = (found.get(name, NO_IMAGES) for name in ("samples", "training_images"))
        half = len(generated) // 2
        _show(left, np.concatenate([generated[:half], real[:half]]), half)
        _show(right, np.concatenate([generated[half:], real[half:]]), half)
        _label(left, _names(experiment, run), 8)
    axes[0].set_title("The first samples")
    axes[1].set_title("The samples most like a copy")
    return figure


def _strips(experiment: Experiment, runs: list[Run], sheet: str) -> Figure:
    """Show strips of ten images, with a row for each model and a column for each dataset."""
    datasets = [*results.by_dataset(runs)]
    models = [name for name in experiment.config.models if any(r.model == name for r in runs)]
    if len(runs) < len(models) * len(datasets):  # Such a table would have holes.
        return _listed_strips(experiment, runs, sheet)
    columns = [(name, strip) for name in datasets for strip in range(1 + (len(datasets) == 1))]
    side = _aspect(experiment, runs) * (style.WIDTH - LABEL_WIDTH) / (10 * len(columns))
    height = 0.25 + len(models) * (max(side, _label_height(experiment, runs)) + 0.08)
    figure, axes = style.panels(len(models), len(columns), height)
    for panel, (model, (dataset, strip)) in zip(axes, product(models, columns), strict=True):
        arrays = results.sheets(experiment, experiment.first_runs(dataset, model)[0])
        _show(panel, arrays.get(sheet, NO_IMAGES)[10 * strip : 10 * strip + 10], 10)
        if model == models[0] and strip == 0:
            panel.set_title(style.plain(experiment.dataset_label(dataset)), loc="left")
        if (dataset, strip) == columns[0]:
            _label(panel, experiment.model_label(model))
    return figure


def _listed_strips(experiment: Experiment, runs: list[Run], sheet: str) -> Figure:
    """List the strips in two columns, under a heading for each dataset and number of epochs."""

    def heading_of(run: Run) -> str:
        heading = f"{experiment.dataset_label(run.dataset)}, {wording.epochs(experiment, [run])}"
        is_swept = run.model in experiment.config.sweep and run.model != "rs"
        return f"{heading}, by λ" if is_swept else heading

    columns: tuple[list[Run | str], ...] = ([], [])
    for heading, group in results.grouped(runs, heading_of).items():
        min(columns, key=len).extend([heading, *group])

    rows = max(map(len, columns))
    side = _aspect(experiment, runs) * (style.WIDTH / 2 - LABEL_WIDTH) / 10
    figure, axes = style.panels(rows, 2, rows * (max(side, _label_height(experiment, runs)) + 0.1))
    lines = chain.from_iterable(zip_longest(*columns, fillvalue=""))
    for panel, line in zip(axes, lines, strict=True):
        if isinstance(line, str):
            panel.text(0.5, 0, style.plain(line), ha="center", va="bottom")
            _hide_frame(panel)
        else:
            _show(panel, results.sheets(experiment, line).get(sheet, NO_IMAGES)[:10], 10)
            _label(panel, experiment.model_label(line.model))
    return figure


def _aspect(experiment: Experiment, runs: list[Run]) -> float:
    """Return the tallest images' height / width, up to 2 so that the figure fits a page."""
    summaries = (files.read_json(experiment.paths.summary(run.dataset)) for run in runs)
    return float(min(2, max(one["shape"][1] / one["shape"][2] for one in summaries)))


def _names(experiment: Experiment, run: Run) -> str:
    return f"{experiment.dataset_label(run.dataset)}, {experiment.model_label(run.model)}"


def _label(axes: Axes, text: str, columns: int = 4) -> None:
    axes.set_ylabel(style.wrapped(text, columns), rotation=0, ha="right", va="center", ma="right")


def _label_height(experiment: Experiment, runs: list[Run]) -> float:
    labels = (style.wrapped(experiment.model_label(run.model), 4) for run in runs)
    return LINE_HEIGHT * max(len(label.splitlines()) for label in labels)


def _show(axes: Axes, images: Pixels, columns: int) -> None:
    if len(images):
        # Without interpolation, the PDF holds the exact pixels.
        axes.imshow(style.sheet(images, columns), interpolation="none")
    else:
        style.note(axes, "diverged")
    _hide_frame(axes)


def _hide_frame(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)


def by_class(experiment: Experiment, runs: list[Run]) -> Figure:
    """Plot each run's test latents in a plane, coloured by class."""
    figure, panels = _panel_for_each(experiment, dict.fromkeys(runs, 1.0))
    groups = results.by_dataset(runs)
    for band, (dataset, group) in zip(figure.subfigs, groups.items(), strict=True):
        classes = results.classes(experiment, dataset)
        palette = mpl.colormaps["tab10" if len(classes) <= 10 else "tab20"]
        for run in filter(panels.get, group):
            _scatter(panels[run], results.latents(experiment, run), palette)
        if 0 < len(classes) <= MAX_NAMED_CLASSES:
            dots = [Line2D([], [], c=palette(i), marker="o", ls="") for i in range(len(classes))]
            columns = 10 if max(map(len, classes)) <= 4 else 5
            names = [*map(style.plain, classes)]
            band.legend(dots, names, loc="outside lower center", ncols=columns, handlelength=1)
    return figure


def _scatter(panel: Axes, arrays: results.Arrays, palette: Colormap) -> None:
    latents, labels = arrays["codes"][:MAX_POINTS], arrays["labels"][:MAX_POINTS]
    x, y = (latents @ arrays["plane"] if "plane" in arrays else latents[:, :2]).T
    colours = palette(labels % palette.N)
    colours[labels < 0] = (0.6, 0.6, 0.6, 1)
    panel.scatter(x, y, s=np.clip(3000 / len(x), 1.5, 9), c=colours, linewidths=0, rasterized=True)
    panel.add_patch(Circle((0, 0), NORMAL_RADIUS, fill=False, linewidth=0.6))
    panel.set(aspect="equal", adjustable="datalim")


def class_samples(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show each conditional run's samples, with a row for each of the first classes."""
    classes = {run: results.classes(experiment, run.dataset)[:MAX_NAMED_CLASSES] for run in runs}
    aspects = {run: _aspect(experiment, [run]) * len(classes[run]) / 8 for run in runs}
    figure, panels = _panel_for_each(experiment, aspects, squares=2)
    for run, panel in panels.items():
        rows = results.sheets(experiment, run)["class_samples"][:MAX_NAMED_CLASSES]
        _show(panel, np.concatenate(rows), rows.shape[1])
        centres = (np.arange(len(rows)) + 0.5) * panel.get_ylim()[0] / len(rows)
        panel.set_yticks(centres, map(style.plain, classes[run][: len(rows)]))
    return figure


def traversals(experiment: Experiment, runs: list[Run]) -> Figure:
    """Show one test image for each run, decoded as each latent dimension varies."""
    found = ((run, results.latents(experiment, run)) for run in runs)
    pictures = {run: _traversal_picture(arrays["traversals"]) for run, arrays in found if arrays}
    aspects = {run: picture.height / picture.width for run, picture in pictures.items()}
    figure, panels = _panel_for_each(experiment, dict.fromkeys(runs, 1.0) | aspects)
    for run, panel in panels.items():
        panel.imshow(pictures[run], interpolation="none")
    return figure


def _traversal_picture(images: Pixels) -> Image.Image:
    """Tile images of shape (dimensions, steps, channels, height, width) into one RGB picture."""
    _, steps, *shape = images.shape
    rows = min(len(images), ROWS)
    blocks = math.ceil(len(images) / rows)
    # Each block is followed by a blank column.
    cells = np.full((blocks * rows, steps + 1, *shape), 255, np.uint8)
    cells[: len(images), :steps] = images
    lines = np.concatenate(np.split(cells, blocks), axis=1)[:, :-1]
    return style.sheet(lines.reshape(-1, *shape), lines.shape[1])


def _panel_for_each(
    experiment: Experiment, aspects: dict[Run, float], squares: int | None = None
) -> tuple[Figure, dict[Run, Axes]]:
    """Return a figure with a band for each dataset, and the panel of each run that finished.

    `aspects` gives each panel's height / width. A row holds up to `squares` panels, by default 4
    or 6, and fewer if they are wide.
    """
    groups, columns, heights = results.by_dataset(aspects), [], []
    for group in groups.values():
        count, aspect = min(len(group), MAX_MODELS), min(aspects[run] for run in group)
        most = max(1, int((squares or (4 if count <= 12 else 6)) * min(aspect, 1)))
        rows = math.ceil(count / most)
        columns.append(math.ceil(count / rows))
        heights.append(0.5 + rows * (min(aspect, 3) * style.WIDTH / most + 0.35))
    figure, bands = style.bands(heights)
    panels = {}
    for band, (dataset, group), count in zip(bands, groups.items(), columns, strict=True):
        shown, title = group[:MAX_MODELS], experiment.dataset_label(dataset)
        if shown != group:
            title += f": the first {len(shown)} of {len(group)} models"
        band.suptitle(style.plain(title), fontsize=9)
        for run, panel in zip(shown, style.first_panels(band, len(shown), count), strict=True):
            panel.set_title(style.wrapped(experiment.model_label(run.model), count), fontsize=8)
            _hide_frame(panel)
            if results.diverged_epoch(experiment, run):
                style.note(panel, "diverged")
            else:
                panels[run] = panel
    return figure, panels
