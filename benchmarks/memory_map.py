"""Training from a memory map that is four times the process's memory limit. It needs Linux."""

import os
import resource
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Work, duration, report, time_in_turns
from rsvae.config.settings import Settings
from rsvae.models.model import as_tensor
from rsvae.training.loop import Training
from rsvae.util import pixels, runtime

# Of the limit, importing torch takes half, and a step's activations most of the rest.
LIMIT, SHAPE, STEPS = 1500 * 10**6, (3, 32, 32), 15
COUNT = 1024 * -(-4 * LIMIT // (1024 * 3 * 32 * 32))


def steps_of(file: Path, mapped: bool) -> Work:
    """Returns work that gives the wall seconds of `STEPS` steps of a new epoch."""
    if mapped:
        resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))
    settings, device = Settings(batch_size=391), runtime.prepare("cpu")

    def work() -> float:
        # Otherwise the page cache, which the limit does not count, would hold the whole file.
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        images = as_tensor(np.load(file, mmap_mode="r")) if mapped else loaded
        training, times = Training(settings, images, images, device), []

        def after_step() -> None:
            times.append(time.perf_counter())
            if len(times) > STEPS:
                raise InterruptedError

        with suppress(InterruptedError):
            training.train_epoch(after_step)
        return times[-1] - times[0]

    loaded = torch.empty(0) if mapped else torch.tensor(np.load(file, mmap_mode="r")[:50_000])
    return work


def run() -> None:
    block = np.random.default_rng(0).integers(256, size=(1024, *SHAPE), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "images.npy")
        pixels.save_batches([block] * (COUNT // 1024), COUNT, file)
        os.sync()
        set_ups = (partial(steps_of, file, mapped) for mapped in (True, False))
        (cpu, wall), (cpu_in_memory, wall_in_memory) = time_in_turns(*set_ups, rounds=3)
    name = f"{STEPS} CIFAR-10 steps from {4 * LIMIT / 1e9:.1f} GB on disk, in {LIMIT / 1e9:.1f} GB"
    for clock, ours, theirs in (("CPU", cpu, cpu_in_memory), ("wall", wall, wall_in_memory)):
        share = f"{theirs / ours:.0%}"
        report(f"{name}: {clock} time", duration(ours), "50,000 in memory", duration(theirs), share)
