"""The training loop of every model, which is algorithm A1 of Turinici (2021).

The paper's loss is in `objectives/transport.py`. The set-up, the options beyond the paper's
protocol and the state for checkpoints are in `state.py`.
"""

import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from rsvae.training import batches, optimizers
from rsvae.training.state import TrainingState
from rsvae.util import runtime
from rsvae.util.errors import InputError


class Training(TrainingState):
    """One training run in memory. `TrainingState` documents its arguments."""

    def epochs(self, after_step: Callable[[], None] | None = None) -> Iterator[int]:
        """Trains up to the last epoch, and yields each epoch's number when it is done."""
        while self.epoch < self.settings.epochs:
            self.train_epoch(after_step)
            self.record_epoch()
            yield self.epoch

    def train_epoch(self, after_step: Callable[[], None] | None = None) -> None:
        """Takes one step on each batch of the shuffled images.

        Args:
            after_step: Called between steps, where a checkpoint can be taken.
        """
        began = time.perf_counter() - self.seconds
        # Each epoch has its own seed, so a checkpoint between epochs needs no random state.
        torch.manual_seed(self._seed(self.epoch + 1))

        shuffled = batches.shuffle(len(self.images), self.settings, self.device)
        per_epoch = len(shuffled)

        self._begin_epoch()
        remaining = shuffled[self.steps :]  # All of them, unless the run resumed inside this epoch.
        for batch, labels in batches.read(self.images, self.labels, remaining, self.device):
            number = self.epoch * per_epoch + self.steps + 1
            for optimizer in self.optimizers.values():
                optimizers.set_rate(optimizer, self.settings, self.epoch, number / per_epoch)
            self.step(batch, number % self.settings.critic_steps == 0, labels)
            self.steps, self.seconds = self.steps + 1, time.perf_counter() - began
            if after_step and self.steps < per_epoch:
                after_step()

        self.require_finite()
        self.epoch, self.steps, self.seconds = self.epoch + 1, 0, time.perf_counter() - began

    def step(self, batch: Tensor, update_model: bool, labels: Tensor | None = None) -> Tensor:
        """Updates the critic, if any, and then the model. Returns the sum of their losses."""
        with runtime.tf32(self.settings.precision == "tf32"):
            if self.graphs is not None:
                return self.graphs.run(self._eager_step, batch, update_model, labels)
            return self._eager_step(batch, update_model, labels)

    def _eager_step(self, batch: Tensor, update_model: bool, labels: Tensor | None) -> Tensor:
        images, losses = self._network_input(batch), {}
        self.objective.begin_step(labels)
        if "critic" in self.optimizers:  # The paper's models have no critic.
            losses["loss_critic"] = self._minimise(self.objective.critic_loss, images, "critic")
        if update_model:
            losses["loss"] = self._minimise(self.objective.loss, images, "model")
            self._update_average()
        self.losses.add(self.objective.terms | losses)
        first, *others = losses.values()
        return sum(others, first)

    def _minimise(self, loss_of: Callable[[Tensor], Tensor], images: Tensor, name: str) -> Tensor:
        """Takes one step of the optimizer `name`, and returns the loss."""
        in_bfloat16 = self.settings.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            loss = loss_of(images)
        if not isinstance(loss, Tensor) or loss.ndim or not loss.requires_grad:
            objective = self.settings.objective.name
            raise InputError(f"{objective}: a loss must be one number, as a tensor with a gradient")

        optimizer = self.optimizers[name]
        parameters = optimizer.param_groups[0]["params"]
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        if self.settings.clip_norm:
            nn.utils.clip_grad_norm_(parameters, self.settings.clip_norm)
        optimizer.step()
        return loss.detach()
