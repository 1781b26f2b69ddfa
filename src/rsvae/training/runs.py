"""A run on disk: resume it, keep it safe while it trains, and write its results."""

import csv
import io
import json
import sys
import time
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from rsvae import __version__
from rsvae.base import files, pixels, runtime
from rsvae.base.errors import InputError
from rsvae.base.fingerprints import Fingerprint
from rsvae.base.progress import progress
from rsvae.base.reach import reach
from rsvae.experiment import records
from rsvae.experiment.paths import RECORD, TRACE, WEIGHTS
from rsvae.experiment.settings import Settings
from rsvae.training import checkpoints, traces
from rsvae.training.loop import Diverged, Training


def train(
    settings: Settings,
    images: pixels.Pixels,
    test_images: pixels.Pixels,
    run: Path,
    *,
    device: str = "auto",
    overwrite: bool = False,
    record_divergence: bool = False,
    cuda_graphs: bool | str = "auto",
    checkpoint_seconds: float = 5,
) -> None:
    """Train into the folder `run`, going on from any checkpoint that fits."""
    chosen = runtime.prepare(device)
    data_sha256 = pixels.sha256(images, test_images)
    code = reach(*records.training_code(settings, images.shape[1:]))
    fingerprint = records.fingerprint(settings.model_dump(), data_sha256, code)
    tensors = torch.from_numpy(images), torch.from_numpy(test_images)
    training = Training(settings, *tensors, chosen, cuda_graphs=cuda_graphs is True)
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(run / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another process is training in {run}") from None
    with lock:
        if _is_finished(run, settings, fingerprint, overwrite):
            print(f"{run}: already trained", file=sys.stderr)
            return
        for left_by_a_kill in run.rglob(f"{files.PARTIAL}*"):
            left_by_a_kill.unlink()
        key = checkpoints.register(run, settings, fingerprint)
        record = {
            "format_version": records.FORMAT_VERSION,
            "key": key,
            "settings": settings.model_dump(),
            "latent_dim": training.learner.kept.latent_dim,
            "image_shape": images.shape[1:],
            "train_images": len(images),
            "data_sha256": data_sha256,
        }
        try:
            record |= _train_with_checkpoints(training, run, key, checkpoint_seconds)
            if not traces.is_traced(training.epoch):
                training.trace.append(training.measure())
        except Diverged as divergence:
            if not record_divergence:
                raise
            record |= _provenance(training) | {"diverged_epoch": divergence.epoch}
        _write_results(training, run, record | {"code": code})


def _is_finished(run: Path, settings: Settings, fingerprint: Fingerprint, overwrite: bool) -> bool:
    """Refuses to replace a finished run by anything but its own continuation."""
    if not (run / RECORD).exists():
        return False
    try:
        record = records.read(run)
    except InputError:
        if overwrite:
            return False
        raise
    earlier = records.recorded_fingerprint(record)
    changes = fingerprint.changes(earlier, settings.defaults())
    if fingerprint.changed_code(earlier):
        changes.append("code")
    if not changes:
        return (run / WEIGHTS).exists() and (run / TRACE).exists()
    if earlier.settings["epochs"] < settings.epochs and settings.schedule == "constant":
        changes.remove("epochs")
    if changes and not overwrite:
        remedy = "accept it with `rsvae keep`" if changes == ["code"] else "choose another folder"
        raise InputError(
            f"{run} holds a finished run that differs in {', '.join(changes)}: "
            f"{remedy}, or pass --overwrite"
        )
    return False


def _train_with_checkpoints(
    training: Training, run: Path, key: str, interval: float
) -> dict[str, Any]:
    """Returns the provenance of the last epoch, which may have been trained long ago."""
    last_epoch, provenance, superseded = training.settings.epochs, _provenance(training), None
    if usable := checkpoints.saved(run, key, last_epoch):
        state = _restore(training, usable[-1])
        print(f"{run}: resuming after epoch {training.epoch}", file=sys.stderr)
        if training.epoch == last_epoch:
            return dict(state.get("provenance", provenance))
        # The end of a shorter run stays, so that going back to it costs nothing.
        superseded = None if state.get("final", True) else usable[-1]
    saved_at = -float("inf")
    with progress(f"{run}: epoch", last_epoch, training.epoch) as report:
        for epoch in training.epochs():
            if epoch == last_epoch or time.monotonic() - saved_at >= interval:
                current = checkpoints.path_of(run, key, epoch)
                state = {"seconds": training.seconds, "trace": training.trace}
                state |= {"final": epoch == last_epoch, "provenance": provenance}
                _save(training.learner.snapshot(), current, {"state": json.dumps(state)})
                if superseded:
                    superseded.unlink()
                superseded, saved_at = current, time.monotonic()
            report(epoch, _summary(training.trace[-1]))
    return provenance


def _provenance(training: Training) -> dict[str, Any]:
    device = training.learner.device
    return {
        "versions": {"rsvae": __version__, "torch": torch.__version__, "numpy": np.__version__},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
    }


def _restore(training: Training, path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as checkpoint:
            state: dict[str, Any] = json.loads(checkpoint.metadata()["state"])
        training.learner.restore(safetensors.torch.load_file(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: delete it to train again without it") from error
    training.epoch = checkpoints.epoch_of(path)
    training.seconds, training.trace = state["seconds"], state["trace"]
    return state


def _write_results(training: Training, run: Path, record: records.Record) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, traces.COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(training.trace)
    # All three are written before any is renamed, so a full disk leaves a former run whole.
    # run.json, which marks a run as finished, is renamed last.
    with files.replacing(run / RECORD) as record_file, files.replacing(run / TRACE) as trace_file:
        record_file.write_text(json.dumps(record, indent=2) + "\n")
        trace_file.write_text(table.getvalue())
        if "diverged_epoch" in record:
            files.write(run / WEIGHTS, b"")
            print(f"{run}: diverged in epoch {record['diverged_epoch']}", file=sys.stderr)
        else:
            _save(training.learner.kept.state_dict(), run / WEIGHTS)
            print(f"{run}: epoch {training.epoch}  {_summary(training.trace[-1])}", file=sys.stderr)


def _summary(row: traces.Row) -> str:
    return "test error {reconstruction:.2f}, RS {rs:.4f}".format(**row) if "rs" in row else ""


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # Copies, because the format takes neither channels-last nor tied weights.
    plain = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    files.write(path, safetensors.torch.save(plain, metadata))
