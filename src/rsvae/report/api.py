"""An experiment's results for the user's own code, and the scripts that turn them into the paper.

A script is scripts/NAME.py. Its function `make` takes `Results`, and returns a figure, a table or
a number.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths, Run
from rsvae.report import latex, results
from rsvae.report.figures import style
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels


def load_results(folder: str | Path) -> "Results":
    """Open an experiment's results. This loads no torch, and runs no code from the folder.

    Args:
        folder: results/EXPERIMENT, which holds experiment.json.
    """
    path = Paths(Path(folder).expanduser()).experiment()
    if not path.is_file():
        raise InputError(f"{folder} has no {path.name}: give a folder such as results/EXPERIMENT")
    return Results(Experiment.load(path))


@dataclass(frozen=True)
class Results:
    """The scores, traces, latents and samples of one experiment."""

    _experiment: Experiment

    def runs(self, dataset: str | None = None, model: str | None = None) -> list[Run]:
        """Return the runs that did not diverge, each with `.dataset`, `.model` and `.seed`.

        Args:
            dataset: Only the runs on this dataset.
            model: Only the runs of this model, or of all the models of this entry's grid.
        """
        experiment, point = self._experiment, self._experiment.config.point
        runs = [
            run
            for run in experiment.runs()
            if dataset in (None, run.dataset)
            and model in (None, run.model, point(run.model).method)
        ]
        if not runs:
            raise InputError(f"the experiment has no run with {dataset=} and {model=}")
        return results.finished(experiment, runs)

    def scores(self) -> pd.DataFrame:
        """Return the rows of scores.csv."""
        return results.scores(self._experiment)

    def scores_by_epoch(self) -> pd.DataFrame:
        """Return the rows of scores_by_epoch.csv: the scores at `score_epochs` and at the end."""
        return results.scores_by_epoch(self._experiment, self._experiment.runs())

    def traces(self) -> pd.DataFrame:
        """Return the rows of every trace.csv, with their run, method and varying settings."""
        frames = []
        for run, described in results.descriptions(self._experiment).items():
            trace = results.trace(self._experiment, run).reset_index()
            frames.append(pd.DataFrame([run._asdict() | described]).merge(trace, how="cross"))
        return pd.concat(frames, ignore_index=True)

    def codes(self, run: Run) -> NDArray[np.float32]:
        """Return the run's latents of up to 10,000 test images, with shape (n, latent_dim)."""
        return self._latents(run)["codes"]

    def labels(self, run: Run) -> NDArray[np.int64]:
        """Return the index in `classes` of each of `run`'s latents, or −1 for no label."""
        return self._latents(run)["labels"]

    def classes(self, run: Run) -> list[str]:
        """Return the names of the classes of the run's dataset."""
        return results.classes(self._experiment, run.dataset)

    def samples(self, run: Run) -> Pixels:
        """Return the run's first 64 samples, as uint8 of shape (n, channels, height, width)."""
        if not (arrays := results.sheets(self._experiment, run)):
            raise InputError(f"{run} has no samples: it diverged, or was published without them")
        return arrays["samples"]

    def name(self, model: str) -> str:
        """Return the model's label in figures and tables."""
        return self._experiment.model_label(model)

    def colour(self, model: str) -> str:
        """Return the model's colour in figures, as in "#0072b2"."""
        return str(style.line_of(self._experiment, model)["color"])

    def _latents(self, run: Run) -> results.Arrays:
        if not (arrays := results.latents(self._experiment, run)):
            raise InputError(
                f"{run} has no latents: it has no encoder, diverged, or was published without them"
            )
        return arrays


def script_figure(experiment: Experiment, script: Path) -> Figure:
    figure: Figure = _run_script(experiment, script, Figure, "a matplotlib Figure")
    return figure


def script_table(experiment: Experiment, script: Path) -> str:
    """Return the script's table as LaTeX. A DataFrame's cells are escaped, and a str is not."""
    expected = "a pandas DataFrame, or LaTeX as a str"
    table = _run_script(experiment, script, pd.DataFrame | str, expected)
    if isinstance(table, str):
        return table
    is_numbered = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    frame = table.rename_axis([name or "" for name in table.index.names])
    frame = frame.reset_index(drop=is_numbered, allow_duplicates=True)
    columns = ("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    header = [latex.escape(_text(name)) for name in frame.columns]
    rows = [[latex.escape(_text(cell)) for cell in row] for row in frame.itertuples(index=False)]
    return latex.table("".join(columns), header, [latex.row(*cells) for cells in rows])


def script_number(experiment: Experiment, script: Path) -> str:
    number = _run_script(experiment, script, Real | str, "a number or a str")
    return f"{_text(number) or 'NaN'}\n"


def _run_script(experiment: Experiment, script: Path, kind: Any, expected: str) -> Any:
    value = load(f"{script}:make")(Results(experiment))
    if not isinstance(value, kind):
        raise InputError(f"{script}: make must return {expected}, not {type(value).__name__}")
    return value


def _text(value: Any) -> str:
    """Format a table's cell. A number gets four significant digits."""
    if isinstance(value, tuple):  # The name of a column that has several levels.
        return " ".join(map(_text, value))
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, Real):
        return str(value)
    is_whole = isinstance(value, Integral) or 1000 <= abs(float(value)) < 10**9
    return format(value, "z.0f" if is_whole else "z.4g").replace("-", "−")
