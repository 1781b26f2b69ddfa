"""Runs one job: calls its function with its files, and stores the result as a version."""

import resource
import sys
import time
from pathlib import Path
from typing import Any

from rsvae.config import records, registry
from rsvae.config.paths import STATE
from rsvae.config.registry import EXTRACTORS
from rsvae.config.settings import Settings
from rsvae.pipeline import sources, versions
from rsvae.pipeline.resources import GPU_MEGABYTES
from rsvae.pipeline.versions import Job
from rsvae.training import checkpoints
from rsvae.util import code_hashes, files, tracking
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import FileHashes
from rsvae.util.loading import load

# This file marks a forced job that has deleted the earlier checkpoints.
RESTARTED = ".restarted"


def run(job: Job, paths: dict[str, Path], settings: dict[str, Any]) -> None:
    """Make the job's outputs. `paths` has its inputs and outputs, by role."""
    code = job.code
    if any(paths[role].stat().st_size == 0 for role in job.inputs):
        # Snakemake needs every output, so all that follows from a diverged run is an empty file.
        for role in job.outputs:
            files.write(paths[role], "{}\n" if paths[role].suffix == ".json" else "")
        return versions.finish(job, code)
    if job.options.get("device", "cpu") != "cpu":
        from rsvae.pipeline.gpu_allocation import claim_gpu

        images = paths["images"].stat().st_size // 10**6 if job.rule == "train" else 0
        claim_gpu(GPU_MEGABYTES.get(job.rule, GPU_MEGABYTES["features"]) + images)
    if "features" in job.outputs and paths["weights"].name == "model.safetensors":
        paths["weights"] = paths["weights"].parent  # Hugging Face loads a model from its folder.
    arguments = (
        paths
        | job.options
        | ({"values": settings, "forced": job.is_forced} if job.rule == "train" else settings)
    )
    with tracking.tracked():  # A user's network must import from the snapshot in every job.
        load(job.function)(**arguments)
    if job.rule == "train":
        code = records.read(job.folder)["code"]
    return versions.finish(job, code)


def write_usage(path: Path, began: float) -> None:
    """Write this process's time and memory. Snakemake's `benchmark` would miss a forked job."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    values = time.monotonic() - began, megabytes, usage.ru_utime + usage.ru_stime
    files.write(path, "s\tmax_rss\tcpu_time\n{:.2f}\t{:.2f}\t{:.2f}\n".format(*values))


def data(*, source: str, source_hash: str, **arguments: Any) -> None:
    from rsvae.data.prepare import prepare

    prepare(source=source, **arguments)
    if sources.source_hash(source, FileHashes(STATE / "hashes.json")) != source_hash:
        raise InputError(f"{source} changed after snakemake started: run snakemake again")


def pretrained_weights(
    *, extractor: str, named: str, source_hash: str, data_dirs: list[Path], **outputs: Path
) -> None:
    from rsvae.evaluation.weights import locate

    found = locate(extractor, named or None, data_dirs)
    load(EXTRACTORS[extractor].code)(found)  # This refuses a wrong file before any training.
    for path in outputs.values():
        files.copy(found / path.name if found.is_dir() else found, path)
    if source_hash not in (named, files.sha256(outputs["weights"])):
        raise InputError(f"{named} changed after snakemake started: run snakemake again")


def authors_weights(*, source: str, data_dirs: list[Path], weights: Path) -> None:
    from rsvae.util.downloads import fetch

    files.copy(fetch(registry.author_download(source), data_dirs), weights)


def study(*, function: str, table: Path) -> None:
    files.write(table, load(function)().to_csv(index=False))


def train(
    *,
    images: Path,
    test_images: Path,
    summary: Path,
    weights: Path,
    trace: Path,
    record: Path,
    values: dict[str, Any],
    forced: bool,
    run: Path,
    after: int,
    file: Path | None = None,
    **options: Any,
) -> None:
    """Train a run into the folder of `record`, or import the author's weights from `file`."""
    import numpy as np

    settings, dataset, out = Settings(**values), files.read_json(summary), record.parent
    print(dataset["read"]["line"], file=sys.stderr)
    hashes = {name: dataset[name] for name in sources.HASH_NAMES.values()}
    code = code_hashes.hash_code(*records.training_code(settings, tuple(dataset["shape"])))
    fingerprint = records.fingerprint(values, hashes, code)
    if forced and not (out / RESTARTED).exists():  # A retry resumes from its own checkpoints.
        for checkpoint in checkpoints.saved(run, checkpoints.key_of(run, settings, fingerprint)):
            if checkpoints.epoch_of(checkpoint) > after:
                checkpoint.unlink()
        files.write(out / RESTARTED, "")
    # Copy an equal run in place of training it. It may come from another folder, or from an attempt
    # whose outputs Snakemake deleted because a later job of the same submission failed.
    for folder in [] if forced else versions.trained_versions(out.parents[1]):
        earlier = records.recorded_fingerprint(records.read(folder))
        is_whole = all((folder / path.name).exists() for path in (weights, trace))
        changes = fingerprint.changes(earlier, settings.defaults())
        if is_whole and not changes and not code_hashes.changed(earlier.code, code):
            for path in (weights, trace, record):
                files.copy(folder / path.name, path)
            print(f"Copied the finished run from {folder}", file=sys.stderr)
            return
    if file:
        arrays = np.load(images), np.load(test_images)
        load("rsvae.training.author_weights:import_weights")(settings, *arrays, out, file)
        return
    options |= {role: np.load(options[role]) for role in {"labels", "test_labels"} & {*options}}
    options |= {"out": out, "hashes": hashes, "overwrite": True, "record_divergence": True}
    options["class_names"] = dataset["read"].get("classes", [])
    mapped = np.load(images, "r"), np.load(test_images, "r")
    load("rsvae.training.runs:train")(settings, *mapped, run, **options)
