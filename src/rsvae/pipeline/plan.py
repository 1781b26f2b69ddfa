"""What the rules ask for: each job's inputs and settings, and which jobs have yet to run."""

from collections.abc import Collection
from pathlib import Path

from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER
from rsvae.config.schema import Config, check_user_functions
from rsvae.data.sources import locate
from rsvae.pipeline import reports, versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.reports import Report
from rsvae.pipeline.versions import Job, Output
from rsvae.util import code_hashes, files
from rsvae.util.errors import InputError


class Plan:
    """The jobs and reports of one call of Snakemake. Jobs read it back from the snapshot."""

    def __init__(self, jobs: Jobs, snapshot: Path) -> None:
        self.experiment, self.config = jobs.experiment, jobs.config
        self.jobs = {job.folder.name: job for job in jobs.all}
        self.pending = {job for job in jobs.all if not job.is_finished()}
        self.not_in_use: list[Job] = []
        restored = set()  # Restoring a run's weights removes the files that other weights made.
        for job in (job for job in jobs.all if job not in self.pending):
            if job.run in restored or not versions.is_in_use(job, jobs.hashes):
                self.not_in_use.append(job)
                restored |= {job.run} if job.rule == "train" else set()
        self.reports = {r.name: r for r in reports.reports(self.experiment, snapshot / PAPER.name)}
        self.stored = {str(p): Output(j, role) for j in jobs.all for role, p in j.outputs.items()}

    def content(self, path: Path) -> str | None:
        """Return the key and hash of a file that a report reads, or None if it does not exist."""
        if output := self.stored.get(str(path)):
            return output.job.folder.name + output.sha256
        return files.sha256(path) if path.exists() else None


class Planner:
    """Makes the plan in Snakemake's main process, and answers the questions that only it asks."""

    def __init__(self, config: Config, snapshot: Path, forced: Collection[str]) -> None:
        experiment = Experiment.of(config)
        check(experiment)
        afresh = [
            run
            for run in (experiment.runs() if forced else [])
            if {"train", *map(str, experiment.paths.trained(run).values())} & {*forced}
        ]
        self.jobs = Jobs(experiment, set(afresh))
        self.plan = Plan(self.jobs, snapshot)
        self.jobs.hashes.save()
        self.made_by = {p: r for r in self.plan.reports.values() for p in r.outputs.values()}
        self.unfinished = {str(p) for job in self.plan.pending for p in job.outputs.values()}
        self._is_outdated: dict[Report, bool] = {}

    def is_outdated(self, report: Report) -> bool:
        if report not in self._is_outdated:
            self._is_outdated[report] = self._find_whether_outdated(report)
        return self._is_outdated[report]

    def _find_whether_outdated(self, report: Report) -> bool:
        plan, record = self.plan, report.record(self.plan.experiment)
        if not all(path.exists() for path in (record, *report.outputs.values())):
            return True
        if report.name == "experiment" and plan.not_in_use:
            return True
        for path in report.needs:
            earlier = self.made_by.get(path)
            if str(path) in self.unfinished or (earlier and self.is_outdated(earlier)):
                return True
        made = files.read_json(record)
        key = report.key(plan.experiment, plan.content, self.jobs.hash_code)
        return key != made["key"] or bool(
            code_hashes.changed(made["files"], {}, self.jobs.hash_file)
        )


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
