"""A run on disk: resume it, keep it safe while it trains, and write its results."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import torch

from rsvae.config import records
from rsvae.config.paths import RECORD, TRACE, WEIGHTS
from rsvae.config.settings import Settings
from rsvae.training import checkpoints, graph_checks, traces
from rsvae.training.loop import Diverged, Training
from rsvae.training.resuming import provenance, save_tensors, summary, train_with_checkpoints
from rsvae.util import files, locks, pixels, runtime
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint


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
    checkpoint_seconds: float = 300,
) -> None:
    """Train into the folder `run`, going on from any checkpoint that fits."""
    chosen = runtime.prepare(device)
    data_sha256 = pixels.sha256(images, test_images)
    code = hash_code(*records.training_code(settings, images.shape[1:]))
    fingerprint = records.fingerprint(settings.model_dump(), data_sha256, code)
    tensors = torch.from_numpy(images), torch.from_numpy(test_images)
    graphed = graph_checks.decide(cuda_graphs, graph_checks.kind_of(settings, code), chosen)
    training = Training(settings, *tensors, chosen, cuda_graphs=graphed)
    run.mkdir(parents=True, exist_ok=True)
    with _sole_writer(run) as require_lease:
        if _is_finished(run, settings, fingerprint, overwrite):
            print(f"{run}: already trained", file=sys.stderr)
            return
        for left_by_a_kill in run.rglob(f"{files.PARTIAL}*"):
            left_by_a_kill.unlink()
        key = checkpoints.register(run, settings, fingerprint)
        record = described(training, key, data_sha256)
        try:
            record |= train_with_checkpoints(training, run, key, checkpoint_seconds, require_lease)
            if not traces.is_traced(training.epoch):
                training.trace.append(training.measure())
        except Diverged as divergence:
            if not record_divergence:
                raise
            record |= provenance(training) | {"diverged_epoch": divergence.epoch}
        require_lease()
        write_results(training, run, record | {"code": code})


@contextmanager
def _sole_writer(run: Path) -> Iterator[Callable[[], None]]:
    """Yields a check to make before each write: a job that was suspended may have lost the run."""
    lease, refusal = (
        locks.lease(run / ".lease"),
        InputError(f"another process is training in {run}"),
    )

    def require_lease() -> None:
        if lease.compromise:
            raise refusal

    try:
        held = lease.acquire()
    except filelock.Timeout:
        raise refusal from None
    with held:
        yield require_lease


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


def described(training: Training, key: str, data_sha256: str) -> records.Record:
    """What run.json says of the settings and the images."""
    return {
        "format_version": records.FORMAT_VERSION,
        "key": key,
        "settings": training.settings.model_dump(),
        "latent_dim": training.model.latent_dim,
        "image_shape": tuple(training.images.shape[1:]),
        "train_images": len(training.images),
        "data_sha256": data_sha256,
    }


def write_results(training: Training, run: Path, record: records.Record) -> None:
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
            save_tensors(training.model.state_dict(), run / WEIGHTS)
            print(f"{run}: epoch {training.epoch}  {summary(training.trace[-1])}", file=sys.stderr)
