"""The settings that tell an experiment's runs apart."""

from typing import Any

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.settings import Settings


def differing(experiment: Experiment, dataset: str | None = None) -> list[str]:
    """By dotted name, with the keys of the grids first."""
    runs = experiment.first_runs(dataset)
    each = [experiment.settings(run).in_effect() for run in runs]
    defaults = Settings().in_effect()

    def differs(key: str) -> bool:
        values = [settings.get(key, defaults.get(key)) for settings in each]
        return any(value != values[0] for value in values)

    keys = dict.fromkeys(key for settings in each for key in settings)
    return [*dict.fromkeys([*grid_keys(experiment, runs), *filter(differs, keys)])]


def grid_keys(experiment: Experiment, runs: list[Run]) -> list[str]:
    points = (experiment.config.point(run.model) for run in runs)
    return [*dict.fromkeys(key for point in points for key in point.values)]


def values_of(experiment: Experiment, run: Run, keys: list[str]) -> dict[str, Any]:
    """Of those keys that have an effect on the run."""
    settings = experiment.settings(run).in_effect()
    return {key: settings[key] for key in keys if key in settings}


def plotted(experiment: Experiment) -> list[tuple[str, str]]:
    """Each dataset, with each setting along which the figure `grid` shows its scores."""
    views = []
    for dataset in experiment.datasets:
        keys = grid_keys(experiment, experiment.first_runs(dataset))
        if chosen := experiment.config.plot.against:
            keys = [key for key in chosen if key in differing(experiment, dataset)]
        views += [(dataset, key) for key in keys]
    return views
