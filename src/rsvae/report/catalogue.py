"""Every figure and table that an experiment can show, and the files that each is made from.

The Snakefile reads this, so it imports the code that draws only when something is made.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from rsvae import files
from rsvae.experiment import Experiment, Run
from rsvae.report import published

SHARED_CODE = ("results", "published", "intervals", "wording")
STUDIES = ("geodesic", "xi_curves", "distance_costs", "statements")
# What each fixed target needs, for the message when an experiment cannot show it.
REQUIREMENTS = {
    "figure2": "the models rs and reconstruction_only",
    "figure3": "the dataset fashion_mnist",
    "figure4": "the dataset fashion_mnist and a model with an encoder",
    "figure5": "the dataset mnist and a model with an encoder",
    "figure6": "the dataset cifar10 and a model with an encoder",
    "figure7": "the dataset cifar10",
    "figure8": "a model with an encoder",
    "figure10": "the model latent_only",
    "interpolations": "a model with an encoder",
    "lambda_sweep": "two of the models in `sweep`, and `features` that they all have",
    "table1": "a model that is scored with the first of the experiment's `features`",
    "tuning_table": "a dataset with `holdout`, and `features` that all its models have",
}


@dataclass(frozen=True)
class Product:
    path: Path
    """Within the experiment's folder."""
    function: str
    """MODULE.NAME in this package. It takes the experiment and, if there are any, the runs."""
    needs: list[Path]
    runs: list[Run] | None = None

    @property
    def caption(self) -> str:
        """The name of its caption in workflow/report."""
        return self.function.rpartition(".")[2]

    @property
    def is_page(self) -> bool:
        return self.path.suffix == ".html"

    @property
    def code(self) -> list[str]:
        own = self.function.rpartition(".")[0].replace(".", "/")
        helper = "figures/style" if self.path.suffix == ".pdf" else "latex"
        return [f"report/{module}.*" for module in (own, helper, *SHARED_CODE)]

    def make(self, experiment: Experiment, out: Path) -> None:
        module, _, name = self.function.rpartition(".")
        function = getattr(import_module(f"rsvae.report.{module}"), name)
        made = function(experiment) if self.runs is None else function(experiment, self.runs)
        if isinstance(made, str):
            files.write(out, made)
            return
        with files.replacing(out) as partial:
            made.savefig(partial, metadata={"CreationDate": None})


def catalogue(experiment: Experiment) -> dict[str, Product]:
    """By target name. What the experiment has no runs for is left out."""
    products = [*_figures(experiment.reported), *_tables(experiment)]
    return {product.path.stem: product for product in products if product.runs != []}


def _figures(experiment: Experiment) -> list[Product]:
    def figure(name: str, function: str, runs: list[Run], *kinds: str) -> Product:
        needs = [path for kind in kinds for path in _files(experiment, runs, kind)]
        return Product(Path(f"figures/{name}.pdf"), f"figures.{function}", needs, runs)

    def study(name: str, function: str, table: str) -> Product:
        needs = [experiment.study_file(table)]
        return Product(Path(f"figures/{name}.pdf"), f"figures.{function}", needs)

    def on_one_dataset(least: int, *models: str) -> list[Run]:
        """The models' first runs on MNIST or, failing that, the first dataset with enough."""
        datasets = filter(None, [experiment.in_place_of("mnist"), *experiment.datasets])
        candidates = (experiment.first_runs(dataset, *models) for dataset in datasets if models)
        return next((runs for runs in candidates if len(runs) >= least), [])

    figures = [
        study("figure1", "theory.geodesic", "geodesic"),
        study("figure9", "theory.xi_curves", "xi_curves"),
        study("distance_costs", "theory.distance_costs", "distance_costs"),
        study("statements", "theory.statements", "statements"),
    ]
    for name, models in (
        ("figure2", ("rs", "reconstruction_only")),
        ("figure10", ("latent_only",)),
    ):
        figures.append(
            figure(name, "sheets.samples", on_one_dataset(len(models), *models), "sheets")
        )

    numbered = {
        experiment.in_place_of("mnist"): ("samples_{}", "figure5"),
        experiment.in_place_of("fashion_mnist"): ("figure3", "figure4"),
        experiment.in_place_of("cifar10"): ("figure7", "figure6"),
    }
    leads = []
    for dataset in experiment.datasets:
        samples, traces = numbered.get(dataset, ("samples_{}", "traces_{}"))
        compared = experiment.with_encoder(compared_runs(experiment, dataset, first_only=True))
        lead = compared[:1] or experiment.first_runs(dataset)[:1]
        leads += compared[:1]
        figures.append(figure(samples.format(dataset), "sheets.samples", lead, "sheets"))
        figures.append(figure(traces.format(dataset), "traces.by_epoch", compared, "trace"))
    figures.append(figure("figure8", "traces.scatter", leads, "trace"))

    firsts = experiment.first_runs()
    figures.append(figure("sample_sheet", "sheets.every_model", firsts, "sheets"))
    encoding = experiment.with_encoder(firsts)
    figures.append(figure("interpolations", "sheets.interpolations", encoding, "sheets"))
    swept = [
        run
        for first in experiment.with_encoder(on_one_dataset(2, *experiment.config.sweep))
        for run in experiment.runs(first.dataset, first.model)
    ]
    if experiment.common_network(swept):
        figures.append(figure("lambda_sweep", "sweep.lambda_sweep", swept, "trace", "score"))
    return figures


