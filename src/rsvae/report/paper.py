"""The paper: its sources, its figures, and LaTeX macros for every fact about the run."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from rsvae import files
from rsvae.errors import InputError
from rsvae.experiment import Experiment, Run
from rsvae.report import claims, published, results, tables
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.wording import counted, listed
from rsvae.score_names import NETWORK_LABELS, frechet_label

LATEXMK = ("latexmk", "-pdf", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape")


def build(experiment: Experiment, sources: Path, out: Path) -> None:
    if shutil.which("latexmk") is None:
        raise InputError("latexmk is not on the PATH: install TeX Live, or load its module")
    with tempfile.TemporaryDirectory() as name:
        _gather(experiment, sources, Path(name))
        # The PDF then depends on the results alone, and not on the day.
        undated = os.environ | {"SOURCE_DATE_EPOCH": "0"}
        if subprocess.run([*LATEXMK, "paper.tex"], cwd=name, env=undated).returncode:
            raise InputError("latexmk failed: its messages are above")
        files.copy(Path(name, "paper.pdf"), out)


def pack(experiment: Experiment, sources: Path, out: Path) -> None:
    """A tarball that pdflatex builds by itself, as arXiv does."""
    with tempfile.TemporaryDirectory() as name:
        _gather(experiment, sources, Path(name))
        with files.replacing(out) as partial, tarfile.open(partial, "w:gz") as archive:
            for path in sorted(Path(name).iterdir()):
                archive.add(path, path.name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _gather(experiment: Experiment, sources: Path, folder: Path) -> None:
    """Only what this experiment has, so no figure of an earlier config can slip in."""
    shutil.copytree(sources, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    for product in catalogue(experiment).values():
        if product.path.suffix in (".pdf", ".tex"):
            files.copy(experiment.root / product.path, folder / product.path)
    files.write(folder / "tables/data_table.tex", tables.data_table(experiment))
    files.write(folder / "tables/protocol_table.tex", tables.protocol_table(experiment))
    if rule := tables.rule_table(experiment):
        files.write(folder / "tables/rule_table.tex", rule)
    lines = (rf"\newcommand{{\{name}}}{{{text}}}" for name, text in macros(experiment).items())
    files.write(folder / "macros.tex", "\n".join(lines) + "\n")


def macros(experiment: Experiment) -> dict[str, str]:
    config, runs, networks = experiment.config, experiment.runs(), experiment.networks()
    verdicts = results.claims(experiment).verdict.value_counts()
    costs = results.study(experiment, "distance_costs").iloc[0]
    seeds = {len(experiment.runs(run.dataset, run.model)) for run in runs}
    words = {
        "ExperimentName": config.experiment,
        "RunCount": counted(len(runs), "run"),
        "DatasetList": listed(map(experiment.dataset_label, experiment.datasets)),
        "EpochList": listed(sorted({experiment.settings(run).epochs for run in runs}), "or"),
        "SeedList": listed(sorted({run.seed for run in runs}), "or"),
        "SampleCount": f"{config.samples:,}",
        "DeviceList": listed(sorted({_device(experiment, run) for run in runs})),
        "ScoreName": frechet_label(config.features[0]),
        "FeatureList": listed(NETWORK_LABELS[network] for network in networks),
        "FeatureFacts": " ".join(_feature_facts(experiment, n) for n in networks),
        "ScoreCaveat": _score_caveat(experiment),
        "TunedNote": _tuned_note(experiment),
        "FloorNote": "Training images, scored like samples, show the best to expect."
        * bool(experiment.floors()),
        "SeedNote": "With one seed there is no interval, and no winner is marked."
        if seeds == {1}
        else "Values are means over the seeds, with Student's 95% interval where there are "
        "several. Bold marks a value only if its interval clears all the others.",
        "ClaimCount": verdicts.sum(),
        "ReproducedCount": verdicts.get(claims.REPRODUCED, 0),
        "DiffersCount": verdicts.get(claims.DIFFERS, 0),
        "UntestedCount": verdicts.get(claims.UNTESTED, 0),
        "RelativeTolerance": f"{claims.RELATIVE:.0%}",
        "FactorTolerance": claims.FACTOR,
        "CorrelationTolerance": claims.CORRELATION,
        "ConstantTolerance": f"{claims.CONSTANT:.0%}",
        "SolverTolerance": claims.SOLVER,
        "PublishedOffset": published.OFFSET,
        "CostPoints": costs.points,
        "CostScale": costs.scale,
        "CostRepeats": costs.repeats,
    }
    products = catalogue(experiment)
    if "figure2" in products and (runs_shown := products["figure2"].runs):
        products.pop(f"samples_{runs_shown[0].dataset}", None)  # Its top row again.
    others = [
        rf"\{kind}figure{{{kind}_{name}}}{{{escape(experiment.dataset_label(name))}}}"
        for name in experiment.datasets
        for kind in ("samples", "traces")
        if f"{kind}_{name}" in products
    ]
    escaped = {name: escape(str(text)) for name, text in words.items()}
    return escaped | {"OtherDatasetFigures": "".join(others)}


def _device(experiment: Experiment, run: Run) -> str:
    record = files.read_json(experiment.run_file(run, "run.json"))
    threads = counted(record["threads"], "CPU thread")
    return threads if record["device"] == "cpu" else str(record["device"])


def _feature_facts(experiment: Experiment, network: str) -> str:
    if network == "classifier":
        facts = []
        for dataset in experiment.datasets_scored_with(network):
            record = files.read_json(experiment.classifier_file(dataset))
            task = "labels" if record["task"] == "labels" else "quarter turns, for want of labels"
            accuracy = f"{record['training_accuracy']:.0%} on its last batches"
            facts.append(
                f"on {experiment.dataset_label(dataset)} it learnt the {task} ({accuracy})"
            )
        return f"The classifier is a small convolutional network: {'; '.join(facts)}."
    hashes = [whole[:8] for whole in results.weight_hashes(experiment, experiment.runs(), network)]
    return (
        f"{NETWORK_LABELS[network]} ran in {experiment.config.feature_precision}, from weights "
        f"whose SHA-256 starts with {listed(hashes, 'or')}."
    )


def _score_caveat(experiment: Experiment) -> str:
    config = experiment.config
    if config.features[0] != "inception":
        return "This is not FID, so the published values would mislead here and are left out."
    caveats = [
        "The last two columns are those of the original table, whose FID code is unknown. Its own "
        f"runs last {published.EPOCHS} epochs: a shorter run, or one on a copy of the dataset, "
        "gets no verdict against them."
    ]
    if not results.has_official_weights(experiment, experiment.runs()):
        caveats.append("Our FID comes from a local copy of the weights, not the official file.")
    if config.samples < published.SAMPLES:
        caveats.append(
            f"FID is biased upward on fewer than the paper's {published.SAMPLES:,} images."
        )
    return " ".join(caveats)


def _tuned_note(experiment: Experiment) -> str:
    runs = experiment.reported.first_runs(None, "rs_tuned")
    if not runs:
        return ""
    note = (
        f"{experiment.model_label('rs_tuned')} is not in the original. It is our recipe for the "
        "same networks, codes and epochs, chosen on held-out MNIST images by a classifier's score."
    )
    sources = dict.fromkeys(experiment.config.data(run.dataset).source for run in runs)
    best = [
        f"{published.BEST_FID[name]:.0f} on {published.DATASETS[name]}"
        for name in sources
        if name in published.BEST_FID
    ]
    if best and experiment.config.features[0] == "inception":
        note += (
            f" The best published FID for these networks is {listed(best)}, by CW in the "
            "repository gmum/cwae-pytorch. That is against the training and test images together, "
            "and a larger reference set lowers FID."
        )
    return note
