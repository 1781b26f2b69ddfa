"""An epoch of every model, and of `rs` on other shapes, through `rsvae train`."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import in_checkout, peers
from benchmarks.checkouts import checkouts, report_each
from benchmarks.timing import time_in_turns
from rsvae.config import schema, yaml_files

ROUNDS = 3
# Ten batches of the paper's size.
DIGITS = 4690
# The shape of an image, the size of a batch, and the number of batches.
SHAPES = [((1, 20, 20), 64, 40), ((3, 32, 32), 391, 3), ((3, 64, 64), 100, 3)]


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def data(name: str, images: torch.Tensor) -> str:
            path = Path(folder, f"{name}.npz")
            np.savez(path, x_train=images.numpy(), x_test=images[:50].flip(3).numpy())
            return f"--data={path}"

        configs = [yaml_files.read(checkout / "config.yaml") for checkout in checkouts()]
        digits = data("digits", peers.mnist()[:DIGITS])
        options: dict[str, tuple[str, ...]] = {
            f"`{name}`, {DIGITS:,} MNIST images": (digits, f"--model={name}")
            for name, entry in schema.load().model_settings.items()
            if entry.weights == "trained" and all(name in one["model_settings"] for one in configs)
        }
        if options.pop(f"`rs_large`, {DIGITS:,} MNIST images", None):  # Its epoch is 500 steps.
            large = "--model=rs_large", "--set=steps_per_epoch=1"
            options["`rs_large`, one step on MNIST"] = digits, *large
        for shape, batch, batches in SHAPES:
            name = f"`rs`, {batches} batches of {batch}, {'×'.join(map(str, shape))}"
            noise = torch.randint(256, (batches * batch, *shape), dtype=torch.uint8)
            options[name] = data(str(len(options)), noise), f"--set=batch_size={batch}"
        trainings = [*options.values()] * ROUNDS
        set_ups = (partial(in_checkout.epochs, checkout, trainings) for checkout in checkouts())
        results = time_in_turns(*set_ups, rounds=len(trainings))
    for name, chosen in options.items():
        report_each(name, [statistics.median(seconds[chosen]) for _, seconds in results])
