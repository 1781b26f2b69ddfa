"""What each job requests from a cluster: a generous estimate, and more on each retry."""

import math
import os
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from rsvae.config.paths import Run
from rsvae.pipeline.versions import Job

if TYPE_CHECKING:
    from rsvae.pipeline.plan import Plan

# GPU memory per job, in MB. The largest is for Inception's activations on a batch of 256.
GPU_MEGABYTES = {"train": 2500, "classifier": 1000, "features": 6000}
# A submission requests at most a day, which is a common limit on clusters.
MAX_TRAINING_MINUTES, MAX_OTHER_MINUTES = 18 * 60, 6 * 60
CPU_SLOWDOWN = 30
# A submission runs jobs side by side until they fill its slots. The Slurm profile has this number.
SLOTS = 8


class Resources:
    """Snakemake calls these methods with a job's wildcards, and its `input` and `attempt`."""

    def __init__(self, plan: "Plan", cores: int | None = None) -> None:
        self.plan, self.config = plan, plan.config
        self.gpus = int(self.config.device != "cpu")
        self.side_by_side = min(SLOTS, max(1, (cores or SLOTS) // self.config.threads))
        # The pending jobs of each run. The real images' jobs are under None.
        self.jobs_of: dict[Run | None, list[Job]] = defaultdict(list)
        for job in plan.pending:
            if job.inputs:
                self.jobs_of[job.run].append(job)

    def group(self, wildcards: Any) -> str:
        """Return "run" if the run can share its GPU with others, and else "solo_run"."""
        return "run" if self._shares_gpu(_run_of(wildcards)) else "solo_run"

    def gpus_of_run(self, wildcards: Any) -> int:
        return self.gpus * any("device" in job.options for job in self.jobs_of[_run_of(wildcards)])

    def slots(self, wildcards: Any) -> int:
        job = self.plan.jobs[wildcards.key]
        if not self._shares_gpu(job.run):
            return SLOTS
        return 1 if job.rule == "train" else SLOTS // 2  # The other jobs need more memory.

    def memory_for_images(self, wildcards: Any, input: Any, attempt: int) -> int:
        """Larger sets than 8 GB are read from a memory map, and need not fit."""
        return int(4000 + 2 * min(_megabytes(input), 8000)) * attempt

    def memory_for_features(self, wildcards: Any, attempt: int) -> int:
        return (4000 + self.config.samples_of(wildcards.dataset) // 10) * attempt

    def training_minutes(self, wildcards: Any, input: Any, attempt: int) -> int:
        job, run = self.plan.jobs[wildcards.key], _run_of(wildcards)
        settings = self.plan.experiment.settings(run)
        passes = settings.epochs * max(1, 469 / settings.batch_size) * (1 + settings.has_critic)
        megabytes = _megabytes(input)
        if settings.steps_per_epoch:
            from numpy import load

            count = len(load(input.images, "r"))
            megabytes *= settings.steps_per_epoch * settings.batch_size / count
        minutes = self._on_this_device(passes * megabytes / 1500) * 2 ** (attempt - 1)
        rounds = math.ceil(SLOTS / self.side_by_side) if self._shares_gpu(run) else 1
        # With `score_epochs`, several jobs share the training.
        share = ((job.options["until"] or settings.epochs) - job.options["after"]) / settings.epochs
        return max(1, math.floor(share * min(math.ceil(minutes), MAX_TRAINING_MINUTES // rounds)))

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Return the job's estimate, scaled down if its submission would exceed the limit."""
        job = self.plan.jobs[wildcards.key]
        together = {job, *(other for other in self.jobs_of[job.run] if other.rule != "train")}
        limit = MAX_OTHER_MINUTES / (SLOTS if self._shares_gpu(job.run) else 1)
        scale = min(2 ** (attempt - 1), limit / sum(map(self._estimate, together)))
        return max(1, math.floor(self._estimate(job) * scale))

    def _shares_gpu(self, run: Run | None) -> bool:
        """A dense network leaves most of a GPU idle. A user's code must not fail other runs."""
        if run is None or not self.gpus:
            return False
        settings = self.plan.experiment.settings(run)
        return settings.network.name == "dense" and not settings.user_functions

    def _estimate(self, job: Job) -> float:
        if "score" in job.outputs:
            return self._on_this_device(job.inputs["generated"].job.settings["count"] ** 2 / 10**9)
        images = job.settings["count"] if "features" in job.outputs else 0
        return self._on_this_device(images / 5000)

    def _on_this_device(self, gpu_minutes: float) -> float:
        return 10 + gpu_minutes * (1 if self.gpus else CPU_SLOWDOWN)


def _megabytes(input: Any) -> float:
    """Return the size of a job's images. If they are missing, Snakemake asks again later.

    `input.size_mb` would stay unknown for a job that also waits for others in its submission.
    """
    return os.stat(input.images).st_size / 2**20  # noqa: PTH116, as Snakemake matches the name


def _run_of(wildcards: Any) -> Run:
    return Run(wildcards.dataset, wildcards.model, int(wildcards.seed))
