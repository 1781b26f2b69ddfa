"""The steps of an experiment, from its images to its scores."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsvae.config import author, records
from rsvae.config.experiment import Experiment
from rsvae.config.paths import VERSIONS, Run, sample_set
from rsvae.config.registry import EXTRACTORS, NETWORKS, SAMPLERS, SCORES, Scoring
from rsvae.config.schema import DataSettings
from rsvae.config.settings import Settings
from rsvae.pipeline.step import Ledger, Step
from rsvae.util import files
from rsvae.util.fingerprints import Fingerprint
from rsvae.util.loading import load


class Data(Step):
    def fingerprint(self, ledger: Ledger) -> Fingerprint:
        """A local source counts by its files' names and content, wherever it is."""
        from rsvae.data.datasets import DATASETS
        from rsvae.data.sources import source_files

        fingerprint, source = super().fingerprint(ledger), self.machine["source"]
        path, memory = Path(source).expanduser(), ledger.memory(f"data/{self.store.name}")
        if source in DATASETS or not path.exists():
            content = source
        elif path.is_dir():
            content = memory.of_folder(path, source_files(path))
        else:
            content = memory.of(path)
        return fingerprint._replace(inputs={"source": content})

    def defaults(self) -> dict[str, Any]:
        return DataSettings(source="").model_dump()


class Download(Step):
    """The weights of a pretrained extractor, which count by content alone."""

    def fingerprint(self, ledger: Ledger) -> Fingerprint:
        named = self.machine["named"]
        path = Path(named).expanduser()
        path = path / "model.safetensors" if named and path.is_dir() else path
        content = ledger.content(path) if path.is_file() else named
        return Fingerprint({}, {"weights": content}, {})

    def make(self) -> None:
        from rsvae.evaluation.weights import locate

        extractor = self.machine["extractor"]
        found = locate(extractor, self.machine["named"], self.machine["data_dirs"])
        load(EXTRACTORS[extractor].code)(found)  # A wrong file is refused before any training.
        for path in self.outputs.values():
            files.copy(found / path.name if found.is_dir() else found, path)


class AuthorsFile(Download):
    def fingerprint(self, ledger: Ledger) -> Fingerprint:
        return Fingerprint({}, {"weights": author.download(self.machine["source"]).checksum}, {})

    def make(self) -> None:
        from rsvae.util.downloads import fetch

        found = fetch(author.download(self.machine["source"]), self.machine["data_dirs"])
        files.copy(found, self.outputs["weights"])


@dataclass(frozen=True, eq=False, kw_only=True)
class Train(Step):
    name: Run
    recipe: Settings

    is_copied = True

    @property
    def folder(self) -> Path:
        return self.store.parent

    def fingerprint(self, ledger: Ledger) -> Fingerprint:
        prepared, shown = ledger.file(self.inputs["summary"]), self.inputs["summary"]
        if prepared:
            summary = files.read_json(prepared)
        else:  # Enough to tell which network's code a finished run is to be compared with.
            summary = {"shape": files.read_json(shown)["shape"] if shown.exists() else (1, 28, 28)}
        code = ledger.code(*records.training_code(self.recipe, tuple(summary["shape"])))
        return records.fingerprint(self.recipe.model_dump(), summary.get("data_sha256"), code)

    def defaults(self) -> dict[str, Any]:
        return self.recipe.defaults()

    def make(self) -> None:
        import numpy as np

        print(files.read_json(self.inputs["summary"])["read"]["line"], file=sys.stderr)
        arrays = (np.load(self.inputs[name]) for name in ("images", "test_images"))
        options = {"overwrite": True, "record_divergence": True} | self.machine
        if "file" in self.inputs:
            options = {"file": self.inputs["file"]}
        load(self.function)(self.recipe, *arrays, self.folder, **options)

    def save(self, fingerprint: Fingerprint | None = None, paths: Any = None) -> None:
        """Under the fingerprint that the run gives itself."""
        super().save(records.recorded_fingerprint(records.read(self.folder)))


def data(experiment: Experiment) -> Iterator[Step]:
    config, paths = experiment.config, experiment.paths
    for dataset in config.datasets:
        settings = config.data(dataset).model_dump()
        machine = {"source": settings.pop("source"), "data_dirs": config.data_dirs}
        store = paths.store(f"data/{dataset}")
        yield Data("rsvae.data.prepare:prepare", store, paths.data(dataset), {}, settings, machine)


def download(experiment: Experiment) -> Iterator[Step]:
    config, paths = experiment.config, experiment.paths
    for extractor in experiment.extractors():
        if EXTRACTORS[extractor].pretrained:
            named = {"inception": config.fid_weights, "dinov2": config.dinov2}.get(extractor)
            machine = {
                "extractor": extractor,
                "named": str(named or ""),
                "data_dirs": config.data_dirs,
            }
            outputs = paths.extractor_files(extractor)
            yield Download("", paths.store(f"networks/{extractor}"), outputs, machine=machine)
    borrowed = (run for run in experiment.runs() if not experiment.is_trained(run))
    for source in dict.fromkeys(config.data(run.dataset).source for run in borrowed):
        yield AuthorsFile(
            "",
            paths.store(f"networks/turinici/{source}"),
            outputs={"weights": paths.authors_weights(source)},
            machine={"source": source, "data_dirs": config.data_dirs},
        )


