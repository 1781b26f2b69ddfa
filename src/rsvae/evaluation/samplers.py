"""Samples from codes other than N(0, I)'s. Each sampler starts from the training images' codes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rsvae.config.paths import TRAINING_CODES, WEIGHTS
from rsvae.config.registry import SAMPLERS
from rsvae.models.model import Model, to_bytes
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress

# The codes that a run keeps, unless more are to be reconstructed.
KEPT_CODES = 10_000


def sampled(
    model: Model, sampler: str, training_codes: Tensor, count: int, seed: int
) -> Iterator[Pixels]:
    sizes = [min(model.batch_size, count - done) for done in range(0, count, model.batch_size)]
    draw, done = load(SAMPLERS[sampler].code), 0
    with progress("sampling", count, transient=True) as report:
        for codes in draw(training_codes, sizes, torch.Generator().manual_seed(seed)):
            yield to_bytes(model.decode(codes)).cpu().numpy()
            report(done := done + len(codes), "")


def replayed(codes: Tensor, sizes: list[int], generator: torch.Generator) -> Iterable[Tensor]:
    """The codes themselves, none of them twice. Decoded, they are reconstructions."""
    if sum(sizes) > len(codes):
        raise InputError(f"{sum(sizes):,} reconstructions need as many codes, not {len(codes):,}")
    chosen = torch.randperm(len(codes), generator=generator)[: sum(sizes)]
    return torch.split(codes[chosen], sizes)


def write_training_codes(
    model: Model, run: Path, images: Pixels, out: Path, least: int = 0
) -> None:
    """Of the first images, which are a random choice since the set was shuffled. A GAN has none."""
    codes = torch.empty(0, model.latent_dim)
    if model.encoder is not None:
        codes = model.encode(images[: max(KEPT_CODES, least)]).cpu()
    with files.replacing(out) as partial:
        np.savez(partial, codes=codes.numpy(), weights_sha256=files.sha256(run / WEIGHTS))


def read_training_codes(run: Path) -> Tensor:
    """Never those of earlier weights, which a run that was trained further may still hold."""
    if (run / TRAINING_CODES).exists():
        with np.load(run / TRAINING_CODES) as kept:
            if kept["weights_sha256"] == files.sha256(run / WEIGHTS):
                return torch.from_numpy(kept["codes"])
    raise InputError(f"{run} has no codes of its training images: name those with --data SOURCE")
