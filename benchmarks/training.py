"""Epochs of training."""

from functools import partial

import torch

from benchmarks import peers
from benchmarks.timing import Work, duration, race, report, report_ratio, seconds_of
from rsvae.base import runtime
from rsvae.experiment import config
from rsvae.training.loop import Training

MNIST_EPOCH_FLOP = 153e9
CIFAR_BATCHES = 8


def training_of(name: str, dataset: str = "mnist", *, cuda_graphs: bool = False) -> Training:
    device = runtime.prepare()
    images = peers.mnist() if dataset == "mnist" else peers.cifar_sized(391 * CIFAR_BATCHES)
    test_images = peers.mnist("test") if dataset == "mnist" else images
    settings = config.load().settings(dataset, name)
    return Training(settings, images, test_images, device, cuda_graphs=cuda_graphs)


def our_epoch(name: str, dataset: str = "mnist", *, cuda_graphs: bool = False) -> Work:
    return training_of(name, dataset, cuda_graphs=cuda_graphs).train_epoch


def our_trace() -> Work:
    training = training_of("rs")
    training.train_epoch()
    return training.measure


def best_product_rate() -> Work:
    """Floating-point operations a second, at the best of a few sizes of matrix."""
    matrices = [torch.randn(side, side, device=peers.DEVICE) for side in (256, 512, 1024, 2048)]

    def rate(a: torch.Tensor) -> float:
        repeats = 2048**3 // len(a) ** 3
        seconds, _ = seconds_of(lambda: [(a @ a).shape for _ in range(repeats)])
        return 2 * 2048**3 / seconds

    return lambda: max(map(rate, matrices))


def run() -> None:
    rivals = partial(our_epoch, "rs"), peers.usual_mnist_epoch, our_trace, best_product_rate
    (ours, _), (usual, _), (trace, _), (_, best) = race(*rivals, rounds=5)
    report_ratio("MNIST epoch of `rs`", ours, "the usual loop", usual)
    rate = MNIST_EPOCH_FLOP / ours
    rates = f"{rate / 1e9:.0f} GFLOP/s", "matrix products alone", f"{best / 1e9:.0f} GFLOP/s"
    report("The same epoch", *rates, f"{rate / best:.0%}")
    share = f"{trace / (trace + 5 * ours):.1%} of a run"
    report("A trace", duration(trace), "five epochs", duration(5 * ours), share)
    if torch.cuda.is_available():
        ((graphed, _),) = race(partial(our_epoch, "rs", cuda_graphs=True), rounds=5)
        report_ratio("MNIST epoch of `rs`, CUDA graphs", graphed, "the usual loop", usual)

    for name in ("wae_mmd", "vae"):
        (ours, _), (peer, _) = race(
            partial(our_epoch, name), partial(peers.pythae_epoch, name), rounds=3
        )
        report_ratio(f"MNIST epoch of `{name}`", ours, "pythae", peer)

    plain = partial(peers.default_layout_epoch, 391 * CIFAR_BATCHES)
    (ours, _), (peer, _) = race(partial(our_epoch, "rs", "cifar10"), plain, rounds=3)
    report_ratio(f"{CIFAR_BATCHES} of CIFAR-10's 128 batches", ours, "default layout", peer)
