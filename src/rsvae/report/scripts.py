"""A user's script: its function `make` takes the results, and returns what the paper names."""

from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rsvae.config.experiment import Experiment
from rsvae.report import latex
from rsvae.report.api import Results
from rsvae.util.errors import InputError
from rsvae.util.loading import load


def figure(experiment: Experiment, script: Path) -> Figure:
    made: Figure = _call(experiment, script, Figure, "a matplotlib Figure")
    return made


def table(experiment: Experiment, script: Path) -> str:
    """A DataFrame's cells stay text. A string is taken for LaTeX."""
    made = _call(experiment, script, pd.DataFrame | str, "a pandas DataFrame, or LaTeX as a str")
    if isinstance(made, str):
        return made
    is_numbered = made.index.names == [None] and pd.api.types.is_integer_dtype(made.index)
    frame = made.rename_axis([name or "" for name in made.index.names])
    frame = frame.reset_index(drop=is_numbered, allow_duplicates=True)
    columns = ("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    header = [latex.escape(_text(name)) for name in frame.columns]
    rows = [[latex.escape(_text(cell)) for cell in row] for row in frame.itertuples(index=False)]
    return latex.table("".join(columns), header, [latex.row(*cells) for cells in rows])


def number(experiment: Experiment, script: Path) -> str:
    made = _call(experiment, script, Real | str, "a number or a str")
    return f"{_text(made) or 'NaN'}\n"


def _call(experiment: Experiment, script: Path, kind: Any, in_words: str) -> Any:
    made = load(f"{script}:make")(Results(experiment))
    if not isinstance(made, kind):
        raise InputError(f"{script}: make must return {in_words}, not {type(made).__name__}")
    return made


def _text(value: Any) -> str:
    if isinstance(value, tuple):  # The name of a column that has several levels.
        return " ".join(map(_text, value))
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, Real):
        return str(value)
    is_whole = isinstance(value, Integral) or 1000 <= abs(float(value)) < 10**9
    return format(value, "z.0f" if is_whole else "z.4g").replace("-", "−")