def _tables(experiment: Experiment) -> list[Product]:
    runs = experiment.runs()
    reported = experiment.reported.datasets
    compared = [run for name in reported for run in compared_runs(experiment, name)]
    compared = experiment.scored_with(experiment.config.features[0], compared)
    tuned = [run for name in experiment.tuning_datasets for run in experiment.runs(name)]
    tuned = tuned if experiment.common_network(tuned) else []
    scored = _files(experiment, runs + experiment.floors(), "scores")
    scored += _files(experiment, runs, "trace")
    scored += map(experiment.summary_file, experiment.datasets)
    evidence = [*scored, *map(experiment.study_file, ("xi_curves", "statements"))]
    tables = experiment.root / "tables"
    shown = [tables / "scores.csv", tables / "claims.csv", *_files(experiment, runs, "sheets")]
    costs = [experiment.study_file("distance_costs")]
    return [
        Product(Path("tables/scores.csv"), "tables.scores_csv", scored),
        Product(Path("tables/claims.csv"), "claims.claims_csv", evidence),
        Product(
            Path("tables/table1.tex"),
            "tables.table1",
            _files(experiment, compared, "score"),
            compared,
        ),
        Product(
            Path("tables/tuning_table.tex"),
            "tuning.tuning_table",
            _files(experiment, tuned, "score"),
            tuned,
        ),
        Product(Path("tables/models_table.tex"), "tables.models_table", scored),
        Product(Path("tables/claims_table.tex"), "tables.claims_table", [tables / "claims.csv"]),
        Product(Path("tables/distance_table.tex"), "tables.distance_table", costs),
        Product(Path("index.html"), "page.index", shown),
    ]


def compared_runs(experiment: Experiment, dataset: str, *, first_only: bool = False) -> list[Run]:
    """The runs of the first part: all but the cookbook's and RS at another λ or cut short."""
    runs = experiment.first_runs(dataset) if first_only else experiment.runs(dataset)
    apart = {*published.COOKBOOK, *published.ABLATIONS, *experiment.config.sweep} - {"rs"}
    chosen = [run for run in runs if run.model not in apart and not _retraces_rs(experiment, run)]
    return sorted(chosen or runs, key=lambda run: run.model != "rs")


def _retraces_rs(experiment: Experiment, run: Run) -> bool:
    short = experiment.settings(run)
    return any(
        short.epochs < whole.epochs
        and short == whole.model_copy(update={"epochs": short.epochs, "seed": short.seed})
        for whole in map(experiment.settings, experiment.first_runs(run.dataset, "rs"))
    )


def _files(experiment: Experiment, runs: list[Run], kind: str) -> list[Path]:
    """`scores` are all that the runs have, and `score` the one on which they are compared."""
    if kind == "scores":
        return [experiment.score_file(run, n) for run in runs for n in experiment.features(run)]
    if kind == "score":
        network = experiment.common_network(runs)
        return [experiment.score_file(run, network) for run in runs] if network else []
    name = {"trace": "trace.csv", "sheets": "sheets.npz"}[kind]
    return [experiment.run_file(run, name) for run in runs]
