"""An experiment's runs, and where their files are."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rsvae import files
from rsvae.config import REAL_IMAGES, Config, parse
from rsvae.settings import Settings

# These say where and how the work is done, and appear in no result.
MACHINE_KEYS = {"data_dirs", "device", "threads", "cuda_graphs", "fid_weights", "dinov2"}


class Run(NamedTuple):
    dataset: str
    model: str
    seed: int

    def __str__(self) -> str:
        return f"{self.dataset}/{self.model}/seed{self.seed}"


@dataclass(frozen=True)
class Experiment:
    config: Config
    root: Path
    only: frozenset[Run] | None = None
    """The runs that exist, in a folder that is filled part by part."""

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        """From the experiment.json in its folder."""
        values = files.read_json(path)
        names = values.pop("runs", None)
        whole = cls(parse(values), path.parent)
        if names is None:
            return whole
        listed = (run for run in whole.runs() + whole.floors() if str(run) in names)
        return replace(whole, only=frozenset(listed))

    def save(self, path: Path) -> None:
        listed = {} if self.only is None else {"runs": [*map(str, self.runs() + self.floors())]}
        files.write_json(path, json.loads(self.to_json()) | listed)

    def to_json(self) -> str:
        return self.config.model_dump_json(exclude=MACHINE_KEYS, exclude_unset=True)

    def runs(self, dataset: str | None = None, *models: str) -> list[Run]:
        """The runs of those models on that dataset; by default, of all."""
        return self._existing(
            Run(name, model, seed)
            for name in ([dataset] if dataset else self.config.datasets)
            for model in models or self.config.models
            for seed in self.config.seeds_of(name, model)
        )

    def first_runs(self, dataset: str | None = None, *models: str) -> list[Run]:
        """One run of each model, for figures: that of its first seed."""
        return [next(cell) for _, cell in groupby(self.runs(dataset, *models), lambda run: run[:2])]

    def is_trained(self, run: Run) -> bool:
        record = self.run_file(run, "run.json")
        settings = self.settings(run).model_dump()
        return record.exists() and files.read_json(record)["settings"] == settings

    def is_scored(self, run: Run) -> bool:
        if not self.is_trained(run):
            return False
        trained = self.run_file(run, "run.json").stat().st_mtime
        scores = (self.score_file(run, network) for network in self.config.features)
        return all(path.exists() and path.stat().st_mtime > trained for path in scores)

    def floors(self) -> list[Run]:
        """Stand-ins for runs whose samples are real training images."""
        return self._existing(Run(dataset, REAL_IMAGES, 0) for dataset in self.datasets)

    @property
    def datasets(self) -> list[str]:
        """Those on which something is trained."""
        return [name for name in self.config.datasets if self.runs(name)]

    def settings(self, run: Run) -> Settings:
        return self.config.settings(run.dataset, run.model, seed=run.seed)

    def with_encoder(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if self.settings(run).encoder != "none"]

    def in_place_of(self, published: str) -> str | None:
        """The dataset that takes the place of one of the paper's three."""
        entries = self.config.dataset_settings
        names = [name for name in self.datasets if entries[name].source == published]
        names += [name for name in self.datasets if entries[name].stands_for == published]
        return names[0] if names else None

    def dataset_label(self, name: str) -> str:
        return self.config.dataset_settings[name].label or name

    def model_label(self, name: str) -> str:
        if name == REAL_IMAGES:
            return "Training images"
        return self.config.model_settings[name].label or name

    def run_file(self, run: Run, name: str) -> Path:
        return self.root / f"runs/{run}/{name}"

    def score_file(self, run: Run, network: str) -> Path:
        return self.root / f"scores/{network}/{run}.json"

    def summary_file(self, dataset: str) -> Path:
        return self.root / f"data/{dataset}/summary.json"

    def classifier_file(self, dataset: str) -> Path:
        return self.root / f"networks/{dataset}/classifier.json"

    def study_file(self, name: str) -> Path:
        return self.root / f"studies/{name}.csv"

    def _existing(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if self.only is None or run in self.only]
