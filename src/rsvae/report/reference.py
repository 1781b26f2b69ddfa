"""results/reference: the small files of finished runs, gathered from any number of machines."""

import shutil
from dataclasses import replace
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
    wanted = set(target.runs())
    new = [run for run in source.runs() if run in wanted and _is_finished(source, run)]
    # A dataset's floor costs as much as a run's score, so it is asked for only once.
    floored = {*held.datasets, *(d for d in source.datasets if _exist(_floor_files(source, d)))}
    new = [run for run in new if run.dataset in floored]
    kept = [run for run in held.runs() if run not in new]
    for run in kept:
        if run not in wanted:
            raise InputError(f"{target.root} holds {run}, which its preset no longer lists")
    for experiment, runs in ((source, new), (held, kept)):
        for run in runs:
            if differences := _differences(experiment, target, run):
                raise InputError(
                    f"{experiment.root}: {run} differs from the preset of {target.root} in "
                    + ", ".join(differences)
                )
    for run in new:
        for other in (other for other in kept if other.dataset == run.dataset):
            if _provenance(source, run) != _provenance(held, other):
                raise InputError(
                    f"{run} had other images or another classifier than {other} in {target.root}"
                )

    if new:
        needed = {path for run in new for path in _files(source, run)}
        needed |= {path for run in new for path in _floor_files(source, run.dataset)}
        for path in filter(Path.exists, needed | set(source.root.glob("studies/*.csv"))):
            with files.replacing(target.root / path.relative_to(source.root)) as partial:
                shutil.copyfile(path, partial)
        replace(target, only=frozenset(kept + new)).save(described)
    return new


def build(folder: Path, sources: Path) -> None:
    """The tables, the figures and the PDF, from the merged files alone."""
    if not (folder / "experiment.json").exists():
        raise InputError(f"{folder} holds no runs: `snakemake merge` puts them there")
    experiment = Experiment.load(folder / "experiment.json")
    for product in catalogue(experiment).values():
        if product.path.suffix != ".html":  # The page links to weights, which are not kept.
            product.make(experiment, folder / product.path)
    paper.build(experiment, sources, folder / "paper.pdf")


def _files(experiment: Experiment, run: Run) -> list[Path]:
    networks = experiment.config.features
    return [
        *(experiment.run_file(run, name) for name in RUN_FILES),
        *(experiment.score_file(run, network) for network in networks),
        experiment.summary_file(run.dataset),
        *[experiment.classifier_file(run.dataset)] * ("classifier" in networks),
    ]


def _floor_files(experiment: Experiment, dataset: str) -> list[Path]:
    floor = Run(dataset, REAL_IMAGES, 0)
    return [experiment.score_file(floor, network) for network in experiment.config.features]


def _exist(paths: list[Path]) -> bool:
    return all(path.exists() for path in paths)


def _is_finished(experiment: Experiment, run: Run) -> bool:
    """Trained by today's code and settings, and scored since with today's sample count."""
    if not experiment.is_scored(run) or not _exist(_files(experiment, run)):
        return False
    record, config = files.read_json(experiment.run_file(run, "run.json")), experiment.config
    scores = [files.read_json(experiment.score_file(run, name)) for name in config.features]
    scored_as = {(score["samples"], score["features"]["precision"]) for score in scores}
    key = checkpoints.key_of(experiment.settings(run), record["data_sha256"])
    return key == record["key"] and scored_as == {(config.samples, config.feature_precision)}


def _differences(first: Experiment, second: Experiment, run: Run) -> list[str]:
    def protocol(experiment: Experiment) -> dict[str, object]:
        scoring = experiment.config.model_dump(include={"samples", "features", "feature_precision"})
        # The source is a path on one machine. The images are compared by their hash.
        data = experiment.config.data(run.dataset).model_dump(exclude={"source"})
        return experiment.settings(run).model_dump() | scoring | data

    theirs = protocol(second)
    return [key for key, value in protocol(first).items() if value != theirs[key]]


def _provenance(experiment: Experiment, run: Run) -> list[str]:
    """The hashes that must agree for two runs to share a table."""
    hashes = [files.read_json(experiment.run_file(run, "run.json"))["data_sha256"]]
    if "classifier" in experiment.config.features:
        score = files.read_json(experiment.score_file(run, "classifier"))
        hashes.append(score["features"]["weights_sha256"])
    return hashes
