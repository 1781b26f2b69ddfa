"""Whether two idle cores should run two jobs, or one job with two threads."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.checkouts import measure
from benchmarks.timing import report_ratio


def run() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        np.save(Path(folder, "digits.npy"), peers.mnist().numpy())

        def train(run: str, threads: int = 1) -> float:
            command = ["rsvae", "train", "--data=digits.npy", "--epochs=10", f"--out={run}"]
            return measure(command, Path(folder), threads=threads).seconds

        side_by_side = max(pool.map(train, ["first", "second"]))
        in_turn = 2 * train("alone", threads=2)
    report_ratio("Two one-thread jobs at once", side_by_side, "two-thread jobs in turn", in_turn)
