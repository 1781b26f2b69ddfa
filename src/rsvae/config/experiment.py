"""An experiment: its runs, how each is scored, and which of them are compared."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsvae.config import grids
from rsvae.config.fields import cached
from rsvae.config.paths import RESULTS, Paths, Run
from rsvae.config.registry import PRIOR, Scoring
from rsvae.config.schema import REAL_IMAGES, RESERVED_NAME, Config, parse
from rsvae.config.settings import Settings
from rsvae.util import files
from rsvae.util.errors import InputError

# These config keys say where and how jobs run, and change no result.
MACHINE_KEYS = {"data_dirs", "device", "threads", "cuda_graphs"}
# These are paths on one machine. A score records the hash of the weights instead.
WEIGHTS_KEYS = {"fid_weights", "dinov2"}


@dataclass(frozen=True)
class Experiment:
    config: Config
    paths: Paths
    only: frozenset[Run] | None = None
    """For published results, the runs that exist. None means all the runs of the config."""

    @classmethod
    def of(cls, config: Config) -> "Experiment":
        """Return the config's experiment, whose files go in results/EXPERIMENT."""
        if config.is_published:
            raise InputError(RESERVED_NAME)
        return cls(config, Paths(RESULTS / config.experiment))

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        """Read an experiment.json. The experiment's files are in the same folder."""
        values = files.read_json(path)
        names = values.pop("runs", None)
        whole = cls(parse(values), Paths(path.parent))
        if names is None:
            return whole
        return replace(whole, only=frozenset(run for run in whole.runs() if str(run) in names))

    def save(self, out: Path) -> None:
        """Write experiment.json. For published results it lists the runs, and no local folder."""
        hidden = MACHINE_KEYS if self.only is None else MACHINE_KEYS | WEIGHTS_KEYS
        values = json.loads(self.config.model_dump_json(exclude=hidden, exclude_unset=True))
        if self.only is not None:
            values = grids.without_folders(values)
            values["runs"] = [*map(str, self.runs())]
        files.write_json(out, values)

    def runs(self, dataset: str | None = None, *models: str) -> list[Run]:
        """Return the runs of `models` on `dataset`. By default, of all models on all datasets."""
        return [*self._runs(dataset, models, None)]

    def first_runs(self, dataset: str | None = None, *models: str) -> list[Run]:
        """Return `runs` with only each model's first seed on each dataset, which figures show."""
        return [*self._runs(dataset, models, 1)]

    @cached
    def _runs(self, dataset: str | None, models: tuple[str, ...], seeds: int | None) -> list[Run]:
        runs = []
        for name in [dataset] if dataset else self.config.datasets:
            for model in models or self.config.models:
                planned = (Run(name, model, seed) for seed in self.config.seeds_of(name, model))
                runs += [run for run in planned if self.only is None or run in self.only][:seeds]
        return runs

    @cached
    def settings(self, run: Run) -> Settings:
        """Return the run's complete training settings."""
        return self.config.settings(run.dataset, run.model).model_copy(update={"seed": run.seed})

    def score_epochs(self, run: Run) -> list[int]:
        """Return the earlier epochs at which the run is scored too. Published runs have none."""
        is_scored = self.only is None and self.is_trained(run)
        return self.config.score_epochs_of(run.dataset, run.model) if is_scored else []

    def is_trained(self, run: Run) -> bool:
        """Return False for a run that loads the author's weights instead of training."""
        return self.settings(run).weights == "trained"

    def with_encoder(self, runs: list[Run]) -> list[Run]:
        """Return the runs that have an encoder, which leaves out the GANs."""
        return [run for run in runs if self.settings(run).encoder != "none"]

    def real_baseline(self, dataset: str) -> Run:
        """Return the real-data baseline: a pseudo-run whose samples are training images."""
        return Run(dataset, REAL_IMAGES, 0)

    def real_baselines(self) -> list[Run]:
        """Return the real-data baseline of each dataset that has scores."""
        return [run for run in map(self.real_baseline, self.datasets) if self.features(run)]

    def scorings(self, run: Run) -> list[Scoring]:
        """Return the ways in which a run is scored, with the prior's samples first."""
        if run.model == REAL_IMAGES:
            planned = [*map(Scoring, self.extractors(run.dataset))]
        else:
            planned = self.config.scorings_of(*run)
        return [one for one in planned if self.only is None or self.score_file(run, one).exists()]

    def score_file(self, run: Run, scoring: Scoring) -> Path:
        return self.paths.score(scoring.extractor, run, scoring.sampler)

    def will_exist(self, path: Path) -> bool:
        """Return whether a planned file will exist. Published results keep only some files."""
        return self.only is None or path.exists()

    def samplers(self, run: Run) -> list[str]:
        """Return the samplers whose images are scored, with the prior first."""
        return [*dict.fromkeys(one.sampler for one in self.scorings(run))]

    def features(self, run: Run) -> list[str]:
        """Return the feature networks that score the run."""
        return [one.extractor for one in self.scorings(run) if one.sampler == PRIOR]

    def extractors(self, dataset: str | None = None) -> list[str]:
        """Return the feature networks that score some run, with the config's `features` first."""
        if self.only is None:
            return [*self._planned_extractors(dataset)]
        return self._find_extractors(dataset)  # Not cached, since publishing adds score files.

    def _find_extractors(self, dataset: str | None) -> list[str]:
        used = [extractor for run in self.runs(dataset) for extractor in self.features(run)]
        return [name for name in dict.fromkeys([*self.config.features, *used]) if name in used]

    _planned_extractors = cached(_find_extractors)

    def scored_with(self, extractor: str, runs: list[Run]) -> list[Run]:
        return [run for run in runs if extractor in self.features(run)]

    def datasets_scored_with(self, extractor: str) -> list[str]:
        return [dataset for dataset in self.datasets if extractor in self.extractors(dataset)]

    def common_extractor(self, runs: list[Run]) -> str | None:
        """Return the first feature network that scores all of the runs, if there is one."""
        return next((n for n in self.extractors() if self.scored_with(n, runs) == runs), None)

    @property
    def datasets(self) -> list[str]:
        """The datasets that have at least one run."""
        return [name for name in self.config.datasets if self.first_runs(name)]

    @property
    def tuning_datasets(self) -> list[str]:
        """The datasets whose runs are scored on held-out training images."""
        return [name for name in self.datasets if self.config.dataset_settings[name].holdout]

    @property
    @cached
    def reported(self) -> "Experiment":
        """This experiment without its tuning datasets, unless it has no others."""
        tuning = self.tuning_datasets
        tested = [name for name in self.datasets if name not in tuning]
        return replace(self, config=self.config.model_copy(update={"datasets": tested or tuning}))

    def candidates_for(self, original: str) -> list[str]:
        """Return the datasets whose `source` is `original`, then those whose `stands_for` is."""
        entries, datasets = self.config.dataset_settings, self.reported.datasets
        names = [name for name in datasets if entries[name].source == original]
        return names + [name for name in datasets if entries[name].stands_for == original]

    def dataset_shown_as(self, original: str) -> str | None:
        """Return the candidate shown as the paper's dataset `original`. One with `rs` is best."""
        names = self.candidates_for(original)
        return min(names, key=lambda name: not self.runs(name, "rs"), default=None)

    def dataset_label(self, name: str) -> str:
        return self.config.dataset_settings[name].label or name

    def model_label(self, name: str) -> str:
        """Return the model's `label`. A grid's model has its grid values added by default."""
        if name == REAL_IMAGES:
            return "Training images"
        if label := self.config.model_settings[name].label:
            return label
        method, values = self.config.point(name)
        return grids.label_with_values(self.model_label(method), values) if values else name

    def label_without_grid(self, model: str) -> str:
        """Return the model's label without grid values, for a table that has columns for them."""
        own = self.config.model_settings[model].label
        return own or self.model_label(self.config.point(model).method)

    def grid_keys(self, runs: list[Run]) -> list[str]:
        """Return the dotted names of the settings that the runs' grids vary."""
        return [*dict.fromkeys(key for run in runs for key in self.config.point(run.model).values)]

    def differing_keys(self, dataset: str | None = None) -> list[str]:
        """Return the dotted names of the settings that differ between runs, grid keys first."""
        runs = self.first_runs(dataset)
        each_run = [self.settings(run).in_effect() for run in runs]
        defaults = Settings().in_effect()

        def differs(key: str) -> bool:
            values = [settings.get(key, defaults.get(key)) for settings in each_run]
            return any(value != values[0] for value in values)

        keys = dict.fromkeys(key for settings in each_run for key in settings)
        return [*dict.fromkeys([*self.grid_keys(runs), *filter(differs, keys)])]

    def setting_values(self, run: Run, keys: list[str]) -> dict[str, Any]:
        """Return the run's value for each of the dotted `keys` that has an effect on it."""
        settings = self.settings(run).in_effect()
        return {key: settings[key] for key in keys if key in settings}

    def grid_plots(self) -> list[tuple[str, str]]:
        """Return each (dataset, setting) against which the figure `grid` plots scores."""
        plots = []
        for dataset in self.datasets:
            keys = self.grid_keys(self.first_runs(dataset))
            if chosen := self.config.plot.against:
                keys = [key for key in chosen if key in self.differing_keys(dataset)]
            plots += [(dataset, key) for key in keys]
        return plots
