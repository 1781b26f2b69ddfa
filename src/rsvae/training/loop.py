"""The training loop, for every model."""

import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rsvae.accel.cuda_graphs import GraphedStep
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.training import traces
from rsvae.training.learner import Learner
from rsvae.util.errors import InputError
from rsvae.util.loading import load


class Diverged(InputError):
    def __init__(self, epoch: int) -> None:
        super().__init__(
            f"the loss or the weights became NaN or infinite in epoch {epoch}. The last good "
            "checkpoint is kept. Try a lower learning_rate or weight"
        )
        self.epoch = epoch


class Training:
    """A run in memory. It seeds torch's global generators, from which objectives draw."""

    def __init__(
        self,
        settings: Settings,
        images: Tensor,
        test_images: Tensor,
        device: torch.device,
        *,
        cuda_graphs: bool = False,
    ) -> None:
        self.settings = settings
        self.images, self.test_images = images.to(device), test_images.to(device)
        self.epoch, self.seconds = 0, 0.0
        self.trace: list[traces.Row] = []
        torch.manual_seed(self._seed(0))
        _, channels, height, width = images.shape
        model = Model(settings, (channels, height, width))
        objective = load(settings.objective_code)(model, settings).to(device)
        graphed = cuda_graphs and device.type == "cuda"
        self.learner = Learner(objective)
        self.step = GraphedStep(self.learner.step) if graphed else self.learner.step

    @property
    def model(self) -> Model:
        """The model that is traced and saved."""
        return self.learner.kept

    @property
    def device(self) -> torch.device:
        return self.learner.device

    def snapshot(self) -> dict[str, Tensor]:
        return self.learner.snapshot()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.learner.restore(tensors)

    def epochs(self) -> Iterator[int]:
        """Train to the last epoch, and pause after each."""
        while self.epoch < self.settings.epochs:
            self.train_epoch()
            if traces.is_traced(self.epoch):
                self.trace.append(self.measure())
            yield self.epoch

    def train_epoch(self) -> None:
        began, epoch = time.perf_counter(), self.epoch + 1
        # With a seed for each epoch, a checkpoint needs no generator's state.
        torch.manual_seed(self._seed(epoch))
        self.learner.train()
        self.learner.schedule(epoch)
        count = len(self.images)
        # Nearly equal parts, and none of a single image.
        parts = min(math.ceil(count / self.settings.batch_size), count // 2)
        order = torch.randperm(count, device=self.images.device)
        total = torch.zeros((), device=self.images.device)
        for number, indices in enumerate(order.tensor_split(parts), start=self.epoch * parts + 1):
            batch = self.images.index_select(0, indices)
            total += self.step(batch, number % self.settings.critic_steps == 0)
        # The one moment in an epoch at which the host waits for a GPU.
        largest = [parameter.detach().abs().max() for parameter in self.learner.parameters()]
        if not torch.stack([total, *largest]).isfinite().all():
            raise Diverged(epoch)
        self.epoch, self.seconds = epoch, self.seconds + time.perf_counter() - began

    def measure(self) -> traces.Row:
        values = traces.measure(
            self.learner.kept.eval(), self.test_images, self._seed(self.epoch, 1)
        )
        if not all(map(math.isfinite, values.values())):
            raise Diverged(self.epoch)
        return {"epoch": self.epoch, **values, "seconds": round(self.seconds, 3)}

    def _seed(self, epoch: int, stream: int = 0) -> int:
        entropy = np.random.SeedSequence([self.settings.seed, epoch, stream])
        return int(entropy.generate_state(1)[0])
