"""The CPU time and the memory of whole commands, each on a small and on a large input."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
from PIL import Image

from benchmarks import features, peers
from benchmarks.checkouts import checkouts, measure, report_each
from rsvae.evaluation.classifier import Classifier

SMALL, LARGE = 600, 60_000
MAX_SCORED, SCORED_BY_INCEPTION = 10_000, 50


def run() -> None:
    with tempfile.TemporaryDirectory() as inputs:
        folders = {checkout: Path(tempfile.mkdtemp(dir=inputs)) for checkout in checkouts()}
        for name, command in _commands(Path(inputs)):
            costs = [measure(["rsvae", *command], own, each) for each, own in folders.items()]
            report_each(name, costs)


def _commands(inputs: Path) -> Iterator[tuple[str, list[str | Path]]]:
    """Writes each command's input, and yields the command's label and arguments."""

    def saved(name: str, images: np.ndarray) -> Path:
        np.save(inputs / f"{name}.npy", images)
        return inputs / f"{name}.npy"

    digits, classifier = peers.mnist().numpy(), inputs / "classifier.safetensors"
    safetensors.torch.save_file(Classifier().state_dict(), classifier)
    yield "`rsvae --help`", ["--help"]
    for count in (SMALL, LARGE):
        images, run = f"{count:,} images", f"run{count}"
        array = saved("digits", digits[:count])
        yield f"`train`, 5 epochs, {images}", ["train", "--data", array, "--epochs=5", "--out", run]
        yield f"`sample`, {images}", ["sample", run, f"--count={count}", f"--out={run}.npy"]
        yield f"`encode`, {images}", ["encode", run, array, "--out=latents.npy"]

        folder = Path(tempfile.mkdtemp(dir=inputs))
        for number, digit in enumerate(digits[:count]):
            Image.fromarray(digit[0]).save(folder / f"{number}.jpg")
        yield f"`encode`, a folder of {count:,} JPEGs", ["encode", run, folder, "--out=latents.npy"]

        scored = min(count, MAX_SCORED)
        sets = saved("real", digits[:scored]), saved("generated", digits[-scored:])
        name = f"`score` with the classifier, 2×{scored:,} images"
        yield name, ["score", *sets, "--features=classifier", "--weights", classifier]

    few = SCORED_BY_INCEPTION
    sets = saved("real", digits[:few]), saved("generated", digits[-few:])
    name = f"`score` with Inception, 2×{few} images"
    yield name, ["score", *sets, "--weights", features.weights().absolute()]
    colour = saved("colour", peers.cifar_sized(LARGE).numpy())
    options = "--epochs=1", "--set=batch_size=391", "--out=colour"
    yield f"`train`, 1 epoch, {LARGE:,} CIFAR-sized images", ["train", "--data", colour, *options]
