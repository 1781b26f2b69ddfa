"""A run on disk: resume it, keep it safe while it trains, write its results, and load them."""

import csv
import hashlib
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

from rsvae import __version__, files
from rsvae.errors import InputError
from rsvae.models.model import Model
from rsvae.progress import progress
from rsvae.settings import USER_FUNCTION, Architecture, Settings
from rsvae.training import checkpoints, trace
from rsvae.training.loop import Training

FORMAT_VERSION = 1


def train(
    settings: Settings,
    images: Tensor,
    test_images: Tensor,
    run: Path,
    *,
    device: torch.device,
    overwrite: bool = False,
    cuda_graphs: bool = False,
    checkpoint_seconds: float = 5,
) -> None:
    """Train on uint8 images into the folder `run`, going on from any checkpoint that fits."""
    data_hash = _hash_of(images, test_images)
    key = checkpoints.key_of(settings, data_hash)
    training = Training(settings, images, test_images, device, cuda_graphs=cuda_graphs)
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(run / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another process is training in {run}") from None
    with lock:
        if not overwrite:
            _protect(run, key, settings, data_hash)
        for left_by_a_kill in run.rglob(f"{files.PARTIAL}*"):
            left_by_a_kill.unlink()
        _train_with_checkpoints(training, run, key, checkpoint_seconds)
        _write_results(training, run, key, data_hash)


def load_run(
    run: str | Path, *, device: str | torch.device = "cpu", network: str | None = None
) -> Model:
    """The trained model of a run folder. No code from the folder is run.

    So a run with a network of the user's own needs it named again, as `network="FILE.py:NAME"`.
    """
    run = Path(run).expanduser()
    record = read_record(run)
    stored = {name: record["settings"][name] for name in Architecture.model_fields}
    if USER_FUNCTION.fullmatch(stored["network"]):
        if network is None:
            raise InputError(
                f"{run} was trained with the network {stored['network']!r}. That is code, so name "
                "a copy that you trust with --network FILE.py:NAME (network= in Python)"
            )
        stored["network"] = network
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        model = Model(Architecture(**stored), tuple(record["image_shape"]))
    try:
        model.load_state_dict(safetensors.torch.load_file(run / "weights.safetensors"))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise InputError(f"{run}/weights.safetensors is damaged, or of another network") from error
    return model.to(device).eval()


def read_record(run: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = files.read_json(run / "run.json")
        newer = record["format_version"] > FORMAT_VERSION
    except FileNotFoundError:
        raise InputError(f"{run} is not a finished run: it has no run.json") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{run}/run.json is damaged, or was not written by rsvae") from None
    if newer:
        raise InputError(f"{run} was written by a newer rsvae: upgrade to open it")
    return record


def _protect(run: Path, key: str, settings: Settings, data_hash: str) -> None:
    """Refuse to replace a finished run by anything but its own continuation."""
    if not (run / "run.json").exists():
        return
    record = read_record(run)
    if record["key"] == key and record["settings"]["epochs"] <= settings.epochs:
        return
    now = settings.model_dump() | {"data": data_hash}
    then = record["settings"] | {"data": record["data_sha256"]}
    if then["epochs"] < now["epochs"] and settings.schedule == "constant":
        del now["epochs"]
    changed = [name for name, value in now.items() if then.get(name) != value] or ["code"]
    raise InputError(
        f"{run} holds a finished run that differs in {', '.join(changed)}: "
        "choose another folder, or pass --overwrite"
    )


def _train_with_checkpoints(training: Training, run: Path, key: str, interval: float) -> None:
    # Checkpoints of other keys or later epochs stay, so going back to their settings costs nothing.
    last_epoch = training.settings.epochs
    usable = [p for p in checkpoints.saved(run, key) if checkpoints.epoch_of(p) <= last_epoch]
    previous = usable[-1] if usable else None
    if previous:
        _restore(training, previous)
        print(f"{run}: resuming after epoch {training.epoch}", file=sys.stderr)
    saved_at = -float("inf")
    with progress(f"{run}: epoch", last_epoch, training.epoch) as report:
        for epoch in training.epochs():
            if epoch == last_epoch or time.monotonic() - saved_at >= interval:
                current = checkpoints.path_of(run, key, epoch)
                state = {"seconds": training.seconds, "trace": training.trace}
                _save(training.learner.snapshot(), current, {"state": json.dumps(state)})
                if previous:
                    previous.unlink()
                previous, saved_at = current, time.monotonic()
            latest = training.trace[-1]
            note = "error {reconstruction:.2f}, RS {rs:.4f}" if "rs" in latest else ""
            report(epoch, note.format(**latest))


def _restore(training: Training, path: Path) -> None:
    try:
        with safetensors.safe_open(path, "pt") as checkpoint:
            state = json.loads(checkpoint.metadata()["state"])
        training.learner.restore(safetensors.torch.load_file(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: delete it to train again without it") from error
    training.epoch = checkpoints.epoch_of(path)
    training.seconds, training.trace = state["seconds"], state["trace"]


def _write_results(training: Training, run: Path, key: str, data_hash: str) -> None:
    rows = training.trace + ([] if trace.is_traced(training.epoch) else [training.measure()])
    table = io.StringIO()
    writer = csv.DictWriter(table, trace.COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    model = training.learner.kept
    on_gpu = model.device.type == "cuda"
    record = {
        "format_version": FORMAT_VERSION,
        "key": key,
        "settings": training.settings.model_dump(),
        "latent_dim": model.latent_dim,
        "image_shape": model.shape,
        "train_images": len(training.images),
        "data_sha256": data_hash,
        "versions": {"rsvae": __version__, "torch": torch.__version__, "numpy": np.__version__},
        "device": torch.cuda.get_device_name(model.device) if on_gpu else "cpu",
        "threads": torch.get_num_threads(),
    }
    # All three are written before any is renamed, so a full disk leaves a former run whole.
    # run.json, which marks a run as finished, is renamed last.
    with (
        files.replacing(run / "run.json") as record_file,
        files.replacing(run / "trace.csv") as trace_file,
    ):
        record_file.write_text(json.dumps(record, indent=2) + "\n")
        trace_file.write_text(table.getvalue())
        _save(model.state_dict(), run / "weights.safetensors")
    if "rs" in rows[-1]:
        summary = "epoch {epoch}, test error {reconstruction:.2f}, RS {rs:.4f}".format(**rows[-1])
        print(f"{run}: {summary}", file=sys.stderr)


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # Copies, because the format takes neither channels-last nor tied weights.
    plain = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    files.write(path, safetensors.torch.save(plain, metadata))


def _hash_of(*arrays: Tensor) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(tuple(array.shape)).encode())
        digest.update(array.cpu().contiguous().numpy().data)
    return digest.hexdigest()
