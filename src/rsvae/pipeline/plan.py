"""The plan of one call of Snakemake: which jobs and reports are outdated."""

from pathlib import Path

from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER
from rsvae.config.schema import check_user_functions
from rsvae.data.sources import locate
from rsvae.pipeline import reports, versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.reports import Report
from rsvae.pipeline.versions import Job, Output
from rsvae.util import code_hashes, files
from rsvae.util.errors import InputError


class Plan:
    """Snakemake's main process makes the plan, and its jobs read it back from the snapshot."""

    def __init__(self, jobs: Jobs, snapshot: Path) -> None:
        self.experiment, self.config = jobs.experiment, jobs.config
        self.jobs = {job.folder.name: job for job in jobs.all}
        self.trainings = jobs.trainings
        # The stored version of each documented path.
        self.stored = {p: Output(job, role) for job in jobs.all for role, p in job.outputs.items()}
        self.pending = {job for job in jobs.all if not job.is_finished()}

        self.not_in_use: dict[Job, None] = {}  # The finished jobs to put in use, in order.
        restored = set()  # Restoring a run's weights removes the files that other weights made.
        for job in (job for job in jobs.all if job not in self.pending):
            if job.run in restored or not versions.is_in_use(job, jobs.hashes):
                self.not_in_use[job] = None
                restored |= {job.run} if job.rule == "train" else set()

        self.reports = {r.name: r for r in reports.reports(self.experiment, snapshot / PAPER.name)}
        self.outdated_reports = {"experiment"} if self.not_in_use else set()
        will_change = {path for job in self.pending for path in job.outputs.values()}
        for name, report in self.reports.items():
            if not will_change.isdisjoint(report.needs) or not self._is_current(report, jobs):
                self.outdated_reports.add(name)
                will_change.update(report.outputs.values())

    def content(self, path: Path) -> str | None:
        """Return the key and hash of a file that a report reads, or None if it does not exist."""
        if output := self.stored.get(path):
            return output.job.folder.name + output.sha256
        return files.sha256(path) if path.exists() else None

    def _is_current(self, report: Report, jobs: Jobs) -> bool:
        record = report.record(self.experiment)
        if not all(path.exists() for path in (record, *report.outputs.values())):
            return False
        made = files.read_json(record)
        try:
            key = report.key(self.experiment, self.content, jobs.hash_code)
            return key == made["key"] and not code_hashes.changed(made["files"], {}, jobs.hash_file)
        except InputError:  # A broken script must stop only the targets that need it.
            return False


def check(experiment: Experiment) -> None:
    """Raise an error for a mistake that would otherwise stop a job later."""
    config = experiment.config
    if not experiment.runs():
        raise InputError("models: none of them is trained on any of `datasets`")
    config.require_effect(experiment.datasets)
    for dataset in config.datasets:
        locate(config.dataset_settings[dataset].source)
    for run in experiment.first_runs():
        check_user_functions(experiment.settings(run))
    weights = config.fid_weights and config.fid_weights.expanduser()
    if "inception" in experiment.extractors() and weights and not weights.is_file():
        raise InputError(
            f"fid_weights: {weights} is missing. Put the 2015 Inception weights there, "
            "or set fid_weights to null to download them"
        )
