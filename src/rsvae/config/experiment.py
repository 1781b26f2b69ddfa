"""An experiment's runs, and which of them are compared."""

import json
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from rsvae.config import grids
from rsvae.config.paths import REFERENCE, RESULTS, Paths, Run
from rsvae.config.registry import PRIOR, Scoring
from rsvae.config.schema import REAL_IMAGES, Config, parse
from rsvae.config.settings import Settings
from rsvae.util import files
from rsvae.util.errors import InputError

# These say how the work is done, and change no result.
MACHINE_KEYS = {"data_dirs", "device", "threads", "cuda_graphs"}
# These name files of one machine, which scores record by their content.
WEIGHTS_KEYS = {"fid_weights", "dinov2"}


@dataclass(frozen=True)
class Experiment:
    config: Config
    paths: Paths
    only: frozenset[Run] | None = None
    """The runs that exist, in a folder that is filled part by part."""
    _settings: dict[Run, Settings] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @classmethod
    def of(cls, config: Config) -> "Experiment":
        """In the folder of results that the config names."""
        if config.is_published:
            raise InputError(f"experiment: {REFERENCE} is kept for the published results")
        return cls(config, Paths(RESULTS / config.experiment))

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        """From the experiment.json in its folder."""
        values = files.read_json(path)
        names = values.pop("runs", None)
        whole = cls(parse(values), Paths(path.parent))
        if names is None:
            return whole
        return replace(whole, only=frozenset(run for run in whole.runs() if str(run) in names))

    def save(self, out: Path) -> None:
        """With `only`, as a record that others can read: without this machine's files."""
        hidden = MACHINE_KEYS if self.only is None else MACHINE_KEYS | WEIGHTS_KEYS
        values = json.loads(self.config.model_dump_json(exclude=hidden, exclude_unset=True))
        if self.only is not None:
            values["runs"] = [*map(str, self.runs())]
        files.write_json(out, values)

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

    def floor(self, dataset: str) -> Run:
        """A pretend run whose samples are real training images. It shows the best score."""
        return Run(dataset, REAL_IMAGES, 0)

    def floors(self) -> list[Run]:
        return [floor for floor in map(self.floor, self.datasets) if self.features(floor)]

    def scorings(self, run: Run) -> list[Scoring]:
        """How a run is scored, by the prior's samples first. A published one may lack some."""
        if run.model == REAL_IMAGES:
            planned = [*map(Scoring, self.extractors(run.dataset))]
        else:
            features = self.config.features_of(run.dataset, run.model)
            planned = [
                Scoring(name, sampler) for sampler in self.samplers(run) for name in features
            ]
        return [one for one in planned if self.has(self.score_file(run, one))]

    def score_file(self, run: Run, scoring: Scoring) -> Path:
        return self.paths.score(scoring.extractor, run, scoring.sampler)

    def has(self, path: Path) -> bool:
        """Whether a file that is planned will be there. Published runs keep only some."""
        return self.only is None or path.exists()

    def samplers(self, run: Run) -> list[str]:
        samplers = self.config.samplers_of(run.dataset, run.model)
        return samplers if samplers == [PRIOR] or self.with_encoder([run]) else [PRIOR]

    def features(self, run: Run) -> list[str]:
        """The extractors that score a run. Real images are scored by each one on their dataset."""
        return [one.extractor for one in self.scorings(run) if one.sampler == PRIOR]

    def extractors(self, dataset: str | None = None) -> list[str]:
        """The extractors that score some run, with those of `features` first."""
        used = [extractor for run in self.first_runs(dataset) for extractor in self.features(run)]
        return [name for name in dict.fromkeys([*self.config.features, *used]) if name in used]

    def scored_with(self, extractor: str, runs: list[Run]) -> list[Run]:
        return [run for run in runs if extractor in self.features(run)]

    def datasets_scored_with(self, extractor: str) -> list[str]:
        return [dataset for dataset in self.datasets if extractor in self.extractors(dataset)]

    def common_extractor(self, runs: list[Run]) -> str | None:
        """The first extractor that scores every one of the runs."""
        return next((n for n in self.extractors() if self.scored_with(n, runs) == runs), None)

    @property
    def datasets(self) -> list[str]:
        """The datasets on which something is trained."""
        return [name for name in self.config.datasets if self.runs(name)]

    @property
    def tuning_datasets(self) -> list[str]:
        """The datasets whose runs are scored on held-out training images."""
        return [name for name in self.datasets if self.config.dataset_settings[name].holdout]

    @property
    def reported(self) -> "Experiment":
        """Without the datasets that serve for tuning, unless there are no others."""
        tuning = self.tuning_datasets
        tested = [name for name in self.datasets if name not in tuning]
        return replace(self, config=self.config.model_copy(update={"datasets": tested or tuning}))

    def settings(self, run: Run) -> Settings:
        if run not in self._settings:  # A plan asks thousands of times.
            self._settings[run] = self.config.settings(run.dataset, run.model, seed=run.seed)
        return self._settings[run]

    def is_trained(self, run: Run) -> bool:
        """Here, and not by the paper's author."""
        return self.settings(run).weights == "trained"

    def with_encoder(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if self.settings(run).encoder != "none"]

    def candidates_for(self, original: str) -> list[str]:
        """The datasets that are one of the paper's three, and then those that stand for it."""
        entries, datasets = self.config.dataset_settings, self.reported.datasets
        names = [name for name in datasets if entries[name].source == original]
        return names + [name for name in datasets if entries[name].stands_for == original]

    def in_place_of(self, original: str) -> str | None:
        """The candidate that takes its place: the first with the paper's model, if any has it."""
        names = self.candidates_for(original)
        return min(names, key=lambda name: not self.runs(name, "rs"), default=None)

    def dataset_label(self, name: str) -> str:
        return self.config.dataset_settings[name].label or name

    def model_label(self, name: str) -> str:
        if name == REAL_IMAGES:
            return "Training images"
        if label := self.config.model_settings[name].label:
            return label
        method, values = self.config.point(name)
        return grids.labelled(self.model_label(method), values) if values else name

    def label_beside_settings(self, model: str) -> str:
        """For a table in which the values of the model's grid have columns of their own."""
        own = self.config.model_settings[model].label
        return own or self.model_label(self.config.point(model).method)
