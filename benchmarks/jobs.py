"""Whole commands: start-up, memory, growth with the data, and threads."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.timing import duration, report, report_ratio

RSVAE = [sys.executable, "-m", "rsvae"]


def measure(*commands: list[str | Path], threads: int = 1) -> tuple[float, float]:
    """Seconds for the commands side by side, and the most gigabytes that one of them held."""
    began, env = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": str(threads)}
    quiet = subprocess.DEVNULL
    jobs = [subprocess.Popen(c, env=env, stdout=quiet, stderr=quiet) for c in commands]
    endings = [os.wait4(job.pid, 0) for job in jobs]
    if any(status for _, status, _ in endings):
        raise ChildProcessError(f"one of {commands} failed")
    return time.perf_counter() - began, max(usage.ru_maxrss for *_, usage in endings) * 1024 / 1e9


def run() -> None:
    for name, command in (
        ("`rsvae --help`", [*RSVAE, "--help"]),
        ("Dry run of the full DAG", [sys.executable, "-m", "snakemake", "--dry-run"]),
    ):
        report(name, duration(min(measure([*command])[0] for _ in range(3))), "", "", "")

    with tempfile.TemporaryDirectory() as folder:
        images = peers.mnist().numpy()
        small, large = Path(folder, "small.npy"), Path(folder, "large.npy")
        np.save(small, images[:6000])
        np.save(large, images)

        def train(data: Path, epochs: int) -> list[str | Path]:
            out = tempfile.mkdtemp(dir=folder)
            return [*RSVAE, "train", "--data", data, "--epochs", str(epochs), "--out", out]

        tenth, whole = measure(train(small, 5)), measure(train(large, 5))
        texts = [
            f"{duration(seconds)}, {gigabytes:.2f} GB" for seconds, gigabytes in (whole, tenth)
        ]
        growth = f"{whole[0] / tenth[0]:.1f}× and {whole[1] / tenth[1]:.1f}× as much"
        report("Five epochs, 60,000 images", texts[0], "6,000 images", texts[1], growth)

        side_by_side, _ = measure(train(large, 5), train(large, 5))
        in_turn = sum(measure(train(large, 5), threads=2)[0] for _ in range(2))
        report_ratio(
            "Two one-thread jobs at once", side_by_side, "two-thread jobs in turn", in_turn
        )
