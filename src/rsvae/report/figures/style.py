"""The style and layout of all figures. Each model has its own colour, dashes and marker."""

import math
import re
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from PIL import Image

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.data import export
from rsvae.util.pixels import Pixels

WIDTH = 6.5  # Inches: the paper's text width.
LETTERS_IN_A_LINE = 125
# Okabe and Ito's palette, then Tol's muted one.
COLOURS = (
    *("#0072b2", "#000000", "#e69f00", "#009e73", "#999999", "#882255", "#d55e00", "#cc79a7"),
    *("#56b4e9", "#332288", "#88ccee", "#44aa99", "#117733", "#999933", "#ddcc77", "#cc6677"),
    *("#aa4499", "#661100", "#6699cc", "#ee3377", "#775500", "#225555", "#bbcc33"),
)
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = ("o", "s", "^", "D", "P", "X", "v")
# The ticks in each decade of a log axis, by the least ratio of the axis's ends.
LOG_TICKS = {100: (1,), 5: (1, 2, 5), 0: (1, 1.5, 2, 3, 4, 5, 7)}
UNNAMED = re.compile(r"_child\d+|_nolegend_|")

mpl.rcParams.update(
    {
        "font.family": ["STIXGeneral", "DejaVu Sans"],
        "mathtext.fontset": "stix",
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "lines.linewidth": 1.2,
        "lines.markersize": 3,
        "legend.frameon": False,
        "legend.fontsize": 8,
        "legend.handlelength": 2.8,
        "savefig.dpi": 250,
        "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    }
)


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH
) -> tuple[Figure, list[Axes]]:
    """Return a figure of that size in inches, and its grid of axes row by row."""
    figure = Figure((width, height), layout="constrained")
    return figure, list(np.ravel(figure.subplots(rows, columns, squeeze=False)))


def bands(heights: list[float], width: float = WIDTH) -> tuple[Figure, list[SubFigure]]:
    """Return a figure and its stacked subfigures, which can each have a title and a legend."""
    figure = Figure((width, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    return figure, list(np.ravel(parts))


def first_panels(band: Figure | SubFigure, count: int, columns: int) -> list[Axes]:
    """Add `count` axes in a grid whose last row may be incomplete."""
    cells = band.add_gridspec(math.ceil(count / columns), columns)
    return [band.add_subplot(cells[index]) for index in range(count)]


def line_of(experiment: Experiment, model: str, variant: int = 0, **changes: Any) -> dict[str, Any]:
    """Return a model's colour, dashes and marker as arguments for `plot`, updated by `changes`.

    The style depends on the model's position in the shipped config, so every preset gives the same.
    The models of a grid share a colour, and differ in dashes and markers. So do the lines of one
    model with different values of `variant`.
    """
    entries = _shipped_models() | experiment.config.model_settings
    method = experiment.config.point(model).method
    place, colour = [*entries].index(method), entries[model].colour or entries[method].colour
    if model != method:
        points = experiment.config.points
        variant += [name for name in points if points[name].method == method].index(model)
    pattern = variant if entries[method].grid else place + variant
    return {
        "color": colour or COLOURS[place % len(COLOURS)],
        "linestyle": DASHES[pattern % len(DASHES)],
        "marker": MARKERS[(place + variant) % len(MARKERS)],
    } | changes


@cache
def _shipped_models() -> dict[str, schema.ModelEntry]:
    return schema.load().model_settings


def sheet(images: Pixels, columns: int, longest_side: int = 1600) -> Image.Image:
    """Tile images into one RGB picture, which is shrunk if it has more pixels than print shows."""
    picture = export.sheet(images, columns).convert("RGB")
    picture.thumbnail((longest_side, longest_side))
    return picture


def plain(label: str) -> str:
    """Escape dollar signs, between which matplotlib would read a user's label as maths."""
    return label.replace("$", r"\$")


def wrapped(label: str, columns: int) -> str:
    """Break a label after commas so that it fits one of `columns` columns."""
    lines: list[str] = []
    for part in re.split(r"(?<=,) ", label):
        if lines and len(lines[-1]) + len(part) < 0.9 * LETTERS_IN_A_LINE / columns:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return plain("\n".join(lines))


def note(axes: Axes, text: str) -> None:
    """Write `text` in the middle of axes that have nothing to show."""
    axes.text(0.5, 0.5, text, ha="center", va="center", style="italic", transform=axes.transAxes)


def log_scale(axes: Axes, which: str = "y") -> None:
    """Make an axis logarithmic, with plain ticks even within one decade. Call it after plotting."""
    if not 0 < getattr(axes.dataLim, f"{which}0") < math.inf:
        return  # There is no data, or a loss is not positive.
    axes.set(**{f"{which}scale": "log"})
    axis = axes.yaxis if which == "y" else axes.xaxis
    low, high = axis.get_view_interval()
    steps = next(steps for span, steps in LOG_TICKS.items() if high / low > span)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axis.set_minor_formatter(NullFormatter())


def legend_height(labels: list[str], width: float = WIDTH) -> float:
    """Return the height in inches of the legend that `legend_above` draws for these labels."""
    return 0.18 * math.ceil(len(labels) / _legend_columns(labels, width))


def _legend_columns(labels: list[str], width: float) -> int:
    # A handle and its gap are as wide as ten letters.
    return max(1, int(LETTERS_IN_A_LINE * width / WIDTH / (max(map(len, labels)) + 10)))


def legend_above(axes: Axes, columns: int | None = None) -> None:
    """Put the axes' legend above their figure or band, by default in as many columns as fit."""
    # Left to itself, matplotlib would omit a user's label that starts with an underscore.
    labels = {one: str(one.get_label()) for one in (*axes.lines, *axes.patches)}
    named = {one: label for one, label in labels.items() if not UNNAMED.fullmatch(label)}
    columns = columns or _legend_columns([*named.values()], axes.figure.figure.get_figwidth())
    axes.figure.legend(named, named.values(), loc="outside upper center", ncols=columns)
