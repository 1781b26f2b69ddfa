"""A ResNet's epoch with augmentation, beside Lightning and beside its convolutions alone."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.checkouts import HERE, measure
from benchmarks.timing import Work, duration, report, report_ratio, time_in_turns
from rsvae.config.settings import Settings
from rsvae.training.loop import Training
from rsvae.util import runtime

WIDTH = 32


class Case(NamedTuple):
    side: int
    batch_size: int
    batches: int

    def images(self) -> Tensor:
        shape = (self.batches * self.batch_size, 3, self.side, self.side)
        return torch.randint(256, shape, dtype=torch.uint8)


def training_of(case: Case) -> Training:
    network, images = {"name": "resnet", "width": WIDTH}, case.images()
    values = {"network": network, "augment": ["flip", "shift"], "batch_size": case.batch_size}
    return Training(Settings.model_validate(values), images, images, runtime.prepare())


def our_epoch(case: Case) -> Work:
    return training_of(case).train_epoch


def lightning_epoch(case: Case) -> Work:
    from benchmarks.lightning_peer import AutoEncoder, fit_one_epoch

    images = case.images()
    return partial(fit_one_epoch, AutoEncoder(images, WIDTH), images, case.batch_size)


def convolutions_alone(case: Case) -> Work:
    """Returns the forward and backward pass of each convolution in an epoch, and nothing else."""
    training = training_of(case)
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        (x,) = inputs
        calls.append((layer, x.detach().requires_grad_(x.requires_grad), torch.randn_like(output)))

    layers = (one for one in training.modules() if isinstance(one, nn.Conv2d | nn.ConvTranspose2d))
    hooks = [layer.register_forward_hook(record) for layer in layers]
    training.step(training.images[: case.batch_size], True)
    for hook in hooks:
        hook.remove()

    def epoch() -> None:
        for layer, x, grad_output in calls * case.batches:
            wanted = [tensor for tensor in (x, *layer.parameters()) if tensor.requires_grad]
            torch.autograd.grad(layer(x), wanted, grad_output)

    return epoch


def whole_commands(case: Case, name: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, images = Path(temporary), case.images().numpy()
        np.save(folder / "train.npy", images)
        np.savez(folder / "split.npz", x_train=images, x_test=case.images().numpy()[:8])
        changes = (f"network={{name: resnet, width: {WIDTH}}}", "augment=[flip, shift]")
        options = [f"--set={one}" for one in (*changes, f"batch_size={case.batch_size}")]
        command = ["rsvae", "train", "--data=split.npz", "--epochs=1", "--out=run", *options]
        ours = measure(command, folder).cpu_seconds
        arguments = [str(folder / "train.npy"), str(WIDTH), str(case.batch_size)]
        peer = measure(["benchmarks.lightning_peer", *arguments], HERE).cpu_seconds
    report_ratio(f"`rsvae train`, {name}", ours, "a Lightning script", peer)


def run() -> None:
    for case in (Case(32, 64, 4), Case(128, 16, 2)):
        name = f"{case.batches} batches of {case.batch_size}×3×{case.side}×{case.side}"
        set_ups = (partial(one, case) for one in (our_epoch, lightning_epoch, convolutions_alone))
        (ours, _), (peer, _), (alone, _) = time_in_turns(*set_ups, rounds=3)
        report_ratio(f"ResNet epoch, {name}", ours, "Lightning", peer)
        share = f"{alone / ours:.0%}"
        report("The same epoch", duration(ours), "its convolutions alone", duration(alone), share)
        whole_commands(case, name)
