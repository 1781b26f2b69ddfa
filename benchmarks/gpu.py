"""Training with CUDA graphs, features and distances, beside the peers on the same GPU."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks import distances, features, peers
from benchmarks.timing import Work, report, report_ratio, time_in_turns
from benchmarks.training import CIFAR_BATCHES, our_epoch

SetUp = Callable[[], Work]
IMAGES = 1024
graphed = partial(our_epoch, cuda_graphs=True)
inception = partial(features.our_features, count=IMAGES)

# For each peer: its set-up, and the rsvae benchmarks that are compared with it.
COMPARISONS: dict[str, tuple[SetUp, dict[str, SetUp]]] = {
    "the usual loop": (
        peers.usual_mnist_epoch,
        {
            "MNIST epoch of `rs`": partial(graphed, "rs"),
            "The same without CUDA graphs": partial(our_epoch, "rs"),
        },
    ),
    "pythae": (
        partial(peers.pythae_epoch, "vae"),
        {"MNIST epoch of `vae`": partial(graphed, "vae")},
    ),
    "torch's layers": (
        partial(peers.default_layout_epoch, 391 * CIFAR_BATCHES),
        {f"{CIFAR_BATCHES} of CIFAR-10's 128 batches": partial(graphed, "rs", "cifar10")},
    ),
    "pytorch-fid": (
        partial(features.pytorch_fid_features, IMAGES),
        {
            f"Inception features of {IMAGES} images": partial(inception, "float32"),
            "The same in TF32": partial(inception, "tf32"),
            "The same in float16": partial(inception, "float16"),
            "The same in float16, compiled": partial(inception, "float16", compiled=True),
            "The same in bfloat16": partial(inception, "bfloat16"),
        },
    ),
}


def warmed(set_up: SetUp) -> Work:
    """Returns the work after one call, which loads kernels and captures graphs."""
    work = set_up()
    work()
    torch.cuda.synchronize()
    return work


def run() -> None:
    if not torch.cuda.is_available():
        report("The GPU's figures", "", "", "", "need a GPU")
        return
    set_ups: dict[str, SetUp] = {}
    for peer, (theirs, ours) in COMPARISONS.items():
        set_ups |= {peer: theirs} | ours
    results = time_in_turns(*(partial(warmed, set_up) for set_up in set_ups.values()), rounds=2)
    seconds = {name: time for name, (time, _) in zip(set_ups, results, strict=True)}
    for peer, (_, ours) in COMPARISONS.items():
        for work in ours:
            report_ratio(work, seconds[work], peer, seconds[peer])
    distances.run_on_gpu()
