"""The figures and tables of any experiment: their code, captions, runs and input files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run

# More rows of the figure `nearest` would not fit a page.
MAX_NEAREST_ROWS = 12


@dataclass(frozen=True)
class Entry:
    """How to make one figure or table."""

    code: str
    """MODULE:NAME in this package. It takes the experiment and, if `runs` is set, those runs."""
    caption: str
    reads: tuple[str, ...]
    """The kinds of result file that it reads: see `catalogue._files`."""
    runs: Callable[[Experiment], list[Run]] | None = None
    """Selects the runs to show. If it finds none, the entry is left out. None means all runs."""
    requirement: str = ""
    """What an experiment must have to show it, for the error message."""
    tuning: bool = False
    """Whether `runs` may select from the datasets with `holdout`, which serve for tuning."""
    only_in: Literal["reproduction", "study"] | None = None
    """A study is an experiment with `reproduction: false`."""
    target: str | None = None
    """The target's name, if another entry has the stem of its file name."""

    def suits(self, experiment: Experiment) -> bool:
        return self.only_in in (None, "reproduction" if experiment.config.reproduction else "study")

    def requirement_in(self, experiment: Experiment) -> str:
        """Say what this experiment lacks to show the entry."""
        if self.suits(experiment):
            return self.requirement
        return f"`reproduction: {str(not experiment.config.reproduction).lower()}`"


def first_runs_on_one_dataset(experiment: Experiment, models: list[str], least: int) -> list[Run]:
    """Return the models' first runs on a dataset that has `least` or more. MNIST is preferred."""
    datasets = filter(None, [experiment.dataset_shown_as("mnist"), *experiment.datasets])
    candidates = (experiment.first_runs(dataset, *models) for dataset in datasets if models)
    return next((runs for runs in candidates if len(runs) >= least), [])


def all_seeds(experiment: Experiment, firsts: list[Run]) -> list[Run]:
    return [run for first in firsts for run in experiment.runs(first.dataset, first.model)]


def with_nearest(experiment: Experiment) -> list[Run]:
    nearest = experiment.paths.nearest
    return [run for run in experiment.first_runs() if experiment.will_exist(nearest(run))]


def _with_encoder(experiment: Experiment) -> list[Run]:
    return experiment.with_encoder(experiment.first_runs())


def _with_latents(experiment: Experiment) -> list[Run]:
    """Return the first runs with an encoder. Published runs come without their latents."""
    return _with_encoder(experiment) if experiment.only is None else []


def with_losses(experiment: Experiment) -> list[Run]:
    """Return the first runs that train. The published traces have no losses."""
    runs = experiment.first_runs() if experiment.only is None else []
    return [*filter(experiment.is_trained, runs)]


def _conditional(experiment: Experiment) -> list[Run]:
    return [run for run in experiment.first_runs() if experiment.settings(run).conditional]


def _scored_by_epoch(experiment: Experiment) -> list[Run]:
    """Return all runs on the datasets where some run has `score_epochs`."""
    by_dataset = map(experiment.runs, experiment.datasets)
    return [run for runs in by_dataset if any(map(experiment.score_epochs, runs)) for run in runs]


def _compared(experiment: Experiment) -> list[Run]:
    """Return all runs on the datasets that have several models."""
    return [run for run in experiment.runs() if len(experiment.first_runs(run.dataset)) > 1]


def _swept(experiment: Experiment) -> list[Run]:
    firsts = first_runs_on_one_dataset(experiment, experiment.config.sweep, least=2)
    runs = all_seeds(experiment, experiment.with_encoder(firsts))
    return runs if experiment.common_extractor(runs) else []


def _tuning_runs(experiment: Experiment) -> list[Run]:
    by_dataset = map(experiment.runs, experiment.tuning_datasets)
    return [run for runs in by_dataset if experiment.common_extractor(runs) for run in runs]


latents_entry = partial(Entry, runs=_with_latents, requirement="a model with an encoder")
by_epoch_entry = partial(Entry, runs=_scored_by_epoch, requirement="`score_epochs`", tuning=True)
comparisons_entry = partial(Entry, runs=_compared, requirement="two models", only_in="study")

