"""Which runs each figure and table shows. An empty list means that it cannot be made."""

from rsvae.config import differences
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import original

# More would not fit a page.
MAX_NEAR_TRAINING = 12


def compared(experiment: Experiment, dataset: str, *, first_only: bool = False) -> list[Run]:
    """RS and its rivals: all but the cookbook's, the author's, and RS at another λ or cut short."""
    runs = experiment.first_runs(dataset) if first_only else experiment.runs(dataset)
    runs = [*filter(experiment.is_trained, runs)]
    apart = {*original.COOKBOOK, *original.ABLATIONS}
    chosen = [run for run in runs if run.model not in apart and not _repeats_rs(experiment, run)]
    return sorted(chosen or runs, key=lambda run: run.model != "rs")


def traced(experiment: Experiment, dataset: str | None) -> list[Run]:
    return (
        experiment.with_encoder(compared(experiment, dataset, first_only=True)) if dataset else []
    )


def leading(experiment: Experiment, dataset: str | None) -> list[Run]:
    """The one run that stands for a dataset."""
    return (traced(experiment, dataset) or experiment.first_runs(dataset))[:1] if dataset else []


def leading_seeds(experiment: Experiment, dataset: str | None) -> list[Run]:
    """Every seed of the first model that has traces."""
    firsts = traced(experiment, dataset)[:1]
    return [run for first in firsts for run in experiment.runs(dataset, first.model)]


def leading_traces(experiment: Experiment) -> list[Run]:
    return [run for dataset in experiment.datasets for run in leading_seeds(experiment, dataset)]


def all_traces(experiment: Experiment) -> list[Run]:
    """The reproduction has too many models for one panel, so it shows the rivals alone."""
    if not experiment.config.reproduction:
        return encoding(experiment)
    return [run for dataset in experiment.datasets for run in traced(experiment, dataset)]


def on_one_dataset(experiment: Experiment, least: int, *models: str) -> list[Run]:
    """The models' first runs on MNIST or, failing that, on the first dataset with enough."""
    datasets = filter(None, [experiment.in_place_of("mnist"), *experiment.datasets])
    candidates = (experiment.first_runs(dataset, *models) for dataset in datasets if models)
    return next((runs for runs in candidates if len(runs) >= least), [])


def encoding(experiment: Experiment) -> list[Run]:
    return experiment.with_encoder(experiment.first_runs())


def with_codes(experiment: Experiment) -> list[Run]:
    """Published runs have none."""
    return encoding(experiment) if experiment.only is None else []


def probed(experiment: Experiment) -> list[Run]:
    return experiment.with_encoder(experiment.runs()) if with_codes(experiment) else []


def gridded(experiment: Experiment) -> list[Run]:
    return experiment.runs() if differences.plotted(experiment) else []


def swept(experiment: Experiment) -> list[Run]:
    firsts = experiment.with_encoder(on_one_dataset(experiment, 2, *experiment.config.sweep))
    runs = [run for first in firsts for run in experiment.runs(first.dataset, first.model)]
    return runs if experiment.common_extractor(runs) else []


def in_table1(experiment: Experiment) -> list[Run]:
    """The paper's three models or, with none of them, what takes their place. Then the author's."""
    runs = _scored(experiment, _all_compared(experiment))
    runs = [run for run in runs if run.model in original.RIVALS] or runs
    borrowed = [run for run in experiment.runs() if not experiment.is_trained(run)]
    return runs and runs + _scored(experiment, borrowed)


def beyond_table1(experiment: Experiment) -> list[Run]:
    """The other rivals of RS, after RS itself."""
    runs = _scored(experiment, _all_compared(experiment))
    datasets = {run.dataset for run in runs if run.model not in original.RIVALS}
    return [r for r in runs if r.dataset in datasets and r.model not in original.RIVALS[1:]]


def with_image_term(experiment: Experiment) -> list[Run]:
    """For each dataset, the last model that has such a term."""
    runs = experiment.reported.first_runs()
    last = {run.dataset: run for run in runs if experiment.settings(run).image_penalty != "none"}
    return [*last.values()]


def near_training(experiment: Experiment) -> list[Run]:
    """In the reproduction, only the leading model and those with a term on the images."""
    runs = [run for run in experiment.first_runs() if experiment.has(experiment.paths.nearest(run))]
    if not experiment.config.reproduction:
        return runs[:MAX_NEAR_TRAINING]
    firsts = {run for dataset in experiment.datasets for run in leading(experiment, dataset)}
    return [r for r in runs if r in firsts or experiment.settings(r).image_penalty != "none"]


def tuned(experiment: Experiment) -> list[Run]:
    each = map(experiment.runs, experiment.tuning_datasets)
    return [run for runs in each if experiment.common_extractor(runs) for run in runs]


def _all_compared(experiment: Experiment) -> list[Run]:
    return [run for dataset in experiment.datasets for run in compared(experiment, dataset)]


def _scored(experiment: Experiment, runs: list[Run]) -> list[Run]:
    return experiment.scored_with(experiment.config.features[0], runs)


def _repeats_rs(experiment: Experiment, run: Run) -> bool:
    """At another λ of the sweep, or for fewer epochs."""
    config, short = experiment.config, experiment.settings(run)
    if run.model != "rs" and run.model in config.sweep and "rs" in config.model_settings:
        varied = {"weight", "cost_weight", "epochs", "seed"}
        rs = config.settings(run.dataset, "rs")
        if short.model_dump(exclude=varied) == rs.model_dump(exclude=varied):
            return True
    return any(
        short.epochs < whole.epochs
        and short == whole.model_copy(update={"epochs": short.epochs, "seed": short.seed})
        for whole in map(experiment.settings, experiment.first_runs(run.dataset, "rs"))
    )
