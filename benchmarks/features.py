"""Inception features, and their agreement with pytorch-fid."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks import peers
from benchmarks.timing import Work, report, report_ratio, time_in_turns
from rsvae.evaluation.extraction import Extractor
from rsvae.evaluation.weights import locate
from rsvae.metrics import frechet_distance
from rsvae.util import runtime

IMAGES, ROUNDS = 50, 4


def weights() -> Path:
    return locate("inception", os.environ.get("RSVAE_FID_WEIGHTS"), peers.DATA_DIRS)


def accumulating(extract: Any, count: int) -> Work:
    """Returns work that processes the next `count` test images, and gives all features so far."""
    batches, done = iter(peers.mnist("test").split(count)), []

    def work() -> Any:
        done.append(extract(next(batches)))
        return np.concatenate(done)

    return work


def our_features(precision: str, count: int = IMAGES, compiled: bool = False) -> Work:
    extract = Extractor("inception", weights(), runtime.prepare(), precision, compiled)
    return accumulating(lambda x: extract([x.numpy()], len(x)).values, count)


def pytorch_fid_features(count: int = IMAGES) -> Work:
    from pytorch_fid import inception

    state = torch.load(weights())
    with mock.patch.object(inception, "load_state_dict_from_url", return_value=state):
        network = inception.InceptionV3().eval().requires_grad_(False).to(peers.DEVICE)

    def extract(images: torch.Tensor) -> torch.Tensor:
        colour = images.to(peers.DEVICE).expand(-1, 3, -1, -1) / 255
        # 50 is its default batch size.
        return torch.cat([network(batch)[0].flatten(1).cpu() for batch in colour.split(50)])

    return accumulating(extract, count)


def run() -> None:
    own = (partial(our_features, precision) for precision in ("float32", "bfloat16"))
    (ours, a), (in_bfloat16, c), (peer, b) = time_in_turns(
        *own, pytorch_fid_features, rounds=ROUNDS
    )
    report_ratio(f"Inception features of {IMAGES} images", ours, "pytorch-fid", peer)
    gap = np.linalg.norm(a - b, axis=1) / np.linalg.norm(b, axis=1)
    report(f"Features of {len(a)} test images", "", "pytorch-fid", "", f"within {gap.max():.0e}")
    fid = frechet_distance(*np.split(a, 2))
    peer_fid = peers.matrix_root_distance(*np.split(b.astype(np.float64), 2))
    outcome = f"within {abs(fid / peer_fid - 1):.0e}"
    report("FID between their halves", f"{fid:.4f}", "pytorch-fid", f"{peer_fid:.4f}", outcome)
    report_ratio(f"bfloat16 features of {IMAGES} images", in_bfloat16, "float32", ours)
    moved = np.linalg.norm(c - a, axis=1) / np.linalg.norm(a, axis=1)
    outcome = f"features move by {moved.min():.1%} to {moved.max():.1%}"
    bfloat16_fid = frechet_distance(*np.split(c, 2))
    report("The same FID in bfloat16", f"{bfloat16_fid:.4f}", "float32", f"{fid:.4f}", outcome)
