"""One look for all figures. A model keeps its colour, and its dashes tell it apart in grey."""

import re
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from rsvae.experiment import config
from rsvae.experiment.runs import Experiment

WIDTH = 6.5  # Inches: the paper's text width.
# Okabe and Ito's palette, then Tol's muted one.
COLOURS = (
    *("#0072b2", "#000000", "#e69f00", "#009e73", "#999999", "#882255", "#d55e00", "#cc79a7"),
    *("#56b4e9", "#332288", "#88ccee", "#44aa99", "#117733", "#999933", "#ddcc77", "#cc6677"),
    *("#aa4499", "#661100", "#6699cc", "#ee3377", "#775500", "#225555", "#bbcc33"),
)
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = ("o", "s", "^", "D", "P", "X", "v")
# The ticks in each decade, for an axis whose ends differ by more than this factor.
LOG_TICKS = {100: (1,), 5: (1, 2, 5), 0: (1, 1.5, 2, 3, 4, 5, 7)}
UNNAMED = re.compile(r"_child\d+|")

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
    figure = Figure((width, height), layout="constrained")
    return figure, list(np.ravel(figure.subplots(rows, columns, squeeze=False)))


def line_of(experiment: Experiment, model: str, **changes: Any) -> dict[str, Any]:
    """By its place in the shipped config, or after those, so that no preset changes it."""
    place = [*(_shipped_models() | experiment.config.model_settings)].index(model)
    return {
        "color": COLOURS[place % len(COLOURS)],
        "linestyle": DASHES[place % len(DASHES)],
        "marker": MARKERS[place % len(MARKERS)],
    } | changes


@cache
def _shipped_models() -> dict[str, config.ModelEntry]:
    return config.load().model_settings


def plain(label: str) -> str:
    """A user's label, which matplotlib would read as mathematics between dollar signs."""
    return label.replace("$", r"\$")


def log_scale(axes: Axes, which: str = "y") -> None:
    """A log axis with plain numbers, and enough of them even within one decade. Call it last."""
    if not np.isfinite(axes.dataLim.get_points()).all():
        return  # Every run diverged.
    axes.set(**{f"{which}scale": "log"})
    axis = axes.yaxis if which == "y" else axes.xaxis
    low, high = axis.get_view_interval()
    steps = next(steps for span, steps in LOG_TICKS.items() if high / low > span)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axis.set_minor_formatter(NullFormatter())


def legend_above(figure: Figure, axes: Axes, columns: int = 7) -> None:
    # Left to itself, matplotlib leaves out every label that starts with an underscore.
    drawn = [
        one for one in (*axes.lines, *axes.patches) if not UNNAMED.fullmatch(str(one.get_label()))
    ]
    figure.legend(
        drawn, [str(one.get_label()) for one in drawn], loc="outside upper center", ncols=columns
    )
