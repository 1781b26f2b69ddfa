"""Trains with checkpoints, so that an interrupted run resumes where it stopped."""

import json
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from rsvae import __version__
from rsvae.training import checkpoints, traces
from rsvae.training.loop import Training
from rsvae.training.tensorboard_logs import tensorboard_log
from rsvae.util import files, runtime
from rsvae.util.errors import InputError
from rsvae.util.progress import progress


class Checkpoint(NamedTuple):
    """A copy of the training's state, which stays in memory until it is saved."""

    epoch: int
    tensors: dict[str, Tensor]
    state: dict[str, Any]


def train_with_checkpoints(
    training: Training,
    last_epoch: int,
    run: Path,
    key: str,
    interval: float,
    before_writing: Callable[[], None],
) -> dict[str, Any]:
    """Trains to `last_epoch`, and saves a checkpoint every `interval` seconds and on a signal.

    Returns the `provenance` of the last epoch, which an earlier process may have trained.
    """
    origin = provenance(training)
    superseded: Path | None = None  # The file to delete once the next checkpoint is written.
    unwritten: Checkpoint | None = None  # The last complete epoch, to write if training stops.
    written_at, epoch_began = -float("inf"), time.monotonic()

    def take() -> Checkpoint:
        epoch = training.epoch + 1 if training.steps else training.epoch
        state = training.progress() | {"final": training.epoch == last_epoch, "provenance": origin}
        tensors = {name: tensor.clone() for name, tensor in training.snapshot().items()}
        return Checkpoint(epoch, tensors, state)

    def write(checkpoint: Checkpoint) -> None:
        nonlocal superseded, unwritten, written_at
        before_writing()
        path, unwritten = checkpoints.path_of(run, key, checkpoint.epoch), checkpoint
        save_tensors(checkpoint.tensors, path, {"state": json.dumps(checkpoint.state)})
        if superseded and superseded != path:
            superseded.unlink(missing_ok=True)
        superseded, unwritten, written_at = path, None, time.monotonic()

    def save_inside_long_epoch() -> None:
        if time.monotonic() - max(written_at, epoch_began) >= interval:
            training.require_finite()
            write(take())
            print(f"{run}: saved {_position(training)}", file=sys.stderr)

    if usable := checkpoints.saved(run, key, last_epoch):
        state = _restore(training, usable[-1])
        print(f"{run}: resuming after {_position(training)}", file=sys.stderr)
        # A shorter run's final checkpoint is kept, so that going back to it needs no training.
        superseded = None if state.get("final", True) else usable[-1]
        if training.epoch == last_epoch:
            origin = dict(state.get("provenance", origin))
            if superseded:  # A longer run left this checkpoint, so it is not marked as final yet.
                write(take())
            training.trace_last_epoch()
            return origin

    # If there is a later checkpoint, a longer run has logged these epochs already.
    logs = run / "tensorboard" / key if checkpoints.saved(run, key) == usable else None
    with (
        _signals_as_exceptions(),
        progress(f"{run}: epoch", last_epoch, training.epoch) as report,
        tensorboard_log(training, logs, last_epoch) as log_epoch,
    ):
        try:
            for epoch in training.epochs(save_inside_long_epoch):
                checkpoint = take()
                if epoch == last_epoch:
                    training.trace_last_epoch()
                log_epoch()  # Before the checkpoint is saved, so that a resumed run leaves no gap.
                unwritten = checkpoint
                if epoch == last_epoch or time.monotonic() - written_at >= interval:
                    write(unwritten)
                report(epoch, summary(training.trace[-1]))
                if epoch == last_epoch:
                    break
                epoch_began = time.monotonic()
        finally:
            if unwritten:
                write(unwritten)
    return origin


def provenance(training: Training) -> dict[str, Any]:
    """Returns the versions, the device and the precision that this process trains with."""
    device = training.device
    return {
        "versions": {"rsvae": __version__, "torch": torch.__version__, "numpy": np.__version__},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "precision": runtime.actual_precision(training.settings.precision, device),
    }


def summary(row: traces.Row) -> str:
    return "test error {reconstruction:.2f}, RS {rs:.4f}".format(**row) if "rs" in row else ""


def save_tensors(
    tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    # safetensors accepts neither channels-last nor tied weights, so each tensor is copied.
    plain = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    files.write(path, safetensors.torch.save(plain, metadata))


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """Raises on the first SIGTERM or Ctrl-C, and ignores later ones, to save a checkpoint."""
    # Python lets only the main thread handle signals.
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if on_main_thread else ()

    def stop(number: int, _: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _position(training: Training) -> str:
    if training.steps:
        return f"step {training.steps} of epoch {training.epoch + 1}"
    return f"epoch {training.epoch}"


def _restore(training: Training, path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as checkpoint:
            state: dict[str, Any] = json.loads(checkpoint.metadata()["state"])
        training.restore(safetensors.torch.load_file(path), state, checkpoints.epoch_of(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: delete it to train again without it") from error
    return state
