"""Trains into a run's folder: locks it, resumes from its checkpoints, and writes the results."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import NDArray

from rsvae.config import records
from rsvae.config.paths import CHECKPOINTS, RECORD, TRACE, WEIGHTS
from rsvae.config.settings import Settings
from rsvae.models import checks
from rsvae.models.model import as_tensor
from rsvae.training import checkpoints, graph_checks, traces
from rsvae.training.loop import Training
from rsvae.training.resuming import provenance, save_tensors, summary, train_with_checkpoints
from rsvae.training.state import Diverged
from rsvae.util import code_hashes, files, locks, pixels, runtime, tracking
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint

Labels = NDArray[np.int64]


def train(
    settings: Settings,
    images: pixels.Pixels,
    test_images: pixels.Pixels,
    run: Path,
    *,
    labels: Labels | None = None,
    test_labels: Labels | None = None,
    class_names: Sequence[str] | None = None,
    hashes: Mapping[str, Any] | None = None,
    holdout: int = 0,
    until: int | None = None,
    out: Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    record_divergence: bool = False,
    cuda_graphs: bool | str = "auto",
    checkpoint_seconds: float = 300,
) -> None:
    """Trains a model, resuming from any matching checkpoint in the folder `run`.

    Args:
        settings: What to train, and how.
        images: The training images, uint8 (n, channels, height, width). May be a memory map.
        test_images: The images on which the trace is measured.
        run: The folder of the checkpoints and the TensorBoard logs.
        labels: The class number of each training image, or −1 if it has none.
        test_labels: The same for the test images.
        class_names: The name of each class number, for the record of a conditional run.
        hashes: The dataset's `data_sha256` and `labels_sha256`. By default they are computed.
        holdout: The dataset's setting `holdout`, which must be above 0 for `select`.
        until: An earlier epoch after which to stop. Later training keeps its checkpoint.
        out: The folder of the weights, the trace and the record. By default `run`.
        device: The setting `device`.
        overwrite: Whether to replace a finished run that has other settings.
        record_divergence: Whether a NaN is recorded in run.json, instead of raising an error.
        cuda_graphs: The setting `cuda_graphs`.
        checkpoint_seconds: The time between checkpoints.
    """
    settings.check_holdout(holdout)
    chosen, out = runtime.prepare(device), out or run
    last_epoch = min(until or settings.epochs, settings.epochs)
    stopped_at = last_epoch if last_epoch < settings.epochs else None
    code = code_hashes.hash_code(*records.training_code(settings, images.shape[1:]))
    labels = np.full(len(images), -1) if labels is None else labels
    test_labels = np.full(len(test_images), -1) if test_labels is None else test_labels
    hashes = hashes or {
        "data_sha256": pixels.sha256(images, test_images),
        "labels_sha256": pixels.sha256(labels, test_labels),
    }
    fingerprint = records.fingerprint(settings.model_dump(), hashes, code)
    kind = graph_checks.kind_of(settings, code)
    graphed = settings.optimizer.is_adam and graph_checks.decide(cuda_graphs, kind, chosen)
    with tracking.tracked(code) as used_files:
        training = Training(
            settings,
            as_tensor(images),
            as_tensor(test_images),
            chosen,
            labels=as_tensor(labels).long(),
            test_labels=as_tensor(test_labels).long(),
            cuda_graphs=graphed,
        )
        with _locked(run) as require_lock:
            if _is_finished(out, settings, fingerprint, stopped_at, overwrite):
                checkpoints.mark_finished(run)
                print(f"{run}: already trained", file=sys.stderr)
                return
            checks.check_batch_fits(settings, training.model.shape, len(images), chosen)
            # A killed process left these. Other jobs may be writing in the run's other folders.
            for folder in (out, run / CHECKPOINTS):
                for partial in folder.glob(f"{files.PARTIAL}*"):
                    partial.unlink()
            key = checkpoints.key_of(run, settings, fingerprint)
            code = checkpoints.fingerprints(run).get(key, fingerprint).code

            def before_writing() -> None:
                require_lock()
                checkpoints.register(run, key, fingerprint._replace(code=code | used_files))

            before_writing()
            record = describe(training, key, hashes)
            if settings.conditional and class_names:
                record["class_names"] = [*class_names]
            if stopped_at:
                record["stopped_at"] = stopped_at
            try:
                record |= train_with_checkpoints(
                    training, last_epoch, run, key, checkpoint_seconds, before_writing
                )
                if settings.select:
                    record["selected_epoch"] = training.selected_epoch
            except Diverged as divergence:
                if not record_divergence:
                    raise
                record |= provenance(training) | {"diverged_epoch": divergence.epoch}
            require_lock()
            write_results(training, run, out, record | {"code": code | used_files})
            checkpoints.mark_finished(run)


@contextmanager
def _locked(run: Path) -> Iterator[Callable[[], None]]:
    """Locks the folder, and yields a check to call before each write.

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


def _is_finished(
    run: Path, settings: Settings, fingerprint: Fingerprint, stopped_at: int | None, overwrite: bool
) -> bool:
    """Returns whether the folder already holds this run.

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
    if stopped_at and stopped_at < record.get("stopped_at", earlier.settings["epochs"]):
        changes.append("stopped_at")
    if not changes:
        is_whole = (run / WEIGHTS).exists() and (run / TRACE).exists()
        return is_whole and record.get("stopped_at") == stopped_at
    if earlier.settings["epochs"] < settings.epochs and settings.schedule == "constant":
        changes.remove("epochs")
    if changes and not overwrite:
        remedy = "accept it with `rsvae keep`" if changes == ["code"] else "choose another folder"
        raise InputError(
            f"{run} holds a finished run that differs in {', '.join(changes)}: "
            f"{remedy}, or pass --overwrite"
        )
    return False


def describe(training: Training, key: str, hashes: Mapping[str, Any]) -> records.Record:
    """Returns the part of run.json that describes the settings and the images."""
    used = ["data_sha256", *(["labels_sha256"] if training.settings.uses_labels else [])]
    return {
        "format_version": records.FORMAT_VERSION,
        "key": key,
        "settings": training.settings.model_dump(),
        "latent_dim": training.model.latent_dim,
        "image_shape": tuple(training.images.shape[1:]),
        "train_images": len(training.images),
        **{name: hashes[name] for name in used},
    }


def write_results(training: Training, run: Path, out: Path, record: records.Record) -> None:
    """Writes the weights, trace.csv and run.json to `out`. `run` is only for the messages."""
    table = io.StringIO()
    losses = sorted({name for row in training.trace for name in row} - {*traces.COLUMNS})
    writer = csv.DictWriter(table, [*traces.COLUMNS, *losses], lineterminator="\n")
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
            save_tensors(training.selected_model.state_dict(), out / WEIGHTS)
            print(f"{run}: epoch {training.epoch}  {summary(training.trace[-1])}", file=sys.stderr)
            if training.settings.select:
                print(f"{run}: selected epoch {training.selected_epoch}", file=sys.stderr)
