"""The memory and time that each job requests: a generous estimate, and more on each retry."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from rsvae.pipeline.versions import Job

if TYPE_CHECKING:
    from rsvae.pipeline.plan import Plan

# GPU memory per job, in MB. The largest is for Inception's activations on a batch of 256.
GPU_MEGABYTES = {"train": 2500, "classifier": 1000, "features": 6000}
# A submission requests at most a day, which is a common limit on clusters.
MAX_TRAINING_MINUTES, MAX_OTHER_MINUTES = 18 * 60, 6 * 60
CPU_SLOWDOWN = 30


class Resources:
    """Snakemake calls these methods with a job's wildcards, and its `input` and `attempt`."""

    def __init__(self, plan: "Plan") -> None:
        self.plan, self.config = plan, plan.config
        self.gpus = int(self.config.device != "cpu")
        # The jobs of each run's submission, apart from training. The real images' are under None.
        self.submissions: dict[object, list[Job]] = defaultdict(list)
        for job in plan.pending:
            if job.rule != "train" and job.inputs:
                self.submissions[job.run].append(job)

    def memory_for_images(self, wildcards: Any, input: Any, attempt: int) -> int:
        return int(4000 + 2 * input.size_mb) * attempt

    def memory_for_features(self, wildcards: Any, attempt: int) -> int:
        return (4000 + self.config.samples_of(wildcards.dataset) // 10) * attempt

    def training_minutes(self, wildcards: Any, input: Any, attempt: int) -> int:
        settings = self.config.settings(wildcards.dataset, wildcards.model)
        passes = settings.epochs * max(1, 469 / settings.batch_size) * (1 + settings.has_critic)
        minutes = self._on_this_device(passes * input.size_mb / 1500)
        return min(math.ceil(minutes * 2 ** (attempt - 1)), MAX_TRAINING_MINUTES)

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Return the job's estimate, scaled down if its submission would exceed the limit."""
        job = self.plan.jobs[wildcards.key]
        total = sum(map(self._estimate, self.submissions[job.run] or [job]))
        scale = min(2 ** (attempt - 1), MAX_OTHER_MINUTES / total)
        return max(1, math.floor(self._estimate(job) * scale))

    def _estimate(self, job: Job) -> float:
        if "score" in job.outputs:
            return self._on_this_device(job.inputs["generated"].job.settings["count"] ** 2 / 10**9)
        return self._on_this_device(
            job.settings["count"] / 5000 if "features" in job.outputs else 0
        )

    def _on_this_device(self, gpu_minutes: float) -> float:
        return 10 + gpu_minutes * (1 if self.gpus else CPU_SLOWDOWN)
