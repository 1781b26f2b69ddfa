"""results/reference: the small files of finished runs, gathered from any number of machines."""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

from rsvae import files
from rsvae.config import REAL_IMAGES
from rsvae.errors import InputError
from rsvae.experiment import Experiment, Run
from rsvae.report import paper
from rsvae.report.catalogue import catalogue
from rsvae.training import checkpoints

RUN_FILES = ("run.json", "trace.csv", "sheets.npz")


def merge(source: Experiment, target: Experiment) -> list[Run]:
    """Copy the finished runs of `source` that `target` lists, and keep those that it holds."""
    described = target.root / "experiment.json"
    held = Experiment.load(described) if described.exists() else replace(target, only=frozenset())
    new = [run for run in source.runs() if run in target.runs() and _is_finished(source, run)]
    kept = [run for run in held.runs() if run not in new]
    for experiment, runs in ((source, new), (held, kept)):
        for run in runs:
            _require_protocol(experiment, target, run)
    for run, other in product(new, kept):
        if run.dataset == other.dataset and _provenance(source, run) != _provenance(held, other):
            raise InputError(
                f"{run} had other images or another classifier than {other} in {target.root}"
            )
    if not new:
        return []

    datasets = {run.dataset for run in new}
    new += [run for run in source.floors() if run.dataset in datasets and _has_scores(source, run)]
    paths = {path for run in new for path in _files(source, run)}
    for path in paths | set(source.root.glob("studies/*.csv")):
        with files.replacing(target.root / path.relative_to(source.root)) as partial:
            shutil.copyfile(path, partial)
    replace(target, only=frozenset(kept + held.floors() + new)).save(described)
    return new


def build(folder: Path, sources: Path) -> None:
    """The tables, the figures and the PDF, from the merged files alone."""
    if not (folder / "experiment.json").exists():
        raise InputError(f"{folder} holds no runs: `snakemake merge` puts them there")
    experiment = Experiment.load(folder / "experiment.json")
    for made in catalogue(experiment).values():
        if made.path.suffix != ".html":  # The page links to weights, which are not kept.
            made.make(experiment, folder / made.path)
    paper.build(experiment, sources, folder / "paper.pdf")


def _files(experiment: Experiment, run: Run) -> list[Path]:
    networks = experiment.config.features
    return [
        *(experiment.run_file(run, name) for name in RUN_FILES if run.model != REAL_IMAGES),
        *(experiment.score_file(run, network) for network in networks),
        experiment.summary_file(run.dataset),
        *[experiment.classifier_file(run.dataset)] * ("classifier" in networks),
    ]


def _has_scores(experiment: Experiment, run: Run) -> bool:
    """With the sample count and the precision that the config has now."""
    if not all(path.exists() for path in _files(experiment, run)):
        return False
    config = experiment.config
    scores = [files.read_json(experiment.score_file(run, name)) for name in config.features]
    scored_as = {(score["samples"], score["features"]["precision"]) for score in scores}
    return scored_as == {(config.samples, config.feature_precision)}


def _is_finished(experiment: Experiment, run: Run) -> bool:
    """Trained by the present code and settings, and scored since."""
    if not (experiment.is_scored(run) and _has_scores(experiment, run)):
        return False
    record = files.read_json(experiment.run_file(run, "run.json"))
    return bool(
        record["key"] == checkpoints.key_of(experiment.settings(run), record["data_sha256"])
    )


def _require_protocol(experiment: Experiment, target: Experiment, run: Run) -> None:
    def protocol(of: Experiment) -> dict[str, object]:
        scoring = of.config.model_dump(include={"samples", "features", "feature_precision"})
        # The source is a path on one machine. The images are compared by their hash.
        data = of.config.data(run.dataset).model_dump(exclude={"source"})
        return of.settings(run).model_dump() | scoring | data

    if run not in target.runs():
        raise InputError(f"{target.root} holds {run}, which its preset no longer lists")
    wanted = protocol(target)
    if changed := [key for key, value in protocol(experiment).items() if value != wanted[key]]:
        raise InputError(
            f"{experiment.root}: {run} differs from the preset of {target.root} in "
            + ", ".join(changed)
        )


def _provenance(experiment: Experiment, run: Run) -> list[str]:
    """The hashes that must agree for two runs to share a table."""
    hashes = [files.read_json(experiment.run_file(run, "run.json"))["data_sha256"]]
    if "classifier" in experiment.config.features:
        score = files.read_json(experiment.score_file(run, "classifier"))
        hashes.append(score["features"]["weights_sha256"])
    return hashes
