"""Epochs of training, beside the peers."""

import math
import statistics
from functools import partial
from itertools import pairwise

import torch

from benchmarks import peers
from benchmarks.timing import Work, duration, report, report_ratio, seconds_of, time_in_turns
from rsvae.accel.matmul import matmul, suits_onednn
from rsvae.config import schema
from rsvae.training.loop import Training
from rsvae.util import runtime

MNIST_WIDTHS, MNIST_BATCH, MNIST_BATCHES = (784, 200, 200, 200, 8, 200, 200, 200, 784), 469, 128
CIFAR_BATCHES = 8


def training_of(name: str, dataset: str = "mnist", *, cuda_graphs: bool = False) -> Training:
    device = runtime.prepare()
    images = peers.mnist() if dataset == "mnist" else peers.cifar_sized(391 * CIFAR_BATCHES)
    test_images = peers.mnist("test") if dataset == "mnist" else images
    settings = schema.load().settings(dataset, name)
    return Training(settings, images, test_images, device, cuda_graphs=cuda_graphs)


def our_epoch(name: str, dataset: str = "mnist", *, cuda_graphs: bool = False) -> Work:
    return training_of(name, dataset, cuda_graphs=cuda_graphs).train_epoch


def our_trace() -> Work:
    training = training_of("rs")
    training.train_epoch()
    return training.measure


def matmul_shapes() -> list[tuple[int, int, int]]:
    """Returns (rows, inner size, columns) for each matmul in an MNIST step."""
    layers, batch = [*pairwise(MNIST_WIDTHS)], MNIST_BATCH
    forward = [(batch, inputs, outputs) for inputs, outputs in layers]
    for_inputs = [(batch, outputs, inputs) for inputs, outputs in layers[1:]]
    return forward + for_inputs + [(outputs, batch, inputs) for inputs, outputs in layers]


def matmuls_alone() -> Work:
    """Returns work that gives the seconds of an epoch's matmuls, each at its fastest."""
    runtime.prepare()

    def best(rows: int, inner: int, columns: int) -> float:
        a, b = (torch.randn(side, inner, device=peers.DEVICE) for side in (rows, columns))
        libraries = [torch.nn.functional.linear, *([matmul] if suits_onednn(a) else [])]
        ways = [partial(f, a, laid_out) for f in libraries for laid_out in (b, b.T.contiguous().T)]
        return min(statistics.median(seconds_of(way)[0] for _ in range(9)) for way in ways)

    totals = []

    def work() -> float:
        totals.append(MNIST_BATCHES * sum(best(*shape) for shape in matmul_shapes()))
        return statistics.median(totals)

    return work


def run() -> None:
    set_ups = partial(our_epoch, "rs"), peers.usual_mnist_epoch, our_trace, matmuls_alone
    (ours, _), (usual, _), (trace, _), (_, alone) = time_in_turns(*set_ups, rounds=5)
    report_ratio("MNIST epoch of `rs`", ours, "the usual loop", usual)
    gigaflop = 2 * MNIST_BATCHES * sum(map(math.prod, matmul_shapes())) / 1e9
    rate, best = (f"{gigaflop / seconds:.0f} GFLOP/s" for seconds in (ours, alone))
    report("The same epoch", rate, "its matmuls alone", best, f"{alone / ours:.0%}")
    share = f"{trace / (trace + 5 * ours):.1%} of a run"
    report("A trace", duration(trace), "five epochs", duration(5 * ours), share)

    for name in ("wae_mmd", "vae"):
        (ours, _), (peer, _) = time_in_turns(
            partial(our_epoch, name), partial(peers.pythae_epoch, name), rounds=3
        )
        report_ratio(f"MNIST epoch of `{name}`", ours, "pythae", peer)

    plain = partial(peers.default_layout_epoch, 391 * CIFAR_BATCHES)
    (ours, _), (peer, _) = time_in_turns(partial(our_epoch, "rs", "cifar10"), plain, rounds=3)
    report_ratio(f"{CIFAR_BATCHES} of CIFAR-10's 128 batches", ours, "default layout", peer)
