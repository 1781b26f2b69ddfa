"""One step of learning, and the state that it changes."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rsvae.models.model import Model, to_unit_range
from rsvae.objectives.objective import Objective
from rsvae.training.adam import Adam
from rsvae.util import devices


class Learner(nn.Module):
    """An objective with its optimisers. `snapshot` holds all that the next step depends on."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective, self.settings = objective, objective.settings
        self.device = objective.model.device
        self.layout = devices.layout(self.device, self.settings.precision)
        if self.device.type != "cpu":
            objective.to(memory_format=self.layout)
        self.average = copy.deepcopy(objective.model) if self.settings.average else None
        self.rates = {"model": self.settings.learning_rate}
        self.optimisers = {"model": self._adam(objective.model, self.rates["model"])}
        if objective.critic is not None:
            self.rates["critic"] = self.settings.critic_learning_rate
            self.optimisers["critic"] = self._adam(objective.critic, self.rates["critic"])
        self.register_buffer("averaged_steps", torch.zeros((), device=self.device))

    @property
    def kept(self) -> Model:
        """The model that is traced and saved."""
        return self.objective.model if self.average is None else self.average

    def schedule(self, epoch: int) -> None:
        """Set the learning rates and the objective for an epoch, counted from 1."""
        self.objective.begin_epoch(epoch)
        if self.settings.schedule == "cosine":
            factor = (1 + math.cos(math.pi * (epoch - 1) / self.settings.epochs)) / 2
            for name, optimiser in self.optimisers.items():
                group, rate = optimiser.param_groups[0], factor * self.rates[name]
                if isinstance(group["lr"], Tensor):
                    group["lr"].fill_(rate)
                else:
                    group["lr"] = rate

    def step(self, batch: Tensor, with_model: bool = True) -> Tensor:
        """Let the critic, then the model, learn from a batch. Returns the sum of their losses."""
        images = to_unit_range(batch).contiguous(memory_format=self.layout)
        losses = []
        if "critic" in self.optimisers:
            losses.append(self._descend("critic", self.objective.critic_loss, images))
        if with_model:
            losses.append(self._descend("model", self.objective.loss, images))
        if with_model and self.average is not None:
            self._update_average(self.average)
        return sum(losses[1:], losses[0])

    def snapshot(self) -> dict[str, Tensor]:
        tensors = {f"module/{name}": tensor for name, tensor in self.state_dict().items()}
        for player, optimiser in self.optimisers.items():
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                moments = optimiser.state.get(parameter, {})
                tensors |= {f"{player}/{index}/{name}": value for name, value in moments.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        self.load_state_dict(under("module/"))
        for player, optimiser in self.optimisers.items():
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                for name, value in under(f"{player}/{index}/").items():
                    # Fused Adam reads moments in the parameter's own memory layout, unchecked.
                    like = value.to(self.device) if name == "step" else parameter
                    optimiser.state[parameter][name] = torch.empty_like(like).copy_(value)

    def _adam(self, network: nn.Module, rate: float) -> Adam | torch.optim.Adam:
        parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        betas = self.settings.beta1, self.settings.beta2
        if self.device.type == "cpu":
            return Adam(parameters, rate, betas)
        # A CUDA graph would freeze a number, but reads a tensor at each replay.
        lr = torch.tensor(rate, device=self.device)
        return torch.optim.Adam(parameters, lr, betas, fused=True, capturable=True)

    def _descend(self, player: str, loss_of: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        optimiser, in_bfloat16 = self.optimisers[player], self.settings.precision == "bfloat16"
        parameters = optimiser.param_groups[0]["params"]
        with torch.autocast(self.device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            loss = loss_of(images)
        for parameter in parameters:
            parameter.grad = None
        loss.backward(inputs=parameters)
        optimiser.step()
        return loss.detach()

    @torch.no_grad()
    def _update_average(self, average: Model) -> None:
        # The correction is Adam's: the untrained start gets no weight.
        decay, model = self.settings.average, self.objective.model
        share = (1 - decay) / (1 - decay ** self.get_buffer("averaged_steps").add_(1))
        for kept, current in zip(average.parameters(), model.parameters(), strict=True):
            kept.lerp_(current, share)
        for buffer, latest in zip(average.buffers(), model.buffers(), strict=True):
            buffer.copy_(latest)
