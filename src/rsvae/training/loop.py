"""The training loop of every model: set-up, epochs, one step, and the state for checkpoints."""

import copy
import inspect
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsvae.accel.cuda_graphs import StepGraphs
from rsvae.accel.layers import set_layout
from rsvae.config.settings import Settings
from rsvae.models.conditional import class_shares
from rsvae.models.model import Model, to_unit_range
from rsvae.objectives.objective import Objective
from rsvae.training import batches, optimizers, traces
from rsvae.util import devices, runtime
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.sizes import MAX_TEST_IMAGES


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
        labels: The class number of each training image, or −1 if it has none.
        test_labels: The same for the test images.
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
        labels: Tensor | None = None,
        test_labels: Tensor | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        super().__init__()
        self.settings, self.device = settings, device
        self.images = batches.place(images, device)
        self.test_images = batches.place(test_images[:MAX_TEST_IMAGES], device)
        labels = torch.full((len(images),), -1) if labels is None else labels
        test_labels = torch.full((len(test_images),), -1) if test_labels is None else test_labels
        self.labels = labels.to(device) if settings.uses_labels else None
        self.test_labels = test_labels[:MAX_TEST_IMAGES] if settings.conditional else None
        shares = class_shares(labels, test_labels) if settings.conditional else None

        # `epoch` counts the complete epochs, and `steps` the steps that the next one has taken.
        self.epoch, self.steps, self.seconds = 0, 0, 0.0
        self.trace: list[traces.Row] = []
        self.losses = traces.Means(device)
        self._mid_epoch_snapshot: dict[str, Tensor] = {}

        torch.manual_seed(self._seed(0))
        _, channels, height, width = images.shape
        model = Model(settings, (channels, height, width), shares)
        self.objective = _new_objective(model, settings).to(device)
        self.augmentations = [(part, load(part.code)) for part in settings.augment]
        self.layout = devices.layout(device, settings.precision)
        set_layout(self.objective, self.layout)
        self.average = copy.deepcopy(model) if settings.average else None
        self.best = copy.deepcopy(model) if settings.select else None
        self.register_buffer("averaged_steps", torch.zeros((), device=device))
        if settings.compile:
            _compile(model)

        # A penalty of the user's may be a module, which is used but not trained.
        named = self.objective.named_parameters()
        trained = [value for name, value in named if not name.startswith(("critic.", "distance."))]
        self.optimisers = {"model": optimizers.build(settings, trained, settings.learning_rate)}
        if (critic := self.objective.critic) is not None:
            rate = settings.critic_learning_rate
            self.optimisers["critic"] = optimizers.build(settings, critic.parameters(), rate)
        can_capture = device.type == "cuda" and settings.optimizer.is_adam
        self.graphs = StepGraphs() if cuda_graphs and can_capture else None

    @property
    def model(self) -> Model:
        """The model that is measured: the moving average, if there is one."""
        return self.objective.model if self.average is None else self.average

    @property
    def selected_epoch(self) -> int:
        """The epoch whose model is saved: with `select` the best so far, and otherwise the last."""
        if (metric := self.settings.select) is None:
            return self.epoch
        return int(min(self.trace, key=lambda row: row[metric])["epoch"])

    def epochs(self, after_step: Callable[[], None] | None = None) -> Iterator[int]:
        """Trains up to the last epoch, and yields each epoch's number when it is done."""
        while self.epoch < self.settings.epochs:
            self.train_epoch(after_step)
            if traces.is_traced(self.epoch) or self.settings.select:
                self.trace.append(self.measure())
            if self.best is not None and self.selected_epoch == self.epoch:
                self.best.load_state_dict(self.model.state_dict())
            yield self.epoch

    def train_epoch(self, after_step: Callable[[], None] | None = None) -> None:
        """Takes one step on each batch of the shuffled images.

        Args:
            after_step: Called between steps, where a `snapshot` can be taken.
        """
        began, epoch = time.perf_counter() - self.seconds, self.epoch + 1
        # Each epoch has its own seed, so only a checkpoint inside one needs the random state.
        torch.manual_seed(self._seed(epoch))
        self.train()
        self.objective.begin_epoch(epoch)

        # The batches are of nearly equal size, and each has at least two images.
        count = len(self.images)
        per_epoch = min(math.ceil(count / self.settings.batch_size), count // 2)
        remaining = torch.randperm(count, device=self.device).tensor_split(per_epoch)[self.steps :]
        if self.steps:
            self._resume_mid_epoch()
        else:
            self.losses.reset()

        factor = None
        images = batches.read(self.images, remaining, self.device)
        for indices, batch in zip(remaining, images, strict=True):
            number = self.epoch * per_epoch + self.steps + 1
            if factor != (factor := self._rate_factor(number / per_epoch)):
                for optimiser in self.optimisers.values():
                    optimizers.scale_rate(optimiser, factor)
            labels = None if self.labels is None else self.labels[indices]
            self.step(batch, number % self.settings.critic_steps == 0, labels)
            self.steps, self.seconds = self.steps + 1, time.perf_counter() - began
            if after_step and self.steps < per_epoch:
                after_step()

        self.require_finite()
        self.epoch, self.steps, self.seconds = epoch, 0, time.perf_counter() - began

    def step(self, batch: Tensor, update_model: bool, labels: Tensor | None = None) -> Tensor:
        """Updates the critic, if any, and then the model. Returns the sum of their losses."""
        with runtime.tf32(self.settings.precision == "tf32"):
            if self.graphs is not None:
                return self.graphs.run(self._eager_step, batch, update_model, labels)
            return self._eager_step(batch, update_model, labels)

    def _eager_step(self, batch: Tensor, update_model: bool, labels: Tensor | None) -> Tensor:
        objective, losses = self.objective, {}
        images = self._augmented(to_unit_range(batch)).contiguous(memory_format=self.layout)
        objective.terms.clear()
        if labels is not None:
            objective.labels = labels
        if "critic" in self.optimisers:
            losses["loss_critic"] = self._minimise(objective.critic_loss, images, "critic")
        if update_model:
            losses["loss"] = self._minimise(objective.loss, images, "model")
            if self.average is not None:
                self._update_average(self.average)
        self.losses.add({f"loss_{name}": term for name, term in objective.terms.items()} | losses)
        first, *others = losses.values()
        return sum(others, first)

    def _augmented(self, images: Tensor) -> Tensor:
        for part, augment in self.augmentations:
            shape, images = images.shape, augment(images, **part.options)
            if not isinstance(images, Tensor) or images.shape != shape:
                raise InputError(f"{part.name} must return images of shape {tuple(shape)}")
        return images

    def _minimise(self, loss_of: Callable[[Tensor], Tensor], images: Tensor, name: str) -> Tensor:
        """Takes one step of the optimiser `name`, and returns the loss."""
        optimiser, in_bfloat16 = self.optimisers[name], self.settings.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            loss = loss_of(images)
        if not isinstance(loss, Tensor) or loss.ndim or not loss.requires_grad:
            objective = self.settings.objective.name
            raise InputError(f"{objective}: a loss must be one number, as a tensor with a gradient")
        parameters = optimiser.param_groups[0]["params"]
        optimiser.zero_grad()
        loss.backward(inputs=parameters)
        if self.settings.clip_norm:
            nn.utils.clip_grad_norm_(parameters, self.settings.clip_norm)
        optimiser.step()
        return loss.detach()

    def _rate_factor(self, elapsed_epochs: float) -> float:
        """Returns the factor on the learning rates for the step that ends at `elapsed_epochs`."""
        settings = self.settings
        warmup = min(1, elapsed_epochs / settings.warmup_epochs) if settings.warmup_epochs else 1
        if settings.schedule == "cosine":
            return warmup * (1 + math.cos(math.pi * self.epoch / settings.epochs)) / 2
        return warmup

    @torch.no_grad()
    def _update_average(self, average: Model) -> None:
        """Updates the moving average, with Adam's bias correction to drop the initial weights."""
        decay, model = self.settings.average, self.objective.model
        fraction = (1 - decay) / (1 - decay ** self.averaged_steps.add_(1))
        for averaged, current in zip(average.parameters(), model.parameters(), strict=True):
            averaged.lerp_(current, fraction)
        for (name, buffer), latest in zip(average.named_buffers(), model.buffers(), strict=True):
            # BatchNorm's latest statistics would not fit the averaged weights.
            if name.endswith(("running_mean", "running_var")):
                buffer.lerp_(latest, fraction)
            else:
                buffer.copy_(latest)

    def require_finite(self) -> None:
        """Raises `Diverged` if a loss or a weight is NaN or infinite. It waits for a GPU."""
        largest = [parameter.detach().abs().max() for parameter in self.parameters()]
        losses = (self.losses.means().get(name, 0) for name in ("loss", "loss_critic"))
        is_finite = all(map(math.isfinite, losses)) and torch.stack(largest).isfinite().all()
        _require_finite(bool(is_finite), self.epoch + 1)

    def measure(self) -> traces.Row:
        """Returns the trace's row for the current epoch."""
        seed = self._seed(self.epoch, 1)
        with self.evaluating() as model:
            values = traces.measure(model, self.test_images, seed, self.test_labels)
        _require_finite(all(map(math.isfinite, values.values())), self.epoch)
        seconds = round(self.seconds, 3)
        return {"epoch": self.epoch, **values, "seconds": seconds, **self.losses.means()}

    def trace_last_epoch(self) -> None:
        """Ends the trace with the current epoch. A checkpoint must not hold this extra row."""
        if self.trace[-1]["epoch"] != self.epoch:
            self.trace.append(self.measure())

    @contextmanager
    def evaluating(self) -> Iterator[Model]:
        """Yields `model` in evaluation mode, without the compilation that training may use."""
        with torch.compiler.set_stance("force_eager") if self.settings.compile else nullcontext():
            yield self.model.eval()

    def snapshot(self) -> dict[str, Tensor]:
        """Returns the weights and the optimisers' state by name, without copying them."""
        tensors = {f"module/{key}": tensor for key, tensor in self.state_dict().items()}
        for name, optimiser in self.optimisers.items():
            tensors |= {f"{name}/{key}": t for key, t in optimizers.state_of(optimiser).items()}
        if self.steps:
            tensors["random/cpu"] = torch.get_rng_state()
            if self.device.type == "cuda":
                tensors["random/cuda"] = torch.cuda.get_rng_state()
        return tensors

    def progress(self) -> dict[str, Any]:
        """Returns the rest of a checkpoint, as values that JSON can store."""
        state = {"seconds": self.seconds, "trace": [*self.trace], "step": self.steps}
        return state | {"losses": self.losses.state()}

    def restore(self, tensors: dict[str, Tensor], progress: dict[str, Any], epoch: int) -> None:
        """Loads a `snapshot` and its `progress`, which were taken in or at the end of `epoch`."""
        self.load_state_dict(_under("module/", tensors))
        for name, optimiser in self.optimisers.items():
            optimizers.load_state(optimiser, _under(f"{name}/", tensors))
        self.seconds, self.trace = progress["seconds"], progress["trace"]
        self.losses.load_state(progress.get("losses", {}))
        self.steps = progress.get("step", 0)
        self.epoch = epoch - 1 if self.steps else epoch
        self._mid_epoch_snapshot = tensors if self.steps else {}

    def _resume_mid_epoch(self) -> None:
        """Undoes the epoch's seeding and the second call of `begin_epoch`."""
        tensors, self._mid_epoch_snapshot = self._mid_epoch_snapshot, {}
        self.load_state_dict(_under("module/", tensors))
        torch.set_rng_state(tensors["random/cpu"])
        if self.device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"])

    def _seed(self, epoch: int, stream: int = 0) -> int:
        """Returns an epoch's seed. Training uses stream 0, and the trace stream 1."""
        entropy = np.random.SeedSequence([self.settings.seed, epoch, stream])
        return int(entropy.generate_state(1)[0])


def _new_objective(model: Model, settings: Settings) -> Objective:
    kind, name = load(settings.objective_code), settings.objective.name
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise InputError(f"{name} must be a subclass of rsvae.objectives.Objective or Transport")
    options = settings.objective.options
    try:
        inspect.signature(kind).bind(model, settings, **options)
    except TypeError as error:
        raise InputError(f"{name}: {error}. Options are arguments of its __init__") from None
    objective = kind(model, settings, **options)
    if settings.critic_steps > 1 and objective.critic is None:
        raise InputError(f"critic_steps must be 1, as {name} has no critic")
    return objective


def _compile(model: Model) -> None:
    """Compiles the trunk and the decoder in place, so their weights keep their names."""
    # Earlier runs in this process would count towards torch's limit on recompilations.
    torch.compiler.reset()
    for network in (model.decoder, *([model.encoder.trunk] if model.encoder else [])):
        # Static shapes, so that a batch's kernels do not depend on which batches came before.
        network.forward = torch.compile(network.forward, dynamic=False)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _require_finite(is_finite: bool, epoch: int) -> None:
    if not is_finite:
        raise Diverged(
            f"the loss or the weights became NaN or infinite in epoch {epoch}. The last good "
            "checkpoint is kept. Try a lower learning_rate or weight",
            epoch,
        )
