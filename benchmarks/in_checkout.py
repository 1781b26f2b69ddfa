"""Benchmarks that can run in any checkout, and so import rsvae only after choosing one."""

import csv
import io
import tempfile
from collections import defaultdict
from contextlib import redirect_stderr
from pathlib import Path
from unittest import mock

import torch

from benchmarks.checkouts import import_from
from benchmarks.timing import Work, clock


def epochs(checkout: Path, trainings: list[tuple[str, ...]]) -> Work:
    """Returns work that runs `rsvae train` with the next options of `trainings` at each call.

    The work gives the seconds per epoch for all options so far, without the first epoch.
    """
    import_from(checkout)
    from rsvae.cli import app

    waiting, seconds = iter(trainings), defaultdict(list)

    def work() -> dict[tuple[str, ...], list[float]]:
        options = next(waiting)
        with (
            tempfile.TemporaryDirectory() as run,
            redirect_stderr(io.StringIO()),
            mock.patch("time.perf_counter", clock()),
        ):
            app(["train", *options, "--epochs=3", f"--out={run}"], standalone_mode=False)
            first, last = csv.DictReader(Path(run, "trace.csv").read_text().splitlines())
        seconds[options].append((float(last["seconds"]) - float(first["seconds"])) / 2)
        return seconds

    return work


def feature_sets(count: int, dim: int) -> list[torch.Tensor]:
    """Returns two overlapping sets of correlated, non-negative features, like a network's."""
    torch.manual_seed(0)
    mixing = torch.randn(64, dim) / 8
    return [
        (scale * torch.randn(count, 64) @ mixing + 0.3 * torch.randn(count, dim) + shift).relu()
        for scale, shift in ((1, 0.2), (0.97, 0.21))
    ]


def all_scores(checkout: Path, count: int, dim: int) -> Work:
    """Returns work that computes FD, KD, precision and recall."""
    import_from(checkout)
    from rsvae.metrics import frechet_distance, kernel_distance, precision_recall

    sets = feature_sets(count, dim)
    return lambda: [frechet_distance(*sets), *kernel_distance(*sets), *precision_recall(*sets)]
