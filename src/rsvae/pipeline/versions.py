"""Stored versions of a job's files, and the copies and links at their documented paths.

A job writes into a folder that is named by its key. Its last act is to add receipt.json, which
holds the hash of each file and what the files were made from.
"""

import os
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from rsvae.config.paths import RECORD, VERSIONS, Paths, Run
from rsvae.config.registry import EXTRACTORS, PRIOR, SAMPLERS
from rsvae.training import checkpoints
from rsvae.util import files
from rsvae.util.fingerprints import FileHashes, short_hash

RECEIPT = "receipt.json"
# This file marks the folder of a job that `--forcerun` asked for.
FORCED = ".forced"


class Output(NamedTuple):
    """One of a job's files. `role` is the argument by which the job's function receives it."""

    job: "Job"
    role: str

    @property
    def path(self) -> Path:
        return self.job.files[self.role]

    @property
    def key(self) -> str:
        """The key that this file passes on to the jobs that read it."""
        return self.job.content_keys.get(self.role, self.job.folder.name)

    @property
    def sha256(self) -> str:
        return str(self.job.receipt["files"][self.job.names[self.role]])


@dataclass(frozen=True, eq=False)
class Job:
    rule: str
    folder: Path
    """The folder of this version. Its name is the job's key."""
    function: str
    outputs: dict[str, Path]
    """The documented path of each output, by role."""
    inputs: dict[str, Output]
    settings: dict[str, Any]
    code: dict[str, str]
    options: dict[str, Any] = field(default_factory=dict)
    """The function's arguments that change no result, such as the device."""
    run: Run | None = None
    is_forced: bool = False
    content_keys: dict[str, str] = field(default_factory=dict)
    """For a dataset, the key of the first version that had the same content, by role."""

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each output in the folder. A job's only output is named after its role."""
        if len(self.outputs) == 1:
            return {role: role + path.suffix for role, path in self.outputs.items()}
        return {role: path.name for role, path in self.outputs.items()}

    @cached_property
    def receipt(self) -> dict[str, Any]:
        return dict(files.read_json(self.folder / RECEIPT))

    @cached_property
    def files(self) -> dict[str, Path]:
        return {role: self.folder / name for role, name in self.names.items()}

    def is_finished(self) -> bool:
        return all(
            os.access(f"{self.folder}/{n}", os.F_OK) for n in (RECEIPT, *self.names.values())
        )


def finish(job: Job, code: dict[str, str]) -> None:
    """Record that the job's files are complete, and were made by this code."""
    inputs = {role: source.sha256 for role, source in job.inputs.items()}
    fingerprint = {"settings": job.settings, "inputs": inputs, "code": code}
    facts = {"fingerprint": fingerprint, "content_keys": job.content_keys}
    _seal(job.folder, [*job.names.values()], facts)


def trained_versions(run: Path) -> list[Path]:
    """Return the folders that hold finished versions of a run, with the one in use first."""
    stored = sorted(path.parent for path in run.glob(f"{VERSIONS}/*/{RECEIPT}"))
    return [folder for folder in (run, *stored) if (folder / RECORD).exists()]


def is_in_use(job: Job, hashes: FileHashes) -> bool:
    """Return whether the documented paths show this finished job's files."""
    for role, path in job.outputs.items():
        stored = Output(job, role)
        try:
            if not path.samefile(stored.path) and hashes.of(path) != stored.sha256:
                return False
        except FileNotFoundError:
            return False
    return job.rule != "train" or not checkpoints.unfinished(job.outputs["record"].parent)


def put_in_use(job: Job, paths: Paths) -> None:
    """Show a finished job's files at their documented paths."""
    if job.run and job.rule == "train":
        _retire_run(job, job.run, paths)
    for role, path in job.outputs.items():
        # Copies let people move runs and scores around. Links save the space of the large arrays.
        is_copied = job.rule == "train" or path.suffix in (".json", ".csv")
        (files.copy if is_copied else files.symlink)(Output(job, role).path, path)


def _retire_run(job: Job, run: Run, paths: Paths) -> None:
    """Store the version in use if it has no folder yet, and remove what other weights made."""
    folder, weights = job.outputs["record"].parent, job.outputs["weights"]
    if all(path.exists() for path in job.outputs.values()):
        record = files.sha256(folder / RECORD)
        if record not in (files.sha256(one / RECORD) for one in trained_versions(folder)[1:]):
            version = folder / VERSIONS / short_hash(record)
            for path in job.outputs.values():
                files.copy(path, version / path.name)
            _seal(version, [*job.names.values()], {})
    if not weights.exists() or files.sha256(weights) != Output(job, "weights").sha256:
        _remove_derived(paths.at_epoch(run, job.options["until"]), paths)
        # Results at earlier epochs are stale too, unless this config's own jobs just wrote them.
        for earlier in [] if job.options["after"] else folder.glob("epoch[0-9]*"):
            stage = f"{run}/{earlier.name}"
            _remove_derived(stage, paths, *paths.trained(stage).values())
    checkpoints.mark_finished(folder)


def _remove_derived(run: Run | str, paths: Paths, *others: Path) -> None:
    derived = [*paths.latents(run).values()]
    for name, sampler in product(EXTRACTORS, [PRIOR, *SAMPLERS]):
        derived += paths.samples(run, sampler), paths.nearest(run, sampler)
        derived += paths.features(name, run, sampler), paths.score(name, run, sampler)
    for path in (*derived, *others):
        path.unlink(missing_ok=True)


def _seal(folder: Path, names: list[str], facts: dict[str, Any]) -> None:
    hashes = {name: files.sha256(folder / name) for name in names}
    files.write_json(folder / RECEIPT, {"files": hashes, **facts})
    for name in names:
        (folder / name).chmod((folder / name).stat().st_mode & ~0o222)
