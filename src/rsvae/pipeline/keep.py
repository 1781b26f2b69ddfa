"""`rsvae keep`: gives the results in use a second key, that of the present code."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date
from functools import reduce
from pathlib import Path
from typing import Any

from rsvae import __version__
from rsvae.config import records, yaml_files
from rsvae.config.paths import RECORD, TRACE, WEIGHTS
from rsvae.config.settings import Settings
from rsvae.pipeline import status, steps, versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.versions import RECEIPT, Job
from rsvae.training import checkpoints
from rsvae.util import code_hashes, files, tracking
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint, flat
from rsvae.util.sizes import Shape

# The outputs that are kept although their own code changed. All others are quick to compute, and
# are computed again, so that a corrected score never shows an old value.
EXPENSIVE = {"classifier", "samples", "features", "test_features", "baseline_features"}
# `resnet` is last, since a critic may import its file too.
AUTO_SHAPES = {"dense": (1, 28, 28), "conv": (3, 32, 32), "resnet": (3, 256, 256)}
Code = dict[str, str]


def keep(jobs: Jobs, keys: Collection[str], unfinished: bool | None) -> list[Path]:
    """Keep what can be kept for the jobs with these keys.

    Returns the kept runs' folders, and the expensive files that were kept over a change of their
    own code.
    """
    pending = [job for job in jobs.all if job.folder.name in keys and not job.is_finished()]
    runs = {job: job.run for job in pending if job.run and job.rule == "train"}
    old_code = {j: _code_in_use(jobs.paths.run(run), j.code, unfinished) for j, run in runs.items()}
    receipts, kept = _receipts_by_file(jobs.paths.root), []
    for job in pending:
        if not job.inputs and job.rule != "study":  # Comparing inputs needs the present images.
            steps.run(job, job.files, job.settings)
        elif job not in runs:
            kept += _keep_derived(job, receipts, jobs)
        elif (code := old_code[job]) is not None:
            folder, settings = jobs.paths.run(runs[job]), Settings(**job.settings)
            shape = tuple(files.read_json(job.inputs["summary"].path)["shape"])
            present = status.fingerprint(jobs, job)._replace(code=_code_as_run(settings, shape))
            kept += [folder] if _keep_training(folder, job.folder, settings, present, code) else []
            if (job.folder / RECORD).exists():
                versions.finish(job, records.read(job.folder)["code"])
    for job in filter(Job.is_finished, pending):
        versions.put_in_use(job, jobs.paths)
    return [*dict.fromkeys(kept)]


def _code_as_run(settings: Settings, shape: Shape) -> Code:
    """Return the code that training would record. The user's code runs, to show what it opens."""
    code = code_hashes.hash_code(*records.training_code(settings, shape))
    if not settings.user_functions:
        return code
    from rsvae.pipeline.device_comparison import losses

    with tracking.tracked(code) as used_files:
        losses(settings, shape, "cpu")
    return code | used_files


def keep_run(run: Path, unfinished: bool | None) -> bool:
    """Keep a folder that `rsvae train` wrote. Return whether its code had changed."""
    known = [*checkpoints.fingerprints(run).values()]
    if (run / RECORD).exists() and not (unfinished and known):
        known.append(records.recorded_fingerprint(records.read(run)))
    nested = (yaml_files.nested(name, value) for name, value in known[-1].settings.items())
    settings = Settings.model_validate(reduce(_deep_merge, nested))
    # A checkpoint records no image shape, but its code shows which network `auto` chose.
    shapes = (s for name, s in AUTO_SHAPES.items() if f"rsvae/models/{name}.py" in known[-1].code)
    shape = (
        records.read(run)["image_shape"] if (run / RECORD).exists() else next(shapes, (3, 32, 32))
    )
    planned = code_hashes.hash_code(
        *records.training_code(settings, (shape[0], shape[1], shape[2]))
    )
    present = Fingerprint(flat(settings.model_dump()), known[-1].inputs, planned)
    code = _code_in_use(run, planned, unfinished)
    return code is not None and _keep_training(run, run, settings, present, code)


def _deep_merge(a: Any, b: Any) -> Any:
    return a | {key: _deep_merge(a[key], value) if key in a else value for key, value in b.items()}


