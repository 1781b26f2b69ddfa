"""Every figure and table: its code, its caption, the runs that it shows and the files it reads.

The Snakefile reads this, so the code that draws is imported only when something is made.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, SCRIPTS, Run
from rsvae.report import manuscript, selection
from rsvae.util import files
from rsvae.util.loading import load

PREVIEW_DPI = 200


@dataclass(frozen=True)
class Entry:
    code: str
    """MODULE:NAME in this package. It takes the experiment and, if there are `runs`, those."""
    caption: str
    reads: tuple[str, ...]
    """Of its runs: `trace`, `sheets`, `nearest`, `codes`, `score` (on features that all have), or
    `scores` (all that scores.csv holds). Or `study:NAME`, or the file of another entry."""
    runs: Callable[[Experiment], list[Run]] | None = None
    """Without it, the entry is about the whole experiment."""
    requirement: str = ""
    """What it needs, for the message when an experiment cannot show it."""
    tuning: bool = False
    """Whether `runs` may choose from the datasets that serve for tuning."""
    only_in: Literal["reproduction", "study"] | None = None
    """A study is an experiment with `reproduction: false`."""

    def suits(self, experiment: Experiment) -> bool:
        return self.only_in in (None, "reproduction" if experiment.config.reproduction else "study")

    def requirement_in(self, experiment: Experiment) -> str:
        if self.suits(experiment):
            return self.requirement
        return f"`reproduction: {str(not experiment.config.reproduction).lower()}`"


SAMPLES = Entry(
    "figures.sheets:samples",
    "Samples, and test images each followed by its reconstruction.",
    ("sheets",),
)
TRACES = Entry(
    "figures.traces:by_epoch",
    "Reconstruction error and two latent distances on the test images, by epoch. "
    "A band spans a model's seeds.",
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
        runs=lambda experiment: selection.leading_seeds(
            experiment, experiment.in_place_of(dataset)
        ),
        requirement=f"the dataset {dataset} and a model with an encoder",
    )


ORIGINAL = {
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
    "image_term.pdf": replace(
        SAMPLES, runs=selection.with_image_term, requirement="a model with an `image_penalty`"
    ),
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
    "claims.csv": Entry(
        "claims:claims_csv",
        "Each published claim beside our value, with a verdict.",
        ("scores", "study:xi_curves", "study:statements"),
    ),
    "table1.tex": Entry(
        "table1:table1",
        "Table 1 in LaTeX: our Fréchet distances beside the published FID.",
        ("score",),
        selection.in_table1,
        "a model that is scored with the first of the experiment's `features`",
    ),
    "rivals_table.tex": Entry(
        "models_table:rivals_table",
        "The models that the original lacks, beside RS, in LaTeX.",
        ("scores",),
        selection.beyond_table1,
        "a model other than rs, sw, cw, the ablations and the cookbook's",
    ),
    "claims_table.tex": Entry("tables:claims_table", "The claims, in LaTeX.", ("claims.csv",)),
    "distance_table.tex": Entry(
        "tables:distance_table",
        "The bias, time and gradient noise of each latent distance, in LaTeX.",
        ("study:distance_costs",),
    ),
}
# The page shows the figures in this order.
ARTIFACTS = {
    "sample_sheet.pdf": Entry(
        "figures.sheets:every_model",
        "The first samples of each model.",
        ("sheets",),
        Experiment.first_runs,
    ),
    "nearest.pdf": Entry(
        "figures.sheets:nearest",
        "Samples, each above the training image that is nearest to it.",
        ("nearest",),
        selection.near_training,
        "runs that keep their nearest.npz",
    ),
    "grid.pdf": Entry(
        "figures.grid:against_settings",
        "Scores against the settings that vary, with the seeds' 95% intervals.",
        ("scores",),
        selection.gridded,
        "a model with a `grid`, or a setting in `plot.against` that differs between models",
    ),
    "codes.pdf": Entry(
        "figures.latents:by_class",
        "The test images' codes by class, in the plane that best parts the training classes. "
        "The circle holds 95% of N(0, I).",
        ("codes",),
        selection.with_codes,
        "a model with an encoder",
    ),
    "traversals.pdf": Entry(
        "figures.latents:traversals",
        "The first test image, with one latent dimension in each row going from −3 to 3.",
        ("codes",),
        selection.with_codes,
        "a model with an encoder",
    ),
    "probe.pdf": Entry(
        "figures.grid:probe",
        "The test accuracy of a linear classifier of the codes, with the seeds' 95% intervals.",
        ("scores",),
        selection.probed,
        "a model with an encoder",
    ),
    "traces.pdf": replace(TRACES, runs=selection.all_traces, requirement="a model with an encoder"),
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
    "scores.csv": Entry("tables:scores_csv", "Every score of every run.", ("scores",)),
    "tuning_table.tex": Entry(
        "tuning:tuning_table",
        "What each change to a model gave on held-out images, in LaTeX.",
        ("score",),
        selection.tuned,
        "a dataset with `holdout`, and `features` that all its models have",
        tuning=True,
    ),
    "models_table.tex": Entry(
        "models_table:models_table",
        "Every model's scores and training time, in LaTeX.",
        ("scores",),
    ),
    "summary_table.tex": Entry(
        "models_table:summary_table",
        "Every model's Fréchet distance and error, in LaTeX that fits one column.",
        ("scores",),
        only_in="study",
    ),
    "settings_table.tex": Entry(
        "tables:settings_table", "The settings of each method, in LaTeX.", (), only_in="study"
    ),
    **{file: replace(entry, only_in="reproduction") for file, entry in ORIGINAL.items()},
    "index.html": Entry(
        "page:index",
        "The scores, the figures and each run's samples and traces, on one page.",
        ("sheets", "scores"),
    ),
}
# By the suffix of what the paper names: the function of `scripts` that calls the user's script.
SCRIPTED = {".pdf": "figure", ".tex": "table", ".txt": "number"}


@dataclass(frozen=True)
class Artifact:
    """An entry, as one experiment shows it."""

    path: Path
    code: str
    caption: str
    needs: list[Path]
    preview: Path | None
    """A figure has one."""
    runs: list[Run] | None = None
    script: Path | None = None
    """The user's, if that is what makes it."""

    @property
    def is_page(self) -> bool:
        return self.path.suffix == ".html"

    @property
    def files(self) -> dict[str, Path]:
        """By the argument of `make` that names each."""
        return {"out": self.path} | ({"preview": self.preview} if self.preview else {})

    @property
    def templates(self) -> tuple[Path, ...]:
        return (Path(__file__).with_name("page.html"),) if self.is_page else ()


