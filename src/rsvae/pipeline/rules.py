"""The functions that the rules in workflow/rules call. They translate the plan for Snakemake."""

import atexit
import gc
import json
import os
import shlex
import stat
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from snakemake.cli import get_argument_parser
from snakemake.io import ancient

from rsvae.accel import mps_daemon
from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, STATE, Run
from rsvae.pipeline import reference, status
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.plan import Plan, check
from rsvae.pipeline.resources import SLOTS, Resources
from rsvae.pipeline.versions import FORCED, Job
from rsvae.report import catalogue, paper_inputs
from rsvae.util import files, snapshots
from rsvae.util.errors import InputError
from rsvae.util.gpus import assigned_by_slurm, has_nvidia_driver

Wildcards = Any
InputFunction = Callable[[Wildcards], Any]
KEY = r"[0-9a-f]{16}(?:-\d+)?"
NOT_FORCEABLE = {"data", "classifier", "samples", "latents", "memorisation", "features", "score"}
NOT_FORCEABLE |= {"test_features", "baseline_features", "baseline_score", "study"}


def start(workflow: Any) -> "Rules | Experiment":
    """Read the config, take a snapshot and plan. For `experiment: reference`, return its runs."""
    if not workflow.is_main_process:
        # Snakemake does not pass the profile's limits on to a submission.
        workflow.register_resource("gpu", 1)
        workflow.register_resource("slots", SLOTS)
        if assigned_by_slurm():
            mps_daemon.start()
        saved = snapshots.resume()
        return Rules(workflow, saved) if isinstance(saved, Plan) else saved
    gc.set_threshold(100_000)  # A plan creates many objects and no garbage.
    given = workflow.config_settings
    # Snakemake passes these options on only after it has read the rules.
    options, _ = get_argument_parser().parse_known_args()
    try:
        # Snakemake's own reading drops a repeated key, and turns a name like 2027_01 into a number.
        config = schema.load(*given.configfiles, base=Path("config.yaml"), texts=given.config_args)
        snapshot = snapshots.take(STATE / "snapshots", PAPER)
        if config.is_published:
            snapshots.save(snapshot, published := reference.experiment(config))
            return published
        check(experiment := Experiment.of(config))
        jobs = Jobs(experiment, _forced(experiment, [*(options.forcerun or ())]))
        plan = Plan(jobs, snapshot)
    except InputError as error:
        sys.exit(f"error in the config: {error}")
    jobs.hashes.save()
    snapshots.save(snapshot, plan)
    draws_graph = any((options.dag, options.rulegraph, options.filegraph, options.d3dag))
    announcement = status.Announcement(jobs, given.configfiles)
    atexit.register(announcement.make)  # A dry run does not call `onstart`.
    return Rules(workflow, plan, announcement, draws_graph)


def _forced(experiment: Experiment, targets: list[str]) -> set[Run | None]:
    """Return the runs that `--forcerun` names by their files. The rule `train` names everything."""
    if "train" in targets:
        return {None, *experiment.runs()}
    if refused := NOT_FORCEABLE & {*targets}:
        sys.exit(f"error: --forcerun cannot remake {min(refused)} alone: force `train`")
    named = {os.path.abspath(target) for target in targets}  # noqa: PTH100
    own = ((run, experiment.paths.trained(run).values()) for run in experiment.runs() if named)
    return {run for run, paths in own if named & {*map(os.path.abspath, paths)}}


def shell_prefix(*, conda: bool, fork_server: bool = False) -> str:
    """Return the shell code that makes `rsvae` run the snapshot's copy of the package."""
    package = Path(os.environ[snapshots.VARIABLE], snapshots.PACKAGE.name)
    command = ["python" if conda else sys.executable, "-P", str(package / "__main__.py")]
    # On other systems, libraries do not survive a fork.
    if fork_server and not conda and sys.platform == "linux":
        from rsvae.accel import fork_server as server

        command = server.start(package)
    text = f'set -euo pipefail; rsvae() {{ {shlex.join(command)} "$@"; }}; '
    return text.replace("{", "{{").replace("}", "}}")  # Snakemake formats the prefix.


def refusals(experiment: Experiment, targets: set[str]) -> dict[str, InputFunction]:
    """Return an input function that says what is missing, for each target that cannot be made."""

    def refusal(message: str) -> Callable[[Wildcards], NoReturn]:
        return lambda wildcards: sys.exit(message)

    entries = {one.target or Path(file).stem: one for file, one in catalogue.ARTIFACTS.items()}
    return {
        name: refusal(f"error: {name} needs {entry.requirement_in(experiment)}")
        for name, entry in entries.items()
        if name not in targets
    }


