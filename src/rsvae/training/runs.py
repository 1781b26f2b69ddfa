"""Trains into a run's folder: locks it, resumes from its checkpoints, and writes the results."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import torch

from rsvae.config import records
from rsvae.config.paths import RECORD, TRACE, WEIGHTS
from rsvae.config.settings import Settings
from rsvae.training import checkpoints, graph_checks, traces
from rsvae.training.loop import Diverged, Training
from rsvae.training.resuming import provenance, save_tensors, summary, train_with_checkpoints
from rsvae.util import code_hashes, files, locks, pixels, runtime, tracking
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint


def train(
    settings: Settings,
    images: pixels.Pixels,
    test_images: pixels.Pixels,
    run: Path,
    *,
    labels: Any = None,
    test_labels: Any = None,
    hashes: Any = None,
    holdout: int = 0,
    until: int | None = None,
    out: Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    record_divergence: bool = False,
    cuda_graphs: bool | str = "auto",
    checkpoint_seconds: float = 300,
) -> None:
    """Train a model, resuming from any matching checkpoint in the folder `run`.

    The weights, the trace and the record go to `out`, which by default is `run` too.
    """
    chosen, out = runtime.prepare(device), out or run
    code = code_hashes.hash_code(*records.training_code(settings, images.shape[1:]))
    data_sha256 = pixels.sha256(images, test_images)
    fingerprint = records.fingerprint(settings.model_dump(), data_sha256, code)
    tensors = torch.from_numpy(images), torch.from_numpy(test_images)
    graphed = graph_checks.decide(cuda_graphs, graph_checks.kind_of(settings, code), chosen)
    with tracking.tracked(code) as used_files:
        training = Training(settings, *tensors, chosen, cuda_graphs=graphed)
        with _locked(run) as require_lock:
            if _is_finished(out, settings, fingerprint, overwrite):
                checkpoints.mark_finished(run)
                print(f"{run}: already trained", file=sys.stderr)
                return
            for left_by_a_kill in run.rglob(f"{files.PARTIAL}*"):
                left_by_a_kill.unlink()
            key = checkpoints.key_of(run, settings, fingerprint)
            code = checkpoints.fingerprints(run).get(key, fingerprint).code

            def before_writing() -> None:
                require_lock()
                checkpoints.register(run, key, fingerprint._replace(code=code | used_files))

            before_writing()
            record = describe(training, key, data_sha256)
            try:
                record |= train_with_checkpoints(
                    training, run, key, checkpoint_seconds, before_writing
                )
                if not traces.is_traced(training.epoch):
                    training.trace.append(training.measure())
            except Diverged as divergence:
                if not record_divergence:
                    raise
                record |= provenance(training) | {"diverged_epoch": divergence.epoch}
            require_lock()
            write_results(training, run, out, record | {"code": code | used_files})
            checkpoints.mark_finished(run)


@contextmanager
def _locked(run: Path) -> Iterator[Callable[[], None]]:
    """Lock the folder, and yield a check to call before each write.

    A job that was suspended for long may have lost its lock to another job.
    """
    run.mkdir(parents=True, exist_ok=True)
    lease = locks.lease(run / ".lease")
    refusal = InputError(f"another process is training in {run}")

    def require_lock() -> None:
        if lease.compromise:
            raise refusal

    try:
        held = lease.acquire()
    except filelock.Timeout:
        raise refusal from None
    with held:
        yield require_lock


def _is_finished(run: Path, settings: Settings, fingerprint: Fingerprint, overwrite: bool) -> bool:
    """Return whether the folder already holds this run.

    Raises an error if it holds another finished run, unless this one only adds epochs to it.
    """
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
    if code_hashes.changed(earlier.code, fingerprint.code):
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


def describe(training: Training, key: str, data_sha256: str) -> records.Record:
    """Return the part of run.json that describes the settings and the images."""
    return {
        "format_version": records.FORMAT_VERSION,
        "key": key,
        "settings": training.settings.model_dump(),
        "latent_dim": training.model.latent_dim,
        "image_shape": tuple(training.images.shape[1:]),
        "train_images": len(training.images),
        "data_sha256": data_sha256,
    }


def write_results(training: Training, run: Path, out: Path, record: records.Record) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, traces.COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(training.trace)
    # All three are written before any is renamed, so a full disk leaves an earlier run intact.
    # run.json, which marks a run as finished, is renamed last.
    with files.replacing(out / RECORD) as record_file, files.replacing(out / TRACE) as trace_file:
        record_file.write_text(json.dumps(record, indent=2) + "\n")
        trace_file.write_text(table.getvalue())
        if "diverged_epoch" in record:
            files.write(out / WEIGHTS, b"")
            print(f"{run}: diverged in epoch {record['diverged_epoch']}", file=sys.stderr)
        else:
            save_tensors(training.model.state_dict(), out / WEIGHTS)
            print(f"{run}: epoch {training.epoch}  {summary(training.trace[-1])}", file=sys.stderr)
