"""The reproduction's own figures and tables, and the runs that each shows."""

from dataclasses import replace
from functools import partial

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import entries
from rsvae.report.entries import Entry, all_seeds
from rsvae.report.reproduction import original


def compared(experiment: Experiment, dataset: str) -> list[Run]:
    """Return the first runs of RS and of the models that it is compared with.

    This leaves out the cookbook's models, the ablations, the author's weights, and RS with
    another λ or fewer epochs, unless the dataset has nothing else.
    """
    runs = [*filter(experiment.is_trained, experiment.first_runs(dataset))]
    apart = {*original.COOKBOOK, *original.ABLATIONS}
    chosen = [run for run in runs if run.model not in apart and not _repeats_rs(experiment, run)]
    return sorted(chosen or runs, key=lambda run: run.model != "rs")


def _repeats_rs(experiment: Experiment, run: Run) -> bool:
    """Tell whether the run is RS with another λ of the sweep, or with fewer epochs."""
    config = experiment.config
    if run.model == "rs" or "rs" not in config.model_settings:
        return False
    own, rs = config.settings(run.dataset, run.model), config.settings(run.dataset, "rs")
    changed = {key for key, value in own if value != getattr(rs, key)}
    if run.model in config.sweep:
        return changed <= {"weight", "cost_weight", "epochs"}
    return changed == {"epochs"} and own.epochs < rs.epochs and "rs" in config.models


def is_large(experiment: Experiment, run: Run) -> bool:
    """Tell whether the run is like `rs_large`, which is shown apart from the paper's networks."""
    settings = experiment.settings(run)
    return settings.image_penalty == "features" and settings.network.name == "resnet"


def _traced(experiment: Experiment, dataset: str | None) -> list[Run]:
    runs = experiment.with_encoder(compared(experiment, dataset)) if dataset else []
    return [run for run in runs if not is_large(experiment, run)] or runs


def _main_run(experiment: Experiment, dataset: str | None) -> list[Run]:
    """Return the one run whose samples represent the dataset."""
    return (_traced(experiment, dataset) or experiment.first_runs(dataset))[:1] if dataset else []


def _main_seeds(experiment: Experiment, dataset: str | None) -> list[Run]:
    """Return every seed of the dataset's first model that has traces."""
    return all_seeds(experiment, _traced(experiment, dataset)[:1])


def _compared_and_scored(experiment: Experiment) -> list[Run]:
    firsts = [run for dataset in experiment.datasets for run in compared(experiment, dataset)]
    return experiment.scored_with(experiment.config.features[0], all_seeds(experiment, firsts))


def _in_table1(experiment: Experiment) -> list[Run]:
    """Return the paper's three models (or all others if it has none), then the author's weights."""
    runs = _compared_and_scored(experiment)
    runs = [run for run in runs if run.model in original.TABLE1_MODELS] or runs
    authors = [run for run in experiment.runs() if not experiment.is_trained(run)]
    return runs and runs + experiment.scored_with(experiment.config.features[0], authors)


def _beyond_table1(experiment: Experiment) -> list[Run]:
    """Return RS and the models that the paper lacks, on the datasets that have such models."""
    runs = _compared_and_scored(experiment)
    datasets = {run.dataset for run in runs if run.model not in original.TABLE1_MODELS}
    return [run for run in runs if run.dataset in datasets and run.model not in ("sw", "cw")]


def with_image_term(experiment: Experiment) -> list[Run]:
    """Return each dataset's last model that has an `image_penalty` on patches."""
    runs, on_patches = experiment.reported.first_runs(), ("patches", "critic")
    last = {r.dataset: r for r in runs if experiment.settings(r).image_penalty in on_patches}
    return [*last.values()]


def _all_traced(experiment: Experiment) -> list[Run]:
    return [run for dataset in experiment.datasets for run in _traced(experiment, dataset)]


def _traced_with_losses(experiment: Experiment) -> list[Run]:
    return [run for run in _all_traced(experiment) if run in entries.with_losses(experiment)]


def _main_and_sharp(experiment: Experiment) -> list[Run]:
    main = {run for dataset in experiment.datasets for run in _main_run(experiment, dataset)}
    runs = entries.with_nearest(experiment)
    return [run for run in runs if run in main or experiment.settings(run).image_penalty != "none"]


SAMPLES = Entry(
    "figures.sheets:samples",
    "Samples, and test images each followed by its reconstruction.",
    ("sheets",),
)
TRACES = Entry(
    "figures.curves:by_epoch",
    "Reconstruction error and two latent distances on the test images, by epoch. "
    "The band is the range of the seeds.",
    ("trace",),
)


def _samples_of(*models: str) -> Entry:
    return replace(
        SAMPLES,
        runs=partial(entries.first_runs_on_one_dataset, models=[*models], least=len(models)),
        requirement=f"the {'models' if models[1:] else 'model'} {' and '.join(models)}",
    )


