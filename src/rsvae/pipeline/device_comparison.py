"""Runs a few training steps or a feature network on one device, for `rsvae check` to compare."""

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

BATCH_SIZE, CLASSES = 32, 3
# Large images come in smaller batches, so that the CPU's steps take seconds.
BATCH_PIXELS = 32 * 64 * 64
# Enough steps to capture each CUDA graph and then replay it.
STEPS = EAGER_STEPS + 3
# At the usual learning rates, six steps can magnify a rounding difference to 2% of the loss.
LEARNING_RATE = 1e-5


class HostNoise(TorchFunctionMode):
    """Draws random numbers on the CPU, because a GPU draws different ones from the same seed."""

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
    """Trains for a few steps on random images, and returns numbers to compare between devices.

    They are each step's loss, the last gradient's norm, the norm of the change in the weights,
    and the test error and RS distance. `graphs` turns CUDA graphs on. `host_noise` draws the
    random numbers on the CPU.
    """
    size = max(4, min(BATCH_SIZE, BATCH_PIXELS // (shape[1] * shape[2])))
    chosen, images = runtime.prepare(device), _images(size * STEPS, shape)
    rates = {"learning_rate": LEARNING_RATE, "critic_learning_rate": LEARNING_RATE}
    # The reference for a compiled model is an eager one, which also needs no compiler on the CPU.
    settings = settings.model_copy(update=rates | {"compile": settings.compile and device != "cpu"})
    labels = torch.arange(len(images)) % CLASSES
    training = Training(
        settings, images, images, chosen, labels=labels, test_labels=labels, cuda_graphs=graphs
    )
    training.objective.begin_epoch(1)
    weights = [*training.objective.parameters()]
    start = [weight.detach().clone() for weight in weights]
    updates = [False, True] if settings.critic_steps > 1 else [True]
    batches = zip(images.to(chosen).split(size), labels.to(chosen).split(size), strict=True)
    with HostNoise() if host_noise else nullcontext():
        values = [training.step(x, update, y).item() for x, y in batches for update in updates]
    values.append(_norm(weight.grad for weight in weights if weight.grad is not None))
    changes = (now - then for now, then in zip(weights, start, strict=True))
    values.append(_norm(changes) / LEARNING_RATE)
    measured = training.measure()
    return values + [measured[name] for name in ("reconstruction", "rs") if name in measured]


def features(extractor: str, weights: Path, device: str, precision: str) -> Tensor:
    """Returns the extractor's features of four random images."""
    extract = Extractor(extractor, weights, runtime.prepare(device), precision)
    return extract([_images(4, (3, 32, 32)).numpy()], 4).values


def random_weights(extractor: str, folder: Path) -> Path | None:
    """Saves random weights for the extractor, to avoid a download. Returns None for DINOv2."""
    from rsvae.evaluation import classifier, inception

    path = folder / extractor
    torch.manual_seed(0)
    if extractor == "classifier":
        safetensors.torch.save_file(classifier.Classifier().state_dict(), path)
    elif extractor == "inception":
        network = inception.untrained()
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)  # Otherwise the features vanish.
        torch.save(network.state_dict(), path)
    return path if path.exists() else None


def _images(count: int, shape: Shape) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, *shape), generator=generator, dtype=torch.uint8)


def _norm(tensors: Iterable[Tensor]) -> float:
    return float(torch.stack([tensor.detach().norm() for tensor in tensors]).norm())
