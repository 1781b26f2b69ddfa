"""The documented path of each result. The rules name the paths of the stored versions."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rsvae.config.registry import EXTRACTORS, PRIOR, with_sampler_prefix

RESULTS = Path("results")
# The folder of results that is in git.
REFERENCE = RESULTS / "reference"
# The user's text, and the scripts that make figures, tables and numbers for it.
PAPER, SCRIPTS = Path("paper"), Path("scripts")
# The workflow's own state, which is safe to delete: snapshots, cached hashes and last plans.
STATE = Path(".snakemake/rsvae")
# The files and folders in a run's folder.
RECORD, TRACE, WEIGHTS = "run.json", "trace.csv", "weights.safetensors"
TRAINING_CODES = "training_codes.npz"
CHECKPOINTS, VERSIONS = "checkpoints", "versions"


class Run(NamedTuple):
    dataset: str
    model: str
    seed: int

    def __str__(self) -> str:
        return f"{self.dataset}/{self.model}/seed{self.seed}"


def sample_set(run: Run | str, sampler: str) -> str:
    """Return the name of a run's samples, such as mnist/rs/seed0 or mnist/rs/seed0_gmm."""
    return str(run) if sampler == PRIOR else f"{run}_{sampler}"


@dataclass(frozen=True)
class Paths:
    """The files of one experiment."""

    root: Path

    def experiment(self) -> Path:
        return self.root / "experiment.json"

    def findings(self) -> Path:
        return self.root / "findings.tex"

    def planned(self) -> Path:
        """Return the file that records Snakemake's last plan, for `keep` and `clean`."""
        return STATE / "plans" / f"{self.root.name}.json"

    def data(self, dataset: str) -> dict[str, Path]:
        names = {"images": "train.npy", "test_images": "test.npy", "labels": "labels.npy"}
        names |= {"test_labels": "test_labels.npy", "summary": "summary.json"}
        return {role: self.root / "data" / dataset / name for role, name in names.items()}

    def summary(self, dataset: str) -> Path:
        return self.data(dataset)["summary"]

    @cache  # noqa: B019, as a plan asks for each run's folder hundreds of times
    def run(self, run: Run | str) -> Path:
        return self.root / f"runs/{run}"

    def at_epoch(self, run: Run, epoch: int | None) -> Run | str:
        """Return what stands for a run in the other methods, for one of its `score_epochs`."""
        return f"{run}/epoch{epoch}" if epoch else run

    def record(self, run: Run | str) -> Path:
        return self.run(run) / RECORD

    def trace(self, run: Run | str) -> Path:
        return self.run(run) / TRACE

    def weights(self, run: Run | str) -> Path:
        return self.run(run) / WEIGHTS

    def trained(self, run: Run | str) -> dict[str, Path]:
        """Return the files that training writes. The record is last, as it marks a finished run."""
        return {"weights": self.weights(run), "trace": self.trace(run), "record": self.record(run)}

    def samples(self, run: Run | str, sampler: str = PRIOR) -> Path:
        return self.run(run) / with_sampler_prefix(sampler, "samples.npy")

    def nearest(self, run: Run | str, sampler: str = PRIOR) -> Path:
        return self.run(run) / with_sampler_prefix(sampler, "nearest.npz")

    def training_codes(self, run: Run | str) -> Path:
        return self.run(run) / TRAINING_CODES

    def sheets(self, run: Run | str) -> Path:
        return self.run(run) / "sheets.npz"

    def codes(self, run: Run | str) -> Path:
        return self.run(run) / "codes.npz"

    def probe(self, run: Run | str) -> Path:
        return self.run(run) / "probe.json"

    def latents(self, run: Run | str) -> dict[str, Path]:
        """Return the files that show what a run's networks and latents hold."""
        codes = {"codes": self.codes(run), "training_codes": self.training_codes(run)}
        return codes | {"sheets": self.sheets(run), "probe": self.probe(run)}

    def authors_weights(self, source: str) -> Path:
        return self.root / f"networks/turinici/{source}.pkl"

    def extractor(self, extractor: str, dataset: str = "") -> Path:
        name = EXTRACTORS[extractor].pretrained or f"{dataset}/{extractor}.safetensors"
        return self.root / "networks" / name

    def extractor_files(self, extractor: str, dataset: str = "") -> dict[str, Path]:
        path = self.extractor(extractor, dataset)
        if not path.suffix:  # A folder, as Hugging Face saves a model.
            return {"weights": path / "model.safetensors", "config": path / "config.json"}
        if EXTRACTORS[extractor].pretrained:
            return {"weights": path}
        return {"weights": path, "record": self.classifier_record(dataset)}

    def classifier_record(self, dataset: str) -> Path:
        return self.extractor("classifier", dataset).with_suffix(".json")

    def features(self, extractor: str, images: Run | str, sampler: str = PRIOR) -> Path:
        """Return the features' file for a run's samples, or for DATASET/test."""
        return self.root / f"features/{extractor}/{sample_set(images, sampler)}.safetensors"

    def score(self, extractor: str, run: Run | str, sampler: str = PRIOR) -> Path:
        return self.root / f"scores/{extractor}/{sample_set(run, sampler)}.json"

    def study(self, name: str) -> Path:
        return self.root / f"studies/{name}.csv"

    def product(self, file: str) -> Path:
        """Return the path of a figure, a table, a number, the page or the paper, by file name."""
        folders = {".pdf": "figures", ".png": "figures", ".jpg": "figures"}
        folders |= {".tex": "tables", ".csv": "tables", ".txt": "numbers"}
        folder = "" if file == "paper.pdf" else folders.get(Path(file).suffix, "")
        return self.root / folder / file

    def preview(self, file: str) -> Path | None:
        """Return the PNG that the page shows for a figure, or None if the file is no PDF."""
        name = Path(file)
        return self.root / "previews" / f"{name.stem}.png" if name.suffix == ".pdf" else None

    def store(self, name: str = "") -> Path:
        """Return a folder for the versions that belong to no single run."""
        return self.root / "store" / name
