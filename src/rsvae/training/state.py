"""What the loop works on: the images, the networks, the optimizers, the trace and the counters."""

import copy
import math
from collections.abc import Iterator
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
from rsvae.objectives.augmentations import Augmentations
from rsvae.objectives.objective import new_objective
from rsvae.training import batches, optimizers, traces
from rsvae.util import runtime
from rsvae.util.errors import InputError
from rsvae.util.sizes import MAX_TEST_IMAGES


class Diverged(InputError):
    """Training produced NaN or infinite values in `epoch`."""

    def __init__(self, message: str, epoch: int = 0) -> None:  # Unpickling needs the default.
        super().__init__(message)
        self.epoch = epoch


class TrainingState(nn.Module):
    """The base class of `Training`. It seeds torch's global generators, which objectives use.

    Args:
        settings: The settings of the model, the loss and the optimizer.
        images: The training images, uint8 of shape (n, channels, height, width).
        test_images: The images on which the trace is measured.
        device: The device to train on.
        labels: The class number of each training image, or −1 if it has none. Required if
            `settings.uses_labels`.
        test_labels: The same for the test images. A conditional model requires them.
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
        self.labels = labels.to(device) if settings.uses_labels and labels is not None else None
        self.test_labels, shares = None, None
        if settings.conditional:
            assert labels is not None and test_labels is not None  # noqa: PT018
            shares = class_shares(labels, test_labels)
            self.test_labels = test_labels[:MAX_TEST_IMAGES]

        # `epoch` counts the complete epochs, and `steps` the steps since the last of them.
        self.epoch, self.steps, self.seconds = 0, 0, 0.0
        self.trace: list[traces.Row] = []
        self.losses = traces.Means(device)
        self._mid_epoch_snapshot: dict[str, Tensor] = {}

        torch.manual_seed(self._seed(0))
        _, channels, height, width = images.shape
        model = Model(settings, (channels, height, width), shares)
        self.objective = new_objective(model, settings).to(device)
        self.augment = Augmentations(settings.augment)
        self.layout = runtime.layout(device, settings.precision)
        set_layout(self.objective, self.layout)
        self.average = copy.deepcopy(model) if settings.average else None
        self.best = copy.deepcopy(model) if settings.select else None
        self.register_buffer("averaged_steps", torch.zeros((), device=device))
        if settings.compile:
            _compile(model)
        self.optimizers = optimizers.for_objective(self.objective, settings)
        self.graphs = StepGraphs() if cuda_graphs and device.type == "cuda" else None

    @property
    def model(self) -> Model:
        """The model that is measured: the moving average, if there is one."""
        return self.objective.model if self.average is None else self.average

    @property
    def selected_model(self) -> Model:
        """The model that is saved: with `select` the best so far, and otherwise `model`."""
        return self.model if self.best is None else self.best

    @property
    def selected_epoch(self) -> int:
        """The epoch that `selected_model` is from."""
        if (metric := self.settings.select) is None:
            return self.epoch
        return int(min(self.trace, key=lambda row: row[metric])["epoch"])

    # Parts of an epoch and of a step

    def _seed(self, epoch: int, stream: int = 0) -> int:
        """Returns an epoch's seed. Training uses stream 0, and the trace stream 1."""
        entropy = np.random.SeedSequence([self.settings.seed, epoch, stream])
        return int(entropy.generate_state(1)[0])

    def _begin_epoch(self) -> None:
        """Prepares the objective for the next epoch, or for the rest of an interrupted one."""
        self.train()
        self.objective.begin_epoch(self.epoch + 1)
        if not self.steps:
            self.losses.reset()
            return
        # `begin_epoch` has now run twice for this epoch, and the generators were seeded again.
        tensors, self._mid_epoch_snapshot = self._mid_epoch_snapshot, {}
        self.load_state_dict(_under("module/", tensors))
        torch.set_rng_state(tensors["random/cpu"])
        if self.device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"])

    def _network_input(self, batch: Tensor) -> Tensor:
        """Returns the uint8 batch as augmented floats in [0, 1], in the networks' memory layout."""
        return self.augment(to_unit_range(batch)).contiguous(memory_format=self.layout)

    @torch.no_grad()
    def _update_average(self) -> None:
        """Updates the moving average, if any. Adam's bias correction drops the initial weights."""
        if (average := self.average) is None:
            return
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
        """Raises `Diverged` if a loss or a weight is NaN or infinite. It synchronises the GPU."""
        means = self.losses.means()
        largest = torch.stack([parameter.detach().abs().max() for parameter in self.parameters()])
        values = [means.get("loss", 0), means.get("loss_critic", 0), largest.max().item()]
        _require_finite(values, self.epoch + 1)

    # The trace

    def record_epoch(self) -> None:
        """Adds the finished epoch to the trace if it is due, and keeps the best model so far."""
        if traces.is_traced(self.epoch) or self.settings.select:
            self.trace.append(self.measure())
        if self.best is not None and self.selected_epoch == self.epoch:
            self.best.load_state_dict(self.model.state_dict())

    def trace_last_epoch(self) -> None:
        """Ends the trace with the current epoch. A checkpoint must not hold this extra row."""
        if self.trace[-1]["epoch"] != self.epoch:
            self.trace.append(self.measure())

    def measure(self) -> traces.Row:
        """Returns the trace's row for the current epoch."""
        seed = self._seed(self.epoch, 1)
        with self.evaluating() as model:
            values = traces.measure(model, self.test_images, seed, self.test_labels)
        _require_finite([*values.values()], self.epoch)
        seconds = round(self.seconds, 3)
        return {"epoch": self.epoch, **values, "seconds": seconds, **self.losses.means()}

    @contextmanager
    def evaluating(self) -> Iterator[Model]:
        """Yields `model` in evaluation mode, with `torch.compile` turned off."""
        with torch.compiler.set_stance("force_eager") if self.settings.compile else nullcontext():
            yield self.model.eval()

    # Checkpoints

    def snapshot(self) -> dict[str, Tensor]:
        """Returns the weights and the optimizers' state by name, without copying them."""
        tensors = {f"module/{key}": tensor for key, tensor in self.state_dict().items()}
        for name, optimizer in self.optimizers.items():
            tensors |= {f"{name}/{key}": t for key, t in optimizers.state_of(optimizer).items()}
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
        for name, optimizer in self.optimizers.items():
            optimizers.load_state(optimizer, _under(f"{name}/", tensors))
        self.seconds, self.trace = progress["seconds"], progress["trace"]
        # Checkpoints of the first releases have neither of these keys.
        self.losses.load_state(progress.get("losses", {}))
        self.steps = progress.get("step", 0)
        self.epoch = epoch - 1 if self.steps else epoch
        self._mid_epoch_snapshot = tensors if self.steps else {}


def _compile(model: Model) -> None:
    """Compiles the trunk and the decoder in place, so their weights keep their names."""
    # Earlier runs in this process would count towards torch's limit on recompilations.
    torch.compiler.reset()
    for network in (model.decoder, *([model.encoder.trunk] if model.encoder else [])):
        # Static shapes, so that a batch's kernels do not depend on which batches came before.
        network.forward = torch.compile(network.forward, dynamic=False)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _require_finite(values: list[float], epoch: int) -> None:
    if not all(map(math.isfinite, values)):
        raise Diverged(
            f"the loss or the weights became NaN or infinite in epoch {epoch}. The last good "
            "checkpoint is kept. Try a lower learning_rate or weight",
            epoch,
        )
