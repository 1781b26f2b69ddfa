"""What the rules need to know, worked out here so that they hold no logic."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from snakemake.io import ancient

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS
from rsvae.config.schema import Config, check_user_functions
from rsvae.data.sources import locate
from rsvae.evaluation.weights import INCEPTION
from rsvae.pipeline import keep, reporting, status, steps
from rsvae.pipeline.resources import Resources
from rsvae.report.catalogue import ARTIFACTS, catalogue
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.gpus import visible_gpus

Wildcards = Any
# Written anew by each plan, so that it is newer than every result.
PRESENT_MOMENT = Path(".snakemake/rsvae_planned")


class Plan:
    """A checked config, as the inputs and resources of jobs.

    Snakemake's own reasons for a rerun are times and records that do not survive a copy. So all
    inputs are `ancient`, and the ledger decides. A step that it finds outdated gets one more input,
    experiment.json, whose rule is then made to run.
    """

    def __init__(self, config: Config, *, in_a_job: bool, on_a_cluster: Callable[[], bool]) -> None:
        self.config = config
        self.experiment = experiment = Experiment.of(config)
        self.paths = paths = experiment.paths
        self.in_a_job, self.resources = in_a_job, Resources(config)
        self.on_a_cluster = on_a_cluster
        self._check()
        self.products = catalogue(experiment)
        cheap = *reporting.study(experiment), *reporting.report(experiment)
        self.ledger = steps.ledger_of(experiment, *cheap)
        self.retrained: dict[Run, str] = {}
        if not in_a_job and paths.root.exists():
            keep.secure(self.ledger)
            experiment.save(paths.planned())
            self.outdated = {step for step in self.ledger.steps if self.ledger.is_outdated(step)}
            self.ledger.save_hashes()
        else:
            self.outdated = set() if in_a_job else set(self.ledger.steps)

    def _check(self) -> None:
        config, experiment = self.config, self.experiment
        if not experiment.runs():
            raise InputError("models: none of them is trained on any of `datasets`")
        config.require_effect(experiment.datasets)
        for dataset in config.datasets:
            locate(config.dataset_settings[dataset].source)
        for run in experiment.first_runs():
            check_user_functions(experiment.settings(run))
        if "inception" in experiment.extractors() and config.fid_weights:
            weights = config.fid_weights.expanduser()
            if not weights.is_file():
                raise InputError(
                    f"fid_weights: {weights} is missing. Put {INCEPTION.name} there, "
                    "or set fid_weights to null to download it"
                )

    def inputs(self, output: Path) -> Callable[[Wildcards], list[str]]:
        """The input function of the rule that has this output."""

        def of(job: Wildcards) -> list[str]:
            path = Path(str(output).format(**job))
            if (step := self.ledger.makers.get(path)) is None:
                sys.exit(f"error: {path} is not a file of this experiment")
            inputs = [ancient(str(path)) for path in step.inputs.values()]
            if step not in self.outdated:
                return inputs
            if isinstance(step, steps.Train) and (why := status.why_outdated(self.ledger, step)):
                self.retrained[step.name] = why
            if "device" in step.machine and self.needs_proof:
                inputs.append(str(self.proof()))
            return [*inputs, str(self.paths.experiment())]

        return of

    @cached_property
    def needs_proof(self) -> bool:
        """Whether jobs may meet a GPU. Snakemake chooses its executor after it reads the rules."""
        return self.config.device != "cpu" and (self.on_a_cluster() or bool(visible_gpus()))

    def proof(self) -> Path:
        return self.paths.log("check", ".txt")

    def present_moment(self, job: Wildcards) -> list[str]:
        """The input of experiment.json, which is in the plan only if some step is outdated."""
        if self.in_a_job:
            return []
        described = self.paths.experiment()
        files.write(PRESENT_MOMENT, str(time.time_ns()))
        if described.exists() and described.stat().st_mtime >= PRESENT_MOMENT.stat().st_mtime:
            os.utime(described, (0, 0))  # It came from a machine whose clock is ahead.
        return [str(PRESENT_MOMENT)]

    def description(self) -> list[Path]:
        """experiment.json, if it does not hold the present config."""
        path = self.paths.experiment()
        return [path] if self.ledger.makers[path] in self.outdated or not path.exists() else []

    def announce(self) -> None:
        """Say, once, which of the planned jobs will train a finished run again."""
        by_reason = defaultdict(list)
        for run, reason in self.retrained.items():
            by_reason[reason].append(run)
        if not by_reason:
            return
        lines = [f"Finished runs that will be trained again: {len(self.retrained)}"]
        for reason, runs in sorted(by_reason.items(), key=lambda item: -len(item[1]))[:5]:
            lines.append(f"  {len(runs)} for a change of {reason}, such as {min(runs)}")
        lines.append("Their results are kept, and come back if the change is undone.")
        if any(reason.startswith("code") for reason in by_reason):
            lines.append("If the new code would train the same, stop and run `rsvae keep`.")
        print(*lines, sep="\n", file=sys.stderr)
        self.retrained.clear()

    def pretrained(self) -> list[str]:
        return [name for name in self.experiment.extractors() if EXTRACTORS[name].pretrained]

    def downloads(self) -> list[Path]:
        fetched = (s for s in self.ledger.steps if isinstance(s, steps.Data | steps.Download))
        return [path for step in fetched for path in step.outputs.values()]


def refusals(experiment: Experiment) -> dict[str, Callable[[Wildcards], NoReturn]]:
    """An input function for each figure or table that the experiment cannot show."""

    def refusal(message: str) -> Callable[[Wildcards], NoReturn]:
        return lambda job: sys.exit(message)

    offered = catalogue(experiment)
    return {
        name: refusal(f"error: {name} needs {entry.requirement_in(experiment)}")
        for name, entry in ((Path(file).stem, entry) for file, entry in ARTIFACTS.items())
        if name not in offered
    }
