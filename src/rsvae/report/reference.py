"""results/reference: the small files of finished runs, gathered from any number of machines."""

from dataclasses import replace
from itertools import product
from pathlib import Path

from rsvae import files
from rsvae.data.datasets import DATASETS
from rsvae.errors import InputError
from rsvae.experiment import Experiment, Run
from rsvae.report import paper
from rsvae.report.catalogue import STUDIES, catalogue
from rsvae.training import checkpoints

RUN_FILES = ("run.json", "trace.csv", "sheets.npz")


def merge(source: Experiment, target: Experiment) -> list[Run]:
    """Copy the finished runs of `source` that `target` lists, and keep those that it holds."""
    described, listed = target.root / "experiment.json", set(target.runs())
    held = Experiment.load(described) if described.exists() else replace(target, only=frozenset())
    new = [run for run in source.runs() if run in listed and _is_finished(source, run)]
    kept = [run for run in held.runs() if run not in new]
    for experiment, runs in ((source, new), (held, kept)):
        for run in runs:
            if run not in listed:
                raise InputError(f"{target.root} holds {run}, which its preset no longer lists")
            _require_protocol(experiment, target, run)
    for run, other in product(new, kept):
        if run.dataset == other.dataset:
            ours, theirs = _provenance(source, run), _provenance(held, other)
            if unlike := [name for name in ours if ours[name] != theirs.get(name, ours[name])]:
                raise InputError(f"{run} had {unlike[0]} than {other} in {target.root}")
    if not new:
        return []

    paths = {path for run in new for path in _files(source, run)}
    for run in new:
        paths |= _floors_like(source, run)
        if "classifier" in source.features(run):
            _drop_floor_of_another_classifier(source, target, run)
    # One study is timed, so each machine's copy would change the published numbers.
    paths |= {source.study_file(name) for name in STUDIES if not target.study_file(name).exists()}
    for path in paths:
        files.copy(path, target.root / path.relative_to(source.root))
    replace(target, only=frozenset(kept + new)).save(described)
    return new


def build(folder: Path, sources: Path) -> None:
    """The tables, the figures and the PDF, from the merged files alone."""
    if not (folder / "experiment.json").exists():
        raise InputError(f"{folder} holds no runs: `snakemake merge` puts them there")
    experiment = Experiment.load(folder / "experiment.json")
    products = catalogue(experiment)
    for made in products.values():
        if not made.is_page:  # The page links to weights, which are not kept.
            made.make(experiment, folder / made.path)
    # The README can show no PDF.
    products["sample_sheet"].make(experiment, folder / "figures/sample_sheet.png")
    paper.build(experiment, sources, folder / "paper.pdf")


def _files(experiment: Experiment, run: Run) -> list[Path]:
    networks = experiment.features(run)
    return [
        *(experiment.run_file(run, name) for name in RUN_FILES),
        *(experiment.score_file(run, network) for network in networks),
        experiment.summary_file(run.dataset),
        *[experiment.classifier_file(run.dataset)] * ("classifier" in networks),
    ]


def _floors_like(experiment: Experiment, run: Run) -> set[Path]:
    """The scores of real images that exist and were computed as the run's were."""
    floor = experiment.floor(run.dataset)
    pairs = (
        (experiment.score_file(floor, network), experiment.score_file(run, network))
        for network in experiment.features(run)
    )
    return {real for real, own in pairs if real.exists() and _scoring(real) == _scoring(own)}


def _drop_floor_of_another_classifier(source: Experiment, target: Experiment, run: Run) -> None:
    floor = target.score_file(target.floor(run.dataset), "classifier")
    if floor.exists() and _scoring(floor) != _scoring(source.score_file(run, "classifier")):
        floor.unlink()


def _scoring(score_file: Path) -> tuple[int, str, str]:
    """How a score was computed: the sample count, the precision, and the network's hash."""
    record = files.read_json(score_file)
    return record["samples"], record["features"]["precision"], record["features"]["weights_sha256"]


def _is_finished(experiment: Experiment, run: Run) -> bool:
    """Trained by the present code and settings, and scored since, as the config now asks."""
    if not (experiment.is_scored(run) and all(path.exists() for path in _files(experiment, run))):
        return False
    config, record = experiment.config, files.read_json(experiment.run_file(run, "run.json"))
    scorings = {_scoring(experiment.score_file(run, name))[:2] for name in experiment.features(run)}
    key = checkpoints.key_of(experiment.settings(run), record["data_sha256"])
    return record["key"] == key and scorings == {(config.samples, config.feature_precision)}


def _require_protocol(experiment: Experiment, target: Experiment, run: Run) -> None:
    def protocol(of: Experiment) -> dict[str, object]:
        scoring = of.config.model_dump(include={"samples", "feature_precision"})
        data = of.config.data(run.dataset).model_dump()
        if data["source"] not in DATASETS:  # A path holds on one machine only.
            data["source"] = None
        return of.settings(run).model_dump() | scoring | data | {"features": {*of.features(run)}}

    wanted = protocol(target)
    if changed := [key for key, value in protocol(experiment).items() if value != wanted[key]]:
        raise InputError(
            f"{experiment.root}: {run} differs from the preset of {target.root} in "
            + ", ".join(changed)
        )


def _provenance(experiment: Experiment, run: Run) -> dict[str, str]:
    """The hashes that must agree for two runs to share a table, by what a difference means."""
    hashes = {"other images": files.read_json(experiment.run_file(run, "run.json"))["data_sha256"]}
    if "classifier" in experiment.features(run):
        hashes["another classifier"] = _scoring(experiment.score_file(run, "classifier"))[2]
    return hashes
