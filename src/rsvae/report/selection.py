"""Which runs each figure and table shows. An empty list means that it cannot be made."""

from rsvae.experiment import differences
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.report import original


def compared(experiment: Experiment, dataset: str, *, first_only: bool = False) -> list[Run]:
    """The rivals of table 1, RS first: all but the cookbook's and RS at another λ or cut short."""
    runs = experiment.first_runs(dataset) if first_only else experiment.runs(dataset)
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


def leading_traces(experiment: Experiment) -> list[Run]:
    return [run for dataset in experiment.datasets for run in traced(experiment, dataset)[:1]]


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
    runs = [run for dataset in experiment.datasets for run in compared(experiment, dataset)]
    return experiment.scored_with(experiment.config.features[0], runs)


def tuned(experiment: Experiment) -> list[Run]:
    runs = [run for dataset in experiment.tuning_datasets for run in experiment.runs(dataset)]
    return runs if experiment.common_extractor(runs) else []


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