def catalogue(experiment: Experiment, sources: Path = PAPER) -> dict[str, Artifact]:
    """By target name. What the experiment has no runs for is left out."""
    reported, paths, products = experiment.reported, experiment.paths, {}
    entries = ARTIFACTS | for_other_datasets(experiment)
    for file in manuscript.read(sources).named:
        if file not in entries and has_script(file):
            product = _scripted(experiment, file)
            products[f"{SCRIPTED[product.path.suffix]}_{product.path.stem}"] = product
    for file, entry in entries.items():
        runs = entry.runs(experiment if entry.tuning else reported) if entry.runs else None
        if entry.suits(experiment) and runs != []:
            needs = _needs(experiment, runs or experiment.runs(), entry.reads)
            path, code = paths.product(file), f"rsvae.report.{entry.code}"
            products[path.stem] = Artifact(
                path, code, entry.caption, needs, paths.preview(file), runs
            )
    page = products.pop("index")
    shown = [file for product in products.values() for file in product.files.values()]
    return products | {"index": replace(page, needs=[*page.needs, *shown])}


def make(
    experiment: Experiment, artifact: Artifact, out: Path, preview: Path | None = None
) -> None:
    made = load(artifact.code)(experiment, *filter(None, (artifact.runs, artifact.script)))
    if isinstance(made, str):
        files.write(out, made)
        return
    with files.replacing(out) as partial_file:
        made.savefig(partial_file, metadata={"CreationDate": None})
    if preview:
        made.set_layout_engine("none")  # The layout is found already, and it is the slow part.
        with files.replacing(preview) as partial_file:
            made.savefig(partial_file, dpi=PREVIEW_DPI)


def for_other_datasets(experiment: Experiment) -> dict[str, Entry]:
    """In the reproduction: samples and traces, for datasets with no such figure in the original."""
    mnist, *others = map(experiment.in_place_of, ("mnist", "fashion_mnist", "cifar10"))
    entries = {}
    for name in (dataset for dataset in experiment.reported.datasets if dataset not in others):
        shown = partial(selection.leading, dataset=name)
        entries[f"samples_{name}.pdf"] = replace(SAMPLES, runs=shown)
        if name != mnist:
            shown = partial(selection.leading_seeds, dataset=name)
            entries[f"traces_{name}.pdf"] = replace(TRACES, runs=shown)
    return entries if experiment.config.reproduction else {}


def script_of(file: str) -> Path:
    return SCRIPTS / f"{Path(file).stem}.py"


def is_scriptable(file: str) -> bool:
    return Path(file).suffix in SCRIPTED and bool(re.fullmatch(r"[\w-]+\.\w+", file))


def has_script(file: str) -> bool:
    return is_scriptable(file) and script_of(file).is_file()


def _scripted(experiment: Experiment, file: str) -> Artifact:
    """A script may read anything that `Results` offers."""
    path, script = experiment.paths.product(file), script_of(file)
    needs = _needs(experiment, experiment.runs(), ("scores", "sheets", "codes"))
    code = f"rsvae.report.scripts:{SCRIPTED[path.suffix]}"
    return Artifact(
        path, code, f"Made by {script}.", needs, experiment.paths.preview(file), script=script
    )


def _needs(experiment: Experiment, runs: list[Run], kinds: tuple[str, ...]) -> list[Path]:
    return [*dict.fromkeys(path for kind in kinds for path in _files(experiment, runs, kind))]


def _files(experiment: Experiment, runs: list[Run], kind: str) -> list[Path]:
    paths = experiment.paths
    if kind in ARTIFACTS:
        return [paths.product(kind)]
    if kind.startswith("study:"):
        return [paths.study(kind.removeprefix("study:"))]
    records = [*map(paths.record, runs)]  # They say which runs diverged.
    summaries = [*map(paths.summary, experiment.datasets)]
    if kind == "scores":
        runs = experiment.runs()  # The table is read whole.
        scored = runs + experiment.floors()
        scores = [
            experiment.score_file(run, one) for run in scored for one in experiment.scorings(run)
        ]
        others = (path(run) for run in runs for path in (paths.record, paths.trace, paths.probe))
        nearest = (paths.nearest(run, name) for run in runs for name in experiment.samplers(run))
        return [*scores, *others, *nearest, *summaries]
    if kind == "score":
        by_dataset = ([run for run in runs if run.dataset == name] for name in experiment.datasets)
        common = ((experiment.common_extractor(some) or "", some) for some in by_dataset)
        return [*records, *(paths.score(name, run) for name, some in common for run in some)]
    if kind == "codes":
        return [*records, *map(paths.codes, runs), *summaries]
    return [*records, *(getattr(paths, kind)(run) for run in runs)]
