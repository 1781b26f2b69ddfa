"""Training with CUDA graphs, features and distances, beside the peers on the same GPU."""

from functools import partial

import torch

from benchmarks import distances, features, peers
from benchmarks.timing import Work, race, report, report_ratio
from benchmarks.training import CIFAR_BATCHES, our_epoch
from rsvae.distances import radon_sobolev

IMAGES = 1024


def warmed(work: Work) -> Work:
    """The first call loads kernels and captures graphs."""
    work()
    return work


def graphed(name: str, dataset: str = "mnist") -> Work:
    return warmed(our_epoch(name, dataset, cuda_graphs=True))


def run() -> None:
    if not torch.cuda.is_available():
        report("The GPU's figures", "", "", "", "need a GPU")
        return
    rivals = partial(graphed, "rs"), partial(our_epoch, "rs"), peers.usual_mnist_epoch
    (ours, _), (plain, _), (usual, _) = race(*rivals, rounds=3)
    report_ratio("MNIST epoch of `rs`", ours, "the usual loop", usual)
    report_ratio("The same without CUDA graphs", plain, "the usual loop", usual)

    layers = partial(peers.default_layout_epoch, 391 * CIFAR_BATCHES)
    (ours, _), (peer, _) = race(partial(graphed, "rs", "cifar10"), layers, rounds=7)
    report_ratio(f"{CIFAR_BATCHES} of CIFAR-10's 128 batches", ours, "torch's layers", peer)

    own = (partial(features.our_features, name, IMAGES) for name in ("float32", "bfloat16"))
    theirs = partial(features.pytorch_fid_features, IMAGES)
    (ours, _), (in_bfloat16, _), (peer, _) = race(*own, theirs, rounds=3)
    report_ratio(f"Inception features of {IMAGES} images", ours, "pytorch-fid", peer)
    report_ratio("The same in bfloat16", in_bfloat16, "pytorch-fid", peer)

    (ours, _), (peer, _) = race(
        partial(graphed, "vae"), partial(peers.pythae_epoch, "vae"), rounds=3
    )
    report_ratio("MNIST epoch of `vae`", ours, "pythae", peer)

    for shape in (16384, 64), (469, 8):
        ours, peer = distances.seconds(shape, radon_sobolev, distances.geomloss_energy, repeats=5)
        report_ratio(distances.label("Exact RS to N(0, I)", shape), ours, "geomloss energy", peer)