# By file name. The page shows the figures in this order.
ENTRIES = {
    "sample_sheet.pdf": Entry(
        "figures.sheets:every_model",
        "The first samples of each model.",
        ("sheets",),
        Experiment.first_runs,
    ),
    "class_samples.pdf": Entry(
        "figures.sheets:class_samples",
        "Samples of each conditional model, with a row for each class.",
        ("sheets",),
        _conditional,
        "a model with `conditional: true`",
    ),
    "nearest.pdf": Entry(
        "figures.sheets:nearest",
        "Samples, each above the training image that is nearest to it.",
        ("nearest",),
        lambda experiment: with_nearest(experiment)[:MAX_NEAREST_ROWS],
        "runs that have a nearest.npz",
    ),
    "grid.pdf": Entry(
        "figures.curves:against_settings",
        "Scores against the settings that vary, with 95% intervals.",
        ("scores",),
        lambda experiment: experiment.runs() if experiment.grid_plots() else [],
        "a model with a `grid`, or a setting in `plot.against` that differs between models",
    ),
    "scores_by_epoch.pdf": by_epoch_entry(
        "figures.curves:against_epochs",
        "Scores by epoch, with 95% intervals. A horizontal line was scored only at its last epoch.",
        ("epochs", "scores_by_epoch.csv"),
    ),
    "codes.pdf": latents_entry(
        "figures.sheets:by_class",
        "The test images' latents by class, in the plane that best separates the training "
        "classes. The circle contains 95% of N(0, I).",
        ("codes",),
    ),
    "traversals.pdf": latents_entry(
        "figures.sheets:traversals",
        "The first test image, with one latent dimension in each row going from −3 to 3.",
        ("codes",),
    ),
    "probe.pdf": latents_entry(
        "figures.curves:probe",
        "The test accuracy of a linear classifier on the latents, with 95% intervals.",
        ("scores",),
    ),
    "traces.pdf": Entry(
        "figures.curves:by_epoch",
        "Reconstruction error and two latent distances on the test images, for each first seed.",
        ("trace",),
        _with_encoder,
        "a model with an encoder",
    ),
    "losses.pdf": Entry(
        "figures.curves:losses",
        "The training loss and its terms, for each first seed.",
        ("trace",),
        with_losses,
        "a model that is trained",
    ),
    "interpolations.pdf": Entry(
        "figures.sheets:interpolations",
        "Linear interpolation between the latents of two test images.",
        ("sheets",),
        _with_encoder,
        "a model with an encoder",
    ),
    "lambda_sweep.pdf": Entry(
        "figures.sweep:lambda_sweep",
        "Error, latent distance and score as the weight of the latent term varies.",
        ("trace", "score", "ablations"),
        _swept,
        "two of the models in `sweep`, and `features` that they all have",
    ),
    "scores.csv": Entry("tables:scores_csv", "Every score of every run.", ("scores",)),
    "scores_by_epoch.csv": by_epoch_entry(
        "tables:scores_by_epoch_csv",
        "Each run's scores at `score_epochs` and at its last epoch.",
        ("epochs",),
        target="scores_by_epoch_csv",
    ),
    "comparisons.csv": comparisons_entry(
        "comparisons:comparisons_csv",
        "Each model's differences from a baseline, with their p-values.",
        ("scores",),
        target="comparisons_csv",
    ),
    "comparisons.tex": comparisons_entry(
        "comparisons:comparisons_table",
        "Each model's differences from a baseline, in LaTeX.",
        ("scores", "comparisons.csv"),
    ),
    "tuning_table.tex": Entry(
        "tables:tuning_table",
        "The effect of each change to a model on held-out images, in LaTeX.",
        ("trace", "score"),
        _tuning_runs,
        "a dataset with `holdout`, and `features` that all its models have",
        tuning=True,
    ),
    "models_table.tex": Entry(
        "tables:models_table", "Every model's scores and training time, in LaTeX.", ("scores",)
    ),
    "summary_table.tex": Entry(
        "tables:summary_table",
        "Every model's Fréchet distance and error, in LaTeX that fits one column.",
        ("scores",),
        only_in="study",
    ),
    "settings_table.tex": Entry(
        "settings_tables:settings_table",
        "The settings of each method, in LaTeX.",
        (),
        only_in="study",
    ),
    "index.html": Entry(
        "page:index",
        "The scores, the figures and each run's samples and traces, on one page.",
        ("sheets", "scores"),
    ),
}
