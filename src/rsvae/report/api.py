"""An experiment's results, as a user's script or notebook reads them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths, Run
from rsvae.report import results
from rsvae.report.figures import style
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels


def load_results(folder: str | Path) -> "Results":
    """Of results/EXPERIMENT. No code from the folder is run."""
    described = Paths(Path(folder).expanduser()).experiment()
    if not described.is_file():
        raise InputError(f"{folder} is not an experiment's folder: it has no {described.name}")
    return Results(Experiment.load(described))


@dataclass(frozen=True)
class Results:
    _experiment: Experiment

    def runs(self, dataset: str | None = None, model: str | None = None) -> list[Run]:
        """Those that did not diverge. The name of a grid's entry means all its models."""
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
        """The rows of scores.csv."""
        return results.scores(self._experiment)

    def traces(self) -> pd.DataFrame:
        """The rows of every trace.csv, each with its run, method and the settings that differ."""
        runs = self._experiment.runs()
        described = results.descriptions(self._experiment)
        traces = (results.trace(self._experiment, run).reset_index() for run in runs)
        each = (
            pd.DataFrame([run._asdict() | described[run]]).merge(trace, how="cross")
            for run, trace in zip(runs, traces, strict=True)
        )
        return pd.concat(each, ignore_index=True)

    def codes(self, run: Run) -> NDArray[np.float32]:
        """Of up to 10,000 test images, with shape (n, latent_dim)."""
        return self._latents(run)["codes"]

    def labels(self, run: Run) -> NDArray[np.int64]:
        """For each of those codes, its place in `classes`, or −1."""
        return self._latents(run)["labels"]

    def classes(self, run: Run) -> list[str]:
        return results.classes(self._experiment, run.dataset)

    def samples(self, run: Run) -> Pixels:
        """The first 64, with shape (n, channels, height, width)."""
        if not (arrays := results.sheets(self._experiment, run)):
            raise InputError(f"{run} has no samples: it diverged, or they were not kept")
        return arrays["samples"]

    def name(self, model: str) -> str:
        """The model's label in figures and tables."""
        return self._experiment.model_label(model)

    def colour(self, model: str) -> str:
        return str(style.line_of(self._experiment, model)["color"])

    def _latents(self, run: Run) -> dict[str, NDArray[Any]]:
        if not (arrays := results.latents(self._experiment, run)):
            raise InputError(f"{run} has no codes: it has no encoder, or they were not kept")
        return arrays
