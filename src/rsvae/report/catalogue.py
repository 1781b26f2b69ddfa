"""Every figure and table: its code, its caption, the runs that it shows and the files it reads.

The Snakefile reads this, so the code that draws is imported only when something is made.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rsvae.base import files
from rsvae.base.loading import load
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.report import selection


@dataclass(frozen=True)
class Entry:
    code: str
    """MODULE:NAME in this package. It takes the experiment and, if there are `runs`, those."""
    caption: str
    reads: tuple[str, ...]
    """Of its runs: `trace`, `sheets`, `score` (on features that all have), or `scores` (all of
    them, with those of real images). Or `study:NAME`, or the file of another entry."""
    runs: Callable[[Experiment], list[Run]] | None = None
    """Without it, the entry is about the whole experiment."""
    requirement: str = ""
    """What it needs, for the message when an experiment cannot show it."""
    tuning: bool = False
    """Whether `runs` may choose from the datasets that serve for tuning."""


SAMPLES = Entry(
    "figures.sheets:samples",
    "Samples, and test images each followed by its reconstruction.",
    ("sheets",),
)
TRACES = Entry(
    "figures.traces:by_epoch",
    "Reconstruction error and two latent distances on the test images, by epoch.",
    ("trace",),
)


def _samples_of_models(*models: str) -> Entry:
    return replace(
        SAMPLES,
        runs=lambda experiment: selection.on_one_dataset(experiment, len(models), *models),
        requirement=f"the {'models' if models[1:] else 'model'} {' and '.join(models)}",
    )


def _samples_on(dataset: str) -> Entry:
    return replace(
        SAMPLES,
        runs=lambda experiment: selection.leading(experiment, experiment.in_place_of(dataset)),
        requirement=f"the dataset {dataset}",
    )


def _traces_on(dataset: str) -> Entry:
    return replace(
        TRACES,
        runs=lambda experiment: selection.traced(experiment, experiment.in_place_of(dataset)),
        requirement=f"the dataset {dataset} and a model with an encoder",
    )


PRODUCTS = {
    "figure1.pdf": Entry(
        "figures.theory:geodesic",
        "The squared distance to a target along the geodesics of W₂ and of RS.",
        ("study:geodesic",),
    ),
    "figure2.pdf": _samples_of_models("rs", "reconstruction_only"),
    "figure3.pdf": _samples_on("fashion_mnist"),
    "figure4.pdf": _traces_on("fashion_mnist"),
    "figure5.pdf": _traces_on("mnist"),
    "figure6.pdf": _traces_on("cifar10"),
    "figure7.pdf": _samples_on("cifar10"),
    "figure8.pdf": Entry(
        "figures.traces:scatter",
        "RS against a second distance over the settled epochs, with Pearson's correlation.",
        ("trace",),
        selection.leading_traces,
        "a model with an encoder",
    ),
    "figure9.pdf": Entry(
        "figures.theory:xi_curves",
        "ξ and its derivatives against equation 20 for N = 64, and where normal samples lie.",
        ("study:xi_curves",),
    ),
    "figure10.pdf": _samples_of_models("latent_only"),
    "distance_costs.pdf": Entry(
        "figures.theory:distance_costs",
        "The bias, time and gradient noise of each latent distance, by dimension.",
        ("study:distance_costs",),
    ),
    "statements.pdf": Entry(
        "figures.theory:statements",
        "The five statements of the cookbook report, on problems that are solved exactly.",
        ("study:statements",),
    ),
    "sample_sheet.pdf": Entry(
        "figures.sheets:every_model",
        "The first samples of each model.",
        ("sheets",),
        Experiment.first_runs,
    ),
    "interpolations.pdf": Entry(
        "figures.sheets:interpolations",
        "Decoded straight lines between the codes of two test images.",
        ("sheets",),
        selection.encoding,
        "a model with an encoder",
    ),
    "lambda_sweep.pdf": Entry(
        "figures.sweep:lambda_sweep",
        "Error, latent distance and score as the weight of the latent term varies.",
        ("trace", "score"),
        selection.swept,
        "two of the models in `sweep`, and `features` that they all have",
    ),
    "scores.csv": Entry("tables:scores_csv", "Every score of every run.", ("scores", "trace")),
    "claims.csv": Entry(
        "claims:claims_csv",
        "Each published claim beside our value, with a verdict.",
        ("scores", "trace", "study:xi_curves", "study:statements"),
    ),
    "table1.tex": Entry(
        "tables:table1",
        "Table 1 in LaTeX: our Fréchet distances beside the published FID.",
        ("score",),
        selection.in_table1,
        "a model that is scored with the first of the experiment's `features`",
    ),
    "tuning_table.tex": Entry(
        "tuning:tuning_table",
        "What each change to a model gave on held-out images, in LaTeX.",
        ("score",),
        selection.tuned,
        "a dataset with `holdout`, and `features` that all its models have",
        tuning=True,
    ),
    "models_table.tex": Entry(
        "tables:models_table",
        "Every model's scores and training time, in LaTeX.",
        ("scores", "trace"),
    ),
    "claims_table.tex": Entry("tables:claims_table", "The claims, in LaTeX.", ("claims.csv",)),
    "distance_table.tex": Entry(
        "tables:distance_table",
        "The bias, time and gradient noise of each latent distance, in LaTeX.",
        ("study:distance_costs",),
    ),
    "index.html": Entry(
        "page:index",
        "The scores, the claims and each run's samples and traces, on one page.",
        ("scores.csv", "claims.csv", "sheets", "trace"),
    ),
}


@dataclass(frozen=True)
class Product:
    """An entry, as one experiment shows it."""

    path: Path
    code: str
    caption: str
    needs: list[Path]
    runs: list[Run] | None

    @property
    def is_page(self) -> bool:
        return self.path.suffix == ".html"

    @property
    def templates(self) -> tuple[Path, ...]:
        return (Path(__file__).with_name("page.html"),) if self.is_page else ()


def catalogue(experiment: Experiment) -> dict[str, Product]:
    """By target name. What the experiment has no runs for is left out."""
    reported, products = experiment.reported, {}
    for file, entry in (PRODUCTS | dict(_for_other_datasets(reported))).items():
        runs = entry.runs(experiment if entry.tuning else reported) if entry.runs else None
        if runs != []:
            shown = runs or experiment.runs()
            needs = (path for kind in entry.reads for path in _files(experiment, shown, kind))
            path, code = experiment.paths.product(file), f"rsvae.report.{entry.code}"
            products[path.stem] = Product(path, code, entry.caption, [*dict.fromkeys(needs)], runs)
    return products


def make(experiment: Experiment, name: str, out: Path) -> None:
    product = catalogue(experiment)[name]
    function = load(product.code)
    made = function(experiment) if product.runs is None else function(experiment, product.runs)
    if isinstance(made, str):
        files.write(out, made)
    else:
        with files.replacing(out) as partial_file:
            made.savefig(partial_file, metadata={"CreationDate": None})


def _for_other_datasets(experiment: Experiment) -> Iterator[tuple[str, Entry]]:
    """Samples and traces, for the datasets that have no such figure in the original."""
    mnist, *others = map(experiment.in_place_of, ("mnist", "fashion_mnist", "cifar10"))
    for name in (dataset for dataset in experiment.datasets if dataset not in others):
        yield f"samples_{name}.pdf", replace(SAMPLES, runs=partial(selection.leading, dataset=name))
        if name != mnist:
            yield (
                f"traces_{name}.pdf",
                replace(TRACES, runs=partial(selection.traced, dataset=name)),
            )


def _files(experiment: Experiment, runs: list[Run], kind: str) -> list[Path]:
    paths = experiment.paths
    if kind in PRODUCTS:
        return [paths.product(kind)]
    if kind.startswith("study:"):
        return [paths.study(kind.removeprefix("study:"))]
    records = [*map(paths.record, runs)]  # They say which runs diverged.
    if kind == "scores":
        scored = runs + experiment.floors()
        scores = [paths.score(name, run) for run in scored for name in experiment.features(run)]
        return [*records, *scores, *map(paths.summary, experiment.datasets)]
    if kind == "score":
        extractor = experiment.common_extractor(runs) or ""
        return [*records, *(paths.score(extractor, run) for run in runs)]
    return [*records, *map({"trace": paths.trace, "sheets": paths.sheets}[kind], runs)]
