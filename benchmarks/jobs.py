"""Whole commands: start-up, memory, growth with the data, and threads."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from benchmarks import peers
from benchmarks.timing import duration, report, report_ratio
from rsvae.features.classifier import Classifier
from rsvae.features.sets import Features

Command = list[str | Path]
RSVAE = [sys.executable, "-m", "rsvae"]
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
job = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if job.returncode:
    sys.exit(job.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*commands: Command, threads: int = 1) -> tuple[float, float]:
    """Seconds for the commands side by side, and the most gigabytes that one of them held."""
    env = os.environ | {"OMP_NUM_THREADS": str(threads)}
    jobs = [
        subprocess.Popen([sys.executable, "-c", METER, *command], env=env, stdout=subprocess.PIPE)
        for command in commands
    ]
    readings = [job.communicate()[0].split() for job in jobs]
    if not all(readings):
        sys.exit("a job failed: its messages are above")
    seconds, kilobytes = np.array(readings, dtype=float).T
    return max(seconds), max(kilobytes) * 1024 / 1e9


def call(function: str, **arguments: object) -> Command:
    """A step's function, in a process of its own."""
    imports = "from pathlib import PosixPath; from rsvae.base.loading import load"
    return [sys.executable, "-c", f"{imports}; load({function!r})(**{arguments!r})"]


def run() -> None:
    for name, command in (
        ("`rsvae --help`", [*RSVAE, "--help"]),
        ("Dry run of the full DAG", [sys.executable, "-m", "snakemake", "--dry-run"]),
    ):
        report(name, duration(min(measure([*command])[0] for _ in range(3))), "", "", "")

    with tempfile.TemporaryDirectory() as name:
        _on_files(Path(name))


def _on_files(folder: Path) -> None:
    small, large, colour = (folder / f"{name}.npy" for name in ("small", "large", "colour"))
    images = peers.mnist().numpy()
    np.save(small, images[:6000])
    np.save(large, images)
    np.save(colour, peers.cifar_sized(60_000).numpy())
    network, features = folder / "network.safetensors", folder / "features.safetensors"
    safetensors.torch.save_file(Classifier().state_dict(), network)

    def train(data: Path, *options: str) -> Command:
        return [*RSVAE, "train", "--data", data, "--out", tempfile.mkdtemp(dir=folder), *options]

    def extract(data: Path) -> Command:
        files = {"weights": network, "images": data, "features": features}
        options = {"extractor": "classifier", "count": 60_000, "precision": "float32"}
        return call("rsvae.features.extraction:write_features", **files, **options, device="cpu")

    for name, command in (
        ("Five epochs", lambda data: train(data, "--epochs=5")),
        ("Classifier features", extract),
    ):
        tenth, whole = measure(command(small)), measure(command(large))
        growth = f"{whole[0] / tenth[0]:.1f}× and {whole[1] / tenth[1]:.1f}× as much"
        report(f"{name}, 60,000 images", _cost(*whole), "6,000 images", _cost(*tenth), growth)

    side_by_side, _ = measure(train(large, "--epochs=10"), train(large, "--epochs=10"))
    in_turn = 2 * measure(train(large, "--epochs=10"), threads=2)[0]
    report_ratio("Two one-thread jobs at once", side_by_side, "two-thread jobs in turn", in_turn)

    cifar = measure(train(colour, "--epochs=1", "--set=batch_size=391"), threads=2)
    report("A job of one CIFAR-sized epoch", _cost(*cifar), "", "", "")
    Features(torch.randn(10_000, 2048), {"network": "inception"}).save(features)
    files = {"real": features, "generated": features, "score": folder / "s.json"}
    score = measure(call("rsvae.features.scoring:write_scores", **files), threads=2)
    report("A job of all scores, 10,000×2048", _cost(*score), "", "", "")


def _cost(seconds: float, gigabytes: float) -> str:
    return f"{duration(seconds)}, {gigabytes:.2f} GB"