def _code_in_use(run: Path, planned: Code, unfinished: bool | None) -> Code | None:
    """Return the code that the run was last trained with, or None if it is the present code."""
    started = {k: f.code for k, f in checkpoints.fingerprints(run).items()}
    started = {key: code for key, code in started.items() if code_hashes.changed(code, planned)}
    if not (run / RECORD).exists():
        return next(reversed(started.values()), None)
    finished: Code = records.read(run)["code"]
    marked = {path.stem for path in checkpoints.unfinished(run)}
    later = [c for k, c in started.items() if k in marked and checkpoints.saved(run, k)]
    if later and later[-1] != finished and unfinished is None:
        raise InputError(
            f"{run} has a finished version, and a later unfinished one of other code: "
            "say which to keep with --finished or --unfinished"
        )
    if later and unfinished:
        return later[-1]
    return finished if code_hashes.changed(finished, planned) else None


def _keep_training(
    run: Path, out: Path, settings: Settings, present: Fingerprint, old_code: Code
) -> bool:
    """Copy the checkpoints and the finished version that `old_code` trained with these settings."""
    lineages = checkpoints.fingerprints(run)
    results = run if out == run else out.parents[1]  # `out` is a version of a run or of an epoch.
    finished = {folder: records.read(folder) for folder in versions.trained_versions(results)}
    lineages |= {r["key"]: records.recorded_fingerprint(r) for r in finished.values()}
    old_keys = [
        key
        for key, earlier in lineages.items()
        if earlier.code == old_code and checkpoints.can_resume(settings, present, earlier)
    ]
    if not old_keys:
        return False
    users = [name for name in old_code if not name.startswith("rsvae/") and ":" not in name]
    code = {name: value for name in users if (value := code_hashes.hash_file(name))} | present.code
    key = checkpoints.key_of(run, settings, present._replace(code=code))
    checkpoints.register(run, key, present._replace(code=code))
    for old in (path for old_key in old_keys for path in checkpoints.saved(run, old_key)):
        files.link(old, checkpoints.path_of(run, key, checkpoints.epoch_of(old)))
    for folder, record in finished.items():
        earlier = records.recorded_fingerprint(record)
        if earlier.code == old_code and not present.changes(earlier, settings.defaults()):
            note = {"on": str(date.today()), "rsvae": __version__, "key": record["key"]}
            note["code"] = {name: old for name, old in old_code.items() if code.get(name) != old}
            for name in (WEIGHTS, TRACE):
                files.copy(folder / name, out / name)
            changes = {"key": key, "code": code, "kept": [*record.get("kept", []), note]}
            files.write_json(out / RECORD, record | changes)
            checkpoints.mark_finished(run)
            break
    return True


def _receipts_by_file(root: Path) -> dict[str, list[Fingerprint]]:
    """Return what each stored file was made from, by the file's hash."""
    found = defaultdict(list)
    for receipt in map(files.read_json, root.rglob(RECEIPT)):
        for content in receipt["files"].values() if "fingerprint" in receipt else ():
            found[content].append(Fingerprint(**receipt["fingerprint"]))
    return found


def _keep_derived(job: Job, receipts: dict[str, list[Fingerprint]], jobs: Jobs) -> list[Path]:
    """Link the files in use into the job's folder, if they came from its settings and inputs.

    Returns them if they came from other code.
    """
    shown = [*job.outputs.values()]
    if not all(map(Path.exists, shown)) or not all(
        i.job.is_finished() for i in job.inputs.values()
    ):
        return []
    inputs = {role: source.sha256 for role, source in job.inputs.items()}

    def fits(earlier: Fingerprint) -> bool:
        # Another release's job may have had more or fewer settings and inputs.
        settings = dict(earlier.settings)
        if (settings.get("precision"), job.settings.get("precision")) == ("float32", "tf32"):
            del settings["precision"]  # Features in float32 are as good as TF32's.
        pairs = ((settings, job.settings), (earlier.inputs, inputs))
        same = all(old[name] == new[name] for old, new in pairs for name in old.keys() & new.keys())
        is_comparable = bool(earlier.inputs.keys() & inputs.keys())
        return same and is_comparable and (job.rule in EXPENSIVE or earlier.code == job.code)

    fitting = [[*filter(fits, receipts.get(jobs.hashes.of(path), []))] for path in shown]
    if not all(fitting):
        return []
    for path, stored in zip(shown, job.files.values(), strict=True):
        (files.link if path.suffix != ".json" else files.copy)(path.resolve(), stored)
    versions.finish(job, job.code)
    return [] if any(earlier.code == job.code for earlier in fitting[0]) else shown[:1]
