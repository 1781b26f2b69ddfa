"""The training loop of every model: set-up, epochs, one step, and the state for checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from rsvae.accel.cuda_graphs import StepGraphs
from rsvae.accel.layers import set_layout
from rsvae.config.settings import Settings
from rsvae.models.model import Model, to_unit_range
from rsvae.objectives.objective import Objective
from rsvae.training import traces
from rsvae.util import devices
from rsvae.util.errors import InputError
from rsvae.util.loading import load


class Diverged(InputError):
    """Training produced NaN or infinite values in `epoch`."""

    def __init__(self, message: str, epoch: int = 0) -> None:  # Unpickling needs the default.
        super().__init__(message)
        self.epoch = epoch


class Training(nn.Module):
    """One training run in memory. It seeds torch's global generators, which objectives use.

    Args:
        settings: The model, the loss and the optimiser's settings.
        images: The training images, uint8 of shape (n, channels, height, width).
        test_images: The images on which the trace is measured.
        device: The device to train on.
        cuda_graphs: Whether to replay steps as CUDA graphs on a GPU.
    """

    averaged_steps: Tensor

    def __init__(
        self,
        settings: Settings,
        images: Tensor,
        test_images: Tensor,
        device: torch.device,
        *,
        cuda_graphs: bool = False,
    ) -> None:
        super().__init__()
        self.settings, self.device = settings, device
        self.images, self.test_images = images.to(device), test_images.to(device)
        self.epoch, self.seconds = 0, 0.0
        self.trace: list[traces.Row] = []

        torch.manual_seed(self._seed(0))
        _, channels, height, width = images.shape
        model = Model(settings, (channels, height, width))
        self.objective: Objective = load(settings.objective_code)(model, settings).to(device)
        self.layout = devices.layout(device, settings.precision)
        set_layout(self.objective, self.layout)
        self.average = copy.deepcopy(model) if settings.average else None
        self.register_buffer("averaged_steps", torch.zeros((), device=device))

        self.optimisers = {"model": self._adam(model, settings.learning_rate)}
        if (critic := self.objective.critic) is not None:
            self.optimisers["critic"] = self._adam(critic, settings.critic_learning_rate)
        self.graphs = StepGraphs() if cuda_graphs and device.type == "cuda" else None

    @property
    def model(self) -> Model:
        """The model that is measured and saved: the moving average, if there is one."""
        return self.objective.model if self.average is None else self.average

    def epochs(self) -> Iterator[int]:
        """Trains up to the last epoch, and yields each epoch's number when it is done."""
        while self.epoch < self.settings.epochs:
            self.train_epoch()
            if traces.is_traced(self.epoch):
                self.trace.append(self.measure())
            yield self.epoch

    def train_epoch(self) -> None:
        """Takes one step on each batch of the shuffled images."""
        began, epoch = time.perf_counter(), self.epoch + 1
        # Each epoch has its own seed, so checkpoints need no random state.
        torch.manual_seed(self._seed(epoch))
        self.train()
        self.objective.begin_epoch(epoch)
        if self.settings.schedule == "cosine":
            self._scale_rates((1 + math.cos(math.pi * (epoch - 1) / self.settings.epochs)) / 2)

        # The batches are of nearly equal size, and each has at least two images.
        count = len(self.images)
        batches = min(math.ceil(count / self.settings.batch_size), count // 2)
        order = torch.randperm(count, device=self.device)
        total = torch.zeros((), device=self.device)
        for number, indices in enumerate(order.tensor_split(batches), self.epoch * batches + 1):
            update_model = number % self.settings.critic_steps == 0
            total += self.step(self.images.index_select(0, indices), update_model)

        # This check is the epoch's only synchronisation with a GPU.
        largest = [parameter.detach().abs().max() for parameter in self.parameters()]
        _require_finite(bool(torch.stack([total, *largest]).isfinite().all()), epoch)
        self.epoch, self.seconds = epoch, self.seconds + time.perf_counter() - began

    def step(self, batch: Tensor, update_model: bool) -> Tensor:
        """Updates the critic, if any, and then the model. Returns the sum of their losses."""
        if self.graphs is not None:
            return self.graphs.run(self._eager_step, batch, update_model)
        return self._eager_step(batch, update_model)

    def _eager_step(self, batch: Tensor, update_model: bool) -> Tensor:
        images = to_unit_range(batch).contiguous(memory_format=self.layout)
        losses = []
        if "critic" in self.optimisers:
            losses.append(self._minimise(self.objective.critic_loss, images, "critic"))
        if update_model:
            losses.append(self._minimise(self.objective.loss, images, "model"))
            if self.average is not None:
                self._update_average(self.average)
        return sum(losses[1:], losses[0])

    def _minimise(self, loss_of: Callable[[Tensor], Tensor], images: Tensor, name: str) -> Tensor:
        """Takes one Adam step on the network `name`, and returns the loss."""
        optimiser, in_bfloat16 = self.optimisers[name], self.settings.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            loss = loss_of(images)
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()
        return loss.detach()

    @torch.no_grad()
    def _update_average(self, average: Model) -> None:
        """Updates the moving average, with Adam's bias correction to drop the initial weights."""
        decay, model = self.settings.average, self.objective.model
        fraction = (1 - decay) / (1 - decay ** self.averaged_steps.add_(1))
        for averaged, current in zip(average.parameters(), model.parameters(), strict=True):
            averaged.lerp_(current, fraction)
        for buffer, latest in zip(average.buffers(), model.buffers(), strict=True):
            buffer.copy_(latest)

    def measure(self) -> traces.Row:
        """Returns the trace's row for the current epoch."""
        values = traces.measure(self.model.eval(), self.test_images, self._seed(self.epoch, 1))
        _require_finite(all(map(math.isfinite, values.values())), self.epoch)
        return {"epoch": self.epoch, **values, "seconds": round(self.seconds, 3)}

    def snapshot(self) -> dict[str, Tensor]:
        """Returns the weights and the optimisers' state by name, without copying them."""
        tensors = {f"module/{key}": tensor for key, tensor in self.state_dict().items()}
        for name, optimiser in self.optimisers.items():
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                state = optimiser.state.get(parameter, {})
                tensors |= {f"{name}/{index}/{key}": value for key, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Loads the tensors of a `snapshot`. The caller sets `epoch`, `seconds` and `trace`."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        self.load_state_dict(under("module/"))
        for name, optimiser in self.optimisers.items():
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                for key, value in under(f"{name}/{index}/").items():
                    # Fused Adam assumes that its moments have the parameter's memory layout.
                    like = value.to(self.device) if key == "step" else parameter
                    optimiser.state[parameter][key] = torch.empty_like(like).copy_(value)

    def _adam(self, network: nn.Module, rate: float) -> torch.optim.Adam:
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        betas, on_gpu = (self.settings.beta1, self.settings.beta2), self.device.type != "cpu"
        # A tensor, because a CUDA graph would keep a Python number at its first value.
        lr = torch.tensor(rate, device=self.device) if on_gpu else rate
        group = {"params": parameters, "initial_lr": rate}
        return torch.optim.Adam([group], lr, betas, fused=True, capturable=on_gpu)

    def _scale_rates(self, factor: float) -> None:
        """Sets each learning rate to `factor` times its initial value."""
        for optimiser in self.optimisers.values():
            (group,) = optimiser.param_groups
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(factor * group["initial_lr"])
            else:
                group["lr"] = factor * group["initial_lr"]

    def _seed(self, epoch: int, stream: int = 0) -> int:
        """Returns an epoch's seed. Training uses stream 0, and the trace stream 1."""
        entropy = np.random.SeedSequence([self.settings.seed, epoch, stream])
        return int(entropy.generate_state(1)[0])


def _require_finite(is_finite: bool, epoch: int) -> None:
    if not is_finite:
        raise Diverged(
            f"the loss or the weights became NaN or infinite in epoch {epoch}. The last good "
            "checkpoint is kept. Try a lower learning_rate or weight",
            epoch,
        )