def classifier(experiment: Experiment) -> Iterator[Step]:
    paths = experiment.paths
    for dataset in experiment.datasets_scored_with("classifier"):
        yield Step(
            "rsvae.evaluation.classifier:write_classifier",
            paths.store(f"networks/{dataset}/classifier"),
            inputs={name: paths.data(dataset)[name] for name in ("images", "labels")},
            outputs=paths.extractor_files("classifier", dataset),
            machine={"device": experiment.config.device},
        )


def train(experiment: Experiment) -> Iterator[Train]:
    paths = experiment.paths
    for run in experiment.runs():
        prepared = paths.data(run.dataset)
        inputs = {name: prepared[name] for name in ("images", "test_images", "summary")}
        if not experiment.is_trained(run):
            inputs["file"] = paths.authors_weights(experiment.config.data(run.dataset).source)
        yield Train(
            records.WRITERS[experiment.settings(run).weights],
            paths.run(run) / VERSIONS,
            inputs=inputs,
            outputs=paths.trained(run),
            machine=experiment.config.model_dump(include={"device", "cuda_graphs"}),
            name=run,
            recipe=experiment.settings(run),
        )


def samples(experiment: Experiment) -> Iterator[Step]:
    config, paths = experiment.config, experiment.paths
    for run in experiment.runs():
        network = experiment.settings(run).network.name
        possible = NETWORKS.values() if network == "auto" else [NETWORKS.get(network, network)]
        arrays = {role: path for role, path in paths.data(run.dataset).items() if role != "summary"}
        settings = {"count": config.samples_of(run.dataset), "seed": run.seed, "network": network}
        yield Step(
            "rsvae.evaluation.outputs:write_samples",
            paths.store(f"samples/{run}"),
            inputs={"weights": paths.weights(run), **arrays},
            outputs=paths.sampled(run),
            settings=settings,
            parts=tuple(possible),
        )
        inputs = {"weights": paths.weights(run), "training_codes": paths.training_codes(run)}
        inputs |= {role: arrays[role] for role in ("images", "test_images")}
        for sampler in experiment.samplers(run)[1:]:
            yield Step(
                "rsvae.evaluation.outputs:write_other_samples",
                paths.store(f"samples/{sample_set(run, sampler)}"),
                inputs=inputs,
                outputs=paths.drawn(run, sampler),
                settings=settings | {"sampler": sampler},
                parts=(*possible, SAMPLERS[sampler].code),
            )


def features(experiment: Experiment) -> Iterator[Step]:
    config, paths = experiment.config, experiment.paths

    def step(scoring: Scoring, dataset: str, name: Run | str, images: Path) -> Step:
        extractor, sampler = scoring
        return Step(
            "rsvae.evaluation.extraction:write_features",
            paths.store(f"features/{extractor}/{sample_set(name, sampler)}"),
            inputs={
                "images": images,
                "weights": paths.extractor_files(extractor, dataset)["weights"],
            },
            outputs={"features": paths.features(extractor, name, sampler)},
            settings={
                "extractor": extractor,
                "count": config.samples_of(dataset, *scoring),
                "precision": config.precision_of(dataset),
            },
            machine={"weights": paths.extractor(extractor, dataset), "device": config.device},
            parts=(EXTRACTORS[extractor].code,),
        )

    for dataset in experiment.datasets:
        for scoring in map(Scoring, experiment.extractors(dataset)):
            yield step(scoring, dataset, f"{dataset}/test", paths.data(dataset)["test_images"])
    for run in experiment.runs():
        for scoring in experiment.scorings(run):
            yield step(scoring, run.dataset, run, paths.samples(run, scoring.sampler))
    for floor in experiment.floors():
        for scoring in experiment.scorings(floor):
            yield step(scoring, floor.dataset, floor, paths.data(floor.dataset)["images"])


def score(experiment: Experiment) -> Iterator[Step]:
    paths = experiment.paths
    for run in experiment.runs() + experiment.floors():
        for extractor, sampler in experiment.scorings(run):
            yield Step(
                "rsvae.evaluation.scoring:write_scores",
                paths.store(f"scores/{extractor}/{sample_set(run, sampler)}"),
                inputs={
                    "real": paths.features(extractor, f"{run.dataset}/test"),
                    "generated": paths.features(extractor, run, sampler),
                },
                outputs={"score": paths.score(extractor, run, sampler)},
                parts=tuple(entry.code for entry in SCORES),
            )


def ledger_of(experiment: Experiment, *more: Step) -> Ledger:
    """Each step comes after those that make its inputs."""
    kinds = (data, download, classifier, train, samples, features, score)
    return Ledger(experiment.paths, [*(s for kind in kinds for s in kind(experiment)), *more])
