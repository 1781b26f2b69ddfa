"""What each job asks of a cluster or a card: a generous guess, and more on a retry."""

import math
from dataclasses import dataclass
from typing import Any

from rsvae.config.schema import REAL_IMAGES, Config

# Of a card. Inception's maps for a batch of 256 are the most that any job holds.
GPU_MEGABYTES = {"train": 2500, "classifier": 1000, "features": 6000}


@dataclass(frozen=True)
class Resources:
    """Snakemake calls these with a job's wildcards, and with its input and attempt by name."""

    config: Config

    @property
    def gpus(self) -> int:
        return int(self.config.device != "cpu")

    def group(self, job: Any) -> str:
        """A run is one submission, from training to scores, and so are a dataset's real images."""
        return "real" if job.images.partition("/")[0] in ("test", REAL_IMAGES) else "run"

    def with_images(self, job: Any, input: Any, attempt: int) -> int:
        return int(4000 + 2 * input.size_mb) * attempt

    def with_features(self, job: Any, attempt: int) -> int:
        return (4000 + self.config.samples_of(job.dataset) // 10) * attempt

    def training_minutes(self, job: Any, input: Any, attempt: int) -> int:
        settings = self.config.settings(job.dataset, job.model)
        passes = settings.epochs * max(1, 469 / settings.batch_size) * (1 + settings.has_critic)
        return self._minutes(passes * input.size_mb / 1500, attempt, most_hours=18)

    def feature_minutes(self, job: Any, attempt: int) -> int:
        return self._minutes(self.config.samples_of(job.dataset) / 5000, attempt, most_hours=4)

    def score_minutes(self, job: Any, attempt: int) -> int:
        return self._minutes(
            self.config.samples_of(job.dataset) ** 2 / 10**9, attempt, most_hours=1
        )

    def few_minutes(self, job: Any, attempt: int) -> int:
        return self._minutes(0, attempt, most_hours=1)

    def _minutes(self, on_a_gpu: float, attempt: int, most_hours: int) -> int:
        """A run's four steps get a day at most, which is a common limit."""
        needed = 10 + on_a_gpu * (1 if self.gpus else 30)
        return min(math.ceil(needed * 2 ** (attempt - 1)), 60 * most_hours)
