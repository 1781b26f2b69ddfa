"""The paper: its sources, its figures, and LaTeX macros for every fact about the run."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from rsvae.base import files
from rsvae.base.errors import InputError
from rsvae.experiment.paths import Paths, Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import EXTRACTORS, frechet_label
from rsvae.report import claims, original, results, tables
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.wording import counted, listed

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
            files.copy(product.path, Paths(folder).product(product.path.name))
    for table in (tables.data_table, tables.protocol_table, tables.rule_table):
        if text := table(experiment):
            files.write(Paths(folder).product(f"{table.__name__}.tex"), text)
    lines = (rf"\newcommand{{\{name}}}{{{text}}}" for name, text in macros(experiment).items())
    files.write(folder / "macros.tex", "\n".join(lines) + "\n")


def macros(experiment: Experiment) -> dict[str, str]:
    config, runs, extractors = experiment.config, experiment.runs(), experiment.extractors()
    verdicts = results.claims(experiment).verdict.value_counts()
    costs = results.study(experiment, "distance_costs").iloc[0]
    seeds = {len(experiment.runs(run.dataset, run.model)) for run in runs}
    reported = experiment.reported.datasets
    real_counts = sorted({results.real_count(experiment, name) for name in reported})
    tuned = experiment.reported.first_runs(None, "rs_tuned")
    sources = dict.fromkeys(config.data(run.dataset).source for run in tuned)
    best = [
        f"{original.BEST_FID[name]:.0f} on {original.DATASETS[name]}"
        for name in sources
        if name in original.BEST_FID
    ]
    diverged = [
        f"{experiment.model_label(run.model)} on {experiment.dataset_label(run.dataset)} "
        f"(seed {run.seed}, epoch {epoch})"
        for run in runs
        if (epoch := results.diverged_epoch(experiment, run))
    ]
    # Each becomes a macro of two arguments, which gives the first if the fact holds.
    facts = {
        "IfFid": config.features[0] == "inception",
        "IfOfficialWeights": results.has_official_weights(experiment, runs),
        "IfFewSamples": config.samples < original.SAMPLES,
        "IfOneSeed": seeds == {1},
        "IfFloors": experiment.floors(),
        "IfTuned": tuned,
        "IfBestPublished": best,
        "IfDiverged": diverged,
    }
    words = {
        "ExperimentName": config.experiment,
        "RunCount": counted(len(runs), "run"),
        "DatasetList": listed(map(experiment.dataset_label, experiment.datasets)),
        "EpochList": listed(sorted({experiment.settings(run).epochs for run in runs}), "or"),
        "SeedList": listed(sorted({run.seed for run in runs}), "or"),
        "SampleCount": f"{config.samples:,}",
        "RealCount": listed((f"{count:,}" for count in real_counts), "or"),
        "DeviceList": listed(sorted({_device(experiment, run) for run in runs})),
        "ScoreName": frechet_label(config.features[0]),
        "FeatureList": listed(EXTRACTORS[extractor].label for extractor in extractors),
        "FeaturePrecision": config.feature_precision,
        "PublishedEpochs": original.EPOCHS,
        "PublishedSamples": f"{original.SAMPLES:,}",
        "TunedLabel": experiment.model_label("rs_tuned") if tuned else "",
        "BestPublished": listed(best or [""]),
        "DivergedList": listed(diverged or [""]),
        "ClaimCount": verdicts.sum(),
        "ReproducedCount": verdicts.get(claims.REPRODUCED, 0),
        "DiffersCount": verdicts.get(claims.DIFFERS, 0),
        "UntestedCount": verdicts.get(claims.UNTESTED, 0),
        "RelativeTolerance": f"{claims.RELATIVE:.0%}",
        "FactorTolerance": claims.FACTOR,
        "CorrelationTolerance": claims.CORRELATION,
        "ConstantTolerance": f"{claims.CONSTANT:.0%}",
        "SolverTolerance": claims.SOLVER,
        "PublishedOffset": original.OFFSET,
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
    return {
        **{name: escape(str(text)) for name, text in words.items()},
        **{name: r"\UseFirst" if holds else r"\UseSecond" for name, holds in facts.items()},
        "FeatureFacts": " ".join(_feature_facts(experiment, name) for name in extractors),
        "OtherDatasetFigures": "".join(others),
    }


def _device(experiment: Experiment, run: Run) -> str:
    record = files.read_json(experiment.paths.record(run))
    threads = counted(record["threads"], "CPU thread")
    return threads if record["device"] == "cpu" else str(record["device"])


def _feature_facts(experiment: Experiment, extractor: str) -> str:
    """As calls of the macros in notes.tex, which hold the words."""
    if EXTRACTORS[extractor].pretrained:
        runs = experiment.runs() + experiment.floors()
        hashes = [whole[:8] for whole in results.weight_hashes(experiment, runs, extractor)]
        return _call("weightsnote", EXTRACTORS[extractor].label, listed(hashes or [""], "or"))
    tasks = []
    for dataset in experiment.datasets_scored_with(extractor):
        record = files.read_json(experiment.paths.classifier_record(dataset))
        accuracy = f"{record['training_accuracy']:.0%}"
        tasks.append(_call(f"learnt{record['task']}", experiment.dataset_label(dataset), accuracy))
    return rf"\classifiernote{{{'; '.join(tasks)}}}"


def _call(macro: str, *arguments: str) -> str:
    return f"\\{macro}" + "".join(f"{{{escape(text)}}}" for text in arguments)