def _samples_on(dataset: str) -> Entry:
    return replace(
        SAMPLES,
        runs=lambda experiment: _main_run(experiment, experiment.dataset_shown_as(dataset)),
        requirement=f"the dataset {dataset}",
    )


def _traces_on(dataset: str) -> Entry:
    second = original.CORRELATION[dataset][0].upper()
    return replace(
        TRACES,
        caption=f"{original.DATASETS[dataset]}: reconstruction error, RS and {second} on the test "
        "images, by epoch. The band is the range of the seeds.",
        runs=lambda experiment: _main_seeds(experiment, experiment.dataset_shown_as(dataset)),
        requirement=f"the dataset {dataset} and a model with an encoder",
    )


ENTRIES = {
    "figure1.pdf": Entry(
        "reproduction.figures:geodesic",
        "The squared distance to a target along the geodesics of W₂ and of RS.",
        ("study:geodesic",),
    ),
    "figure2.pdf": _samples_of("rs", "reconstruction_only"),
    "figure3.pdf": _samples_on("fashion_mnist"),
    "figure4.pdf": _traces_on("fashion_mnist"),
    "figure5.pdf": _traces_on("mnist"),
    "figure6.pdf": _traces_on("cifar10"),
    "figure7.pdf": _samples_on("cifar10"),
    "figure8.pdf": Entry(
        "reproduction.figures:scatter",
        "RS against a second distance late in training, with Pearson's correlation.",
        ("trace",),
        lambda experiment: [
            run for dataset in experiment.datasets for run in _main_seeds(experiment, dataset)
        ],
        "a model with an encoder",
    ),
    "figure9.pdf": Entry(
        "reproduction.figures:xi_curves",
        "ξ and its derivatives against equation 20 for N = 64, and where normal samples lie.",
        ("study:xi_curves",),
    ),
    "figure10.pdf": _samples_of("latent_only"),
    "image_term.pdf": replace(
        SAMPLES, runs=with_image_term, requirement="`image_penalty: patches` or `critic`"
    ),
    "large_samples.pdf": replace(
        SAMPLES,
        runs=lambda experiment: [r for r in experiment.first_runs() if is_large(experiment, r)][:4],
        requirement="`image_penalty: features` and `network: resnet`",
    ),
    "distance_costs.pdf": Entry(
        "reproduction.figures:distance_costs",
        "The bias, time and gradient noise of each latent distance, by dimension.",
        ("study:distance_costs",),
    ),
    "statements.pdf": Entry(
        "reproduction.figures:statements",
        "The five statements of the cookbook report, on problems that are solved exactly.",
        ("study:statements",),
    ),
    "claims.csv": Entry(
        "reproduction.claims:claims_csv",
        "Each published claim beside our value, with a verdict.",
        ("scores", "study:xi_curves", "study:statements"),
    ),
    "table1.tex": Entry(
        "reproduction.paper:table1",
        "Table 1 in LaTeX: our Fréchet distances beside the published FID.",
        ("score",),
        _in_table1,
        "a model that is scored with the first of the experiment's `features`",
    ),
    "rivals_table.tex": Entry(
        "reproduction.paper:rivals_table",
        "RS beside the models that the original paper lacks, in LaTeX.",
        ("scores",),
        _beyond_table1,
        "a model other than rs, sw, cw, the ablations and the cookbook's",
    ),
    "claims_table.tex": Entry(
        "reproduction.paper:claims_table", "The claims, in LaTeX.", ("claims.csv",)
    ),
    "distance_table.tex": Entry(
        "reproduction.paper:distance_table",
        "The bias, time and gradient noise of each latent distance, in LaTeX.",
        ("study:distance_costs",),
    ),
}
# The reproduction has too many models for these general figures, so it shows fewer runs.
NARROWED = {
    "traces.pdf": replace(entries.ENTRIES["traces.pdf"], runs=_all_traced),
    "losses.pdf": replace(entries.ENTRIES["losses.pdf"], runs=_traced_with_losses),
    "nearest.pdf": replace(entries.ENTRIES["nearest.pdf"], runs=_main_and_sharp),
}


def for_other_datasets(experiment: Experiment) -> dict[str, Entry]:
    """Return figures of samples and traces for the datasets that have none in the paper."""
    if not experiment.config.reproduction:
        return {}
    mnist, *others = map(experiment.dataset_shown_as, ("mnist", "fashion_mnist", "cifar10"))
    found = {}
    for name in (dataset for dataset in experiment.reported.datasets if dataset not in others):
        found[f"samples_{name}.pdf"] = replace(SAMPLES, runs=partial(_main_run, dataset=name))
        if name != mnist:
            found[f"traces_{name}.pdf"] = replace(TRACES, runs=partial(_main_seeds, dataset=name))
    return found
