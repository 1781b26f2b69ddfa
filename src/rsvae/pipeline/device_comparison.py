"""A few steps of a model, or some features, computed alike on any device."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rsvae.accel.cuda_graphs import EAGER_STEPS
from rsvae.config.settings import Settings
from rsvae.evaluation.extraction import Extractor
from rsvae.training.loop import Training
from rsvae.util import runtime
from rsvae.util.sizes import Shape

BATCH_SIZE = 32
# Enough for a graph of each kind of step to be captured and then replayed.
STEPS = EAGER_STEPS + 3
# At the usual rates, six steps can magnify a difference of rounding to 2% of the loss.
RATE = 1e-5


class HostNoise(TorchFunctionMode):
    """Draws random numbers on the CPU, since a GPU gives others for the same seed."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        options = dict(kwargs or {})
        if func in (torch.randn, torch.rand) and options.get("generator") is None:
            device = options.pop("device", None) or "cpu"
            return func(*args, **options).to(device)
        if func in (torch.randn_like, torch.rand_like):
            return func(args[0].new_empty(args[0].shape, device="cpu"), **options).to(
                args[0].device
            )
        return func(*args, **options)


def losses(
    settings: Settings, shape: Shape, device: str, *, graphs: bool = False, host_noise: bool = False
) -> list[float]:
    """The loss of each step, the last gradient's length, how far the weights went, and a trace."""
    chosen, images = runtime.prepare(device), _images(BATCH_SIZE * STEPS, shape)
    gentle = settings.model_copy(update={"learning_rate": RATE, "critic_learning_rate": RATE})
    training = Training(gentle, images, images, chosen, cuda_graphs=graphs)
    weights = [*training.learner.objective.parameters()]
    start = [weight.detach().clone() for weight in weights]
    turns = [False, True] if settings.critic_steps > 1 else [True]
    with HostNoise() if host_noise else nullcontext():
        batches = training.images.split(BATCH_SIZE)
        values = [training.step(batch, turn).item() for batch in batches for turn in turns]
    values.append(_length(weight.grad for weight in weights if weight.grad is not None))
    values.append(_length(now - then for now, then in zip(weights, start, strict=True)) / RATE)
    measured = training.measure()
    return values + [measured[name] for name in ("reconstruction", "rs") if name in measured]


def features(extractor: str, weights: Path, device: str, precision: str) -> Tensor:
    extract = Extractor(extractor, weights, runtime.prepare(device), precision)
    return extract([_images(4, (3, 32, 32)).numpy()], 4).values


def random_weights(extractor: str, folder: Path) -> Path | None:
    """They prove a device as well as the real ones, and need no download."""
    from rsvae.evaluation import classifier, inception

    path = folder / extractor
    torch.manual_seed(0)
    if extractor == "classifier":
        safetensors.torch.save_file(classifier.Classifier().state_dict(), path)
    elif extractor == "inception":
        network = inception.untrained()
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)  # Else the features would vanish.
        torch.save(network.state_dict(), path)
    return path if path.exists() else None


def _images(count: int, shape: Shape) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, *shape), generator=generator, dtype=torch.uint8)


def _length(tensors: Iterable[Tensor]) -> float:
    return float(torch.stack([tensor.detach().norm() for tensor in tensors]).norm())
