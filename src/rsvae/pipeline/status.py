"""Says how far each run is, and which runs Snakemake is about to train again."""

import sys
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from rsvae.config import records
from rsvae.config.paths import Run
from rsvae.pipeline import versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.versions import Job
from rsvae.training import checkpoints
from rsvae.util import code_hashes, files
from rsvae.util.fingerprints import Fingerprint

SCORED, DIVERGED = "scored", "diverged"


def show(jobs: Jobs) -> None:
    from rich.console import Console
    from rich.table import Table

    found = states(jobs)
    table = Table("run", "epoch", "state", box=None)
    for run, (epoch, state) in found.items():
        table.add_row(str(run), f"{epoch}/{jobs.experiment.settings(run).epochs}", state)
    words = [state for _, state in found.values()]
    diverged = f", {words.count(DIVERGED)} diverged" if DIVERGED in words else ""
    print(f"{jobs.paths.root}: {words.count(SCORED)} of {len(words)} runs scored{diverged}")
    Console(markup=False).print(table)


def states(jobs: Jobs) -> dict[Run, tuple[int, str]]:
    """Return the epoch that each run has reached, and its state in words."""
    unscored = {
        job.run
        for job in jobs.all
        if job.rule == "score" and not (job.is_finished() and versions.is_in_use(job, jobs.hashes))
    }
    return {run: _state(jobs, run, run not in unscored) for run in jobs.train}


def _state(jobs: Jobs, run: Run, is_scored: bool) -> tuple[int, str]:
    job, settings, folder = jobs.train[run], jobs.experiment.settings(run), jobs.paths.run(run)
    if job.is_finished():
        if not versions.is_in_use(job, jobs.hashes):
            return settings.epochs, "trained earlier; snakemake puts it in use"
        if epoch := records.read(job.folder).get("diverged_epoch"):
            return epoch, DIVERGED
        return settings.epochs, SCORED if is_scored else "trained"
    try:
        if saved := _resumable(jobs, run):
            age = timedelta(seconds=max(0, round(time.time() - saved[-1].stat().st_mtime)))
            return checkpoints.epoch_of(saved[-1]), f"last checkpoint {age} ago"
    except FileNotFoundError:  # The running job has just replaced its checkpoint.
        return _state(jobs, run, is_scored)
    reason = why_outdated(jobs, run) if folder.exists() else ""
    return 0, f"outdated: {reason}" if reason else "waiting"


def fingerprint(jobs: Jobs, job: Job) -> Fingerprint:
    """Return what a training job's record will hold, as far as that is known beforehand."""
    return records.fingerprint(job.settings, jobs.data_hashes(job.inputs["images"].job), job.code)


def why_outdated(jobs: Jobs, run: Run) -> str:
    """Return what changed since the run was last trained, or "" if no training is repeated."""
    folder, defaults = jobs.paths.run(run), jobs.experiment.settings(run).defaults()
    finished = [
        records.recorded_fingerprint(records.read(f)) for f in versions.trained_versions(folder)
    ]
    started = [
        f for key, f in checkpoints.fingerprints(folder).items() if checkpoints.saved(folder, key)
    ]
    if not finished and not started:
        return ""
    present = fingerprint(jobs, jobs.train[run])

    def changes(earlier: Fingerprint) -> list[str]:
        found = present.changes(earlier, defaults)
        code = code_hashes.changed(earlier.code, present.code, jobs.hash_file)
        names = [name for name in code if ":" not in name]
        if code and set(found) <= {"images", "labels", "epochs"}:
            found.append(f"code ({', '.join(names)})" if 0 < len(names) <= 3 else "code")
        return found

    differences = [*map(changes, finished)]
    if [] in differences:  # The job will copy that version.
        return ""
    can_be_kept = differences and len(differences[0]) == 1 and differences[0][0].startswith("code")
    if _resumable(jobs, run) and not can_be_kept:
        return ""
    if finished:
        return ", ".join(differences[0])
    return ", ".join(name for name in changes(started[-1]) if name != "epochs")


def _resumable(jobs: Jobs, run: Run) -> list[Path]:
    folder, settings = jobs.paths.run(run), jobs.experiment.settings(run)
    if not checkpoints.fingerprints(folder):
        return []
    key = checkpoints.key_of(folder, settings, fingerprint(jobs, jobs.train[run]))
    return checkpoints.saved(folder, key, settings.epochs)


class Announcement:
    """Tells the user which runs will be trained again, and records them for `rsvae keep`."""

    def __init__(self, jobs: Jobs, config_files: list[Path]) -> None:
        self.jobs, self.is_due = jobs, False
        self.config_files = [*map(str, config_files)]
        self.reasons: dict[Run, str] = {}

    def add(self, job: Job) -> None:
        """Note that Snakemake has put this job in its DAG."""
        is_last_training = job.run and job is self.jobs.train[job.run]
        if job.run and is_last_training and job.run not in self.reasons and not job.is_finished():
            forced = job.is_forced and versions.trained_versions(job.options["run"])
            self.reasons[job.run] = "--forcerun" if forced else why_outdated(self.jobs, job.run)

    def make(self) -> None:
        if not self.is_due:
            return
        self.is_due, runs_by_reason = False, defaultdict(list)
        outdated = {run: reason for run, reason in self.reasons.items() if reason}
        # `keep` may accept the planned jobs, apart from the training that is not announced.
        unannounced = {
            j for run, own in self.jobs.trainings.items() if run not in outdated for j in own
        }
        plan = {
            "config": self.jobs.config.model_dump(mode="json", exclude_unset=True),
            "config_files": self.config_files,
            "keys": [job.folder.name for job in self.jobs.all if job not in unannounced],
        }
        files.write_json(self.jobs.paths.planned(), plan)
        self.jobs.hashes.save()
        if not outdated:
            return
        for run, reason in outdated.items():
            runs_by_reason[reason].append(run)
        lines = [f"Runs that will be trained again: {len(outdated)}"]
        for reason, runs in sorted(runs_by_reason.items(), key=lambda item: -len(item[1]))[:5]:
            cause = reason if reason == "--forcerun" else f"a change of {reason}"
            lines.append(f"  {len(runs)} for {cause}, such as {min(runs)}")
        lines.append("Their results are kept, and come back if the change is undone.")
        if any("code" in reason for reason in runs_by_reason):
            lines.append("If the new code would train the same, stop and run `rsvae keep`.")
        print(*lines, sep="\n", file=sys.stderr)