@dataclass
class Rules:
    workflow: Any
    plan: Plan
    announcement: status.Announcement | None = None
    """Only Snakemake's main process has one. Its cluster jobs do not."""
    draws_graph: bool = False

    def __post_init__(self) -> None:
        self.experiment, self.config = self.plan.experiment, self.plan.config
        self.paths = self.experiment.paths
        self.resources = Resources(self.plan, self.workflow.resource_settings.cores)
        options = ((name, report.options) for name, report in self.plan.reports.items())
        self.artifacts = {name: own["artifact"] for name, own in options if "artifact" in own}

    def on_start(self) -> None:
        if self.announcement:
            self.announcement.make()
        due = [*self.workflow.dag.needrun_jobs()]
        for job in filter(None, (self.plan.jobs.get(one.wildcards.get("key")) for one in due)):
            if job.is_forced:
                files.write(job.folder / FORCED, "")
        if (
            any(job.rule.name == "check" for job in due)
            and not self.workflow.non_local_exec
            and has_nvidia_driver()
        ):
            mps_daemon.start()

    def unfinished(self, rule: str) -> str:
        """Return a regular expression for the keys that this rule has yet to make.

        No rule matches a finished version, so Snakemake can neither remake nor delete it. A graph
        shows finished jobs too.
        """
        jobs = [job for job in self.plan.jobs.values() if job.rule == rule]
        keys = [job.folder.name for job in jobs if job in self.plan.pending]
        if len(keys) == len(jobs) or self.draws_graph:
            return KEY
        return "|".join(keys) or "none"

    def output_of(self, rule: str, name: str) -> InputFunction:
        """Return an input function for the file `name`, from the job of `rule` that a job needs."""

        def path(wildcards: Wildcards) -> list[str] | str:
            inputs = self._job(wildcards).inputs.values()
            found = (i.path for i in inputs if i.job.rule == rule and i.job.names[i.role] == name)
            return str(next(found, "")) or []

        return path

    def feature_weights(self, wildcards: Wildcards) -> str:
        """Return the output of `classifier`, `inception_weights` or `dinov2_weights`."""
        return str(self._job(wildcards).inputs["weights"].path)

    def settings(self, wildcards: Wildcards) -> str:
        """Return the job's settings as JSON."""
        job = self._job(wildcards)
        if job in self.plan.pending and job.folder.exists():  # Some of its files are left.
            self._force([path for path in job.files.values() if path.exists()])
        if self.announcement:
            self.announcement.add(job)
        return json.dumps(job.settings)

    def prerequisites(self, wildcards: Wildcards) -> list[str]:
        """Return what must come before a job, although the job does not read it."""
        job, paths = self._job(wildcards), []
        on_a_cluster = not self.workflow.is_main_process or self.workflow.non_local_exec
        if job.options.get("device", "cpu") != "cpu" and (on_a_cluster or has_nvidia_driver()):
            paths.append(f"{self.paths.root}/logs/check.passed")
        if job.run:
            trainings = self.plan.trainings[job.run]
            if any(training in self.plan.not_in_use for training in trainings):
                paths.append(str(self.paths.experiment()))  # Its job removes stale scores.
            if job in trainings:  # It resumes where the jobs of earlier `score_epochs` stop.
                earlier = trainings[: trainings.index(job)]
                paths += [str(one.files["record"]) for one in earlier if one in self.plan.pending]
            if on_a_cluster:
                paths.append(f"{self.paths.root}/logs/submission/{job.run}.started")
        return paths

    def always(self, output: str) -> InputFunction:
        """Return an input function that makes Snakemake ignore this output of an earlier call."""

        def no_input(wildcards: Wildcards) -> list[str]:
            self._force([self.paths.root / output.format(**wildcards)])
            return []

        return no_input

    def version_of(self, wildcards: Wildcards) -> list[str]:
        """Return the inputs of the job that stands for a result's documented path."""
        path = self.paths.root / wildcards.result
        if (output := self.plan.stored.get(path)) is None:
            return [str(self.paths.store("not a result of this experiment"))]
        is_outdated = output.job in self.plan.pending or output.job in self.plan.not_in_use
        return self._inputs([str(output.path)], [path], is_outdated) + self.experiment_json(
            wildcards
        )

    def results_for(self, name: str) -> InputFunction:
        """Return an input function for the results that a figure, a table or the paper reads."""

        def paths(wildcards: Wildcards) -> list[str]:
            report = self.plan.reports[name]
            stored = self.plan.stored
            inputs = [str(stored[path].path if path in stored else path) for path in report.needs]
            return self._inputs(
                inputs, [*report.outputs.values()], name in self.plan.outdated_reports
            )

        return paths

    def experiment_json(self, wildcards: Wildcards) -> list[str]:
        """Return experiment.json, whose job also puts finished versions in use."""
        if self.announcement:
            self.announcement.is_due = True
        return self._inputs(
            [str(self.paths.experiment())], [], "experiment" in self.plan.outdated_reports
        )

    def from_users_rules(self, wildcards: Wildcards) -> list[str]:
        """Return the files that the paper takes from the user's own rules."""
        return self._users_files

    @cached_property
    def _users_files(self) -> list[str]:
        """This runs on demand, so a mistake in the paper stops only the targets that need it."""

        def has_rule(path: Path) -> bool:
            return any(rule.is_producer(str(path)) for rule in self.workflow.rules)

        try:
            paper_inputs.check(self.experiment, PAPER, has_rule)
        except InputError as error:
            sys.exit(f"error: {error}")
        return [*map(str, paper_inputs.from_rules(self.experiment, PAPER))]

    def outputs_of(self, *rules: str) -> list[str]:
        jobs = (job for job in self.plan.jobs.values() if job.rule in rules)
        return [str(path) for job in jobs for path in job.files.values()]

    def _job(self, wildcards: Wildcards) -> Job:
        if wildcards.key not in self.plan.jobs:
            sys.exit(f"error: no job of this experiment has the key {wildcards.key}")
        return self.plan.jobs[wildcards.key]

    def _inputs(self, inputs: list[str], outputs: list[Path], is_outdated: bool) -> list[str]:
        """Return the inputs of a job whose outputs have no key in their path.

        File times and Snakemake's records do not survive a copy, so they must play no part.
        """
        if not is_outdated:
            return [*map(ancient, inputs)]
        self._force(outputs)
        return inputs

    def _force(self, outputs: list[Path]) -> None:
        """Do what `--forcerun` does for these files, without making them targets."""
        for path in outputs:  # Snakemake refuses to replace a read-only file.
            if path.is_file() and not path.is_symlink() and not os.access(path, os.W_OK):
                path.chmod(path.stat().st_mode | stat.S_IWUSR)
        if self.workflow.is_main_process:
            self.workflow.dag.forcefiles.update(map(str, outputs))
