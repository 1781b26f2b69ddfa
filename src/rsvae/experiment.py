"""An experiment's runs, and where their files are."""

import json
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
        return replace(whole, only=frozenset(run for run in whole.runs() if str(run) in names))

    def save(self, path: Path) -> None:
        listed = {} if self.only is None else {"runs": [*map(str, self.runs())]}
        files.write_json(path, json.loads(self.to_json()) | listed)

    def to_json(self) -> str:
        return self.config.model_dump_json(exclude=MACHINE_KEYS, exclude_unset=True)

    def runs(self, dataset: str | None = None, *models: str) -> list[Run]:
        """The runs of those models on that dataset; by default, of all."""
        planned = (
            Run(name, model, seed)
            for name in ([dataset] if dataset else self.config.datasets)
            for model in models or self.config.models
            for seed in self.config.seeds_of(name, model)
        )
        return [run for run in planned if self.only is None or run in self.only]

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
        scores = (self.score_file(run, network) for network in self.features(run))
        return all(path.exists() and path.stat().st_mtime > trained for path in scores)

    def floor(self, dataset: str) -> Run:
        """A stand-in for a run whose samples are real training images."""
        return Run(dataset, REAL_IMAGES, 0)

    def floors(self) -> list[Run]:
        return [floor for floor in map(self.floor, self.datasets) if self.features(floor)]

    def features(self, run: Run) -> list[str]:
        """The networks that score a run. A floor takes those of all its dataset's runs."""
        if run.model != REAL_IMAGES:
            return [*self.config.features_of(run.dataset, run.model)]
        used = self.networks(run.dataset)
        return [name for name in used if self.only is None or self.score_file(run, name).exists()]

    def networks(self, dataset: str | None = None) -> list[str]:
        """Those that score some run, led by the experiment's own."""
        used = [network for run in self.first_runs(dataset) for network in self.features(run)]
        return [name for name in dict.fromkeys([*self.config.features, *used]) if name in used]

    def scored_with(self, network: str, runs: list[Run]) -> list[Run]:
        return [run for run in runs if network in self.features(run)]

    def datasets_scored_with(self, network: str) -> list[str]:
        return [dataset for dataset in self.datasets if network in self.networks(dataset)]

    def common_network(self, runs: list[Run]) -> str | None:
        """The first on which all the runs can be compared."""
        return next((n for n in self.networks() if self.scored_with(n, runs) == runs), None)

    @property
    def datasets(self) -> list[str]:
        """Those on which something is trained."""
        return [name for name in self.config.datasets if self.runs(name)]

    @property
    def tuning_datasets(self) -> list[str]:
        """Those whose runs are scored on held-out training images."""
        return [name for name in self.datasets if self.config.dataset_settings[name].holdout]

    @property
    def reported(self) -> "Experiment":
        """Without the datasets that serve for tuning, unless there are no others."""
        tuning = self.tuning_datasets
        tested = [name for name in self.datasets if name not in tuning]
        return replace(self, config=self.config.model_copy(update={"datasets": tested or tuning}))

    def settings(self, run: Run) -> Settings:
        return self.config.settings(run.dataset, run.model, seed=run.seed)

    def with_encoder(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if self.settings(run).encoder != "none"]

    def in_place_of(self, published: str) -> str | None:
        """The dataset that takes the place of one of the paper's three."""
        entries, datasets = self.config.dataset_settings, self.reported.datasets
        names = [name for name in datasets if entries[name].source == published]
        names += [name for name in datasets if entries[name].stands_for == published]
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
