"""Draws latents from the prior N(0, I) or from another sampler, and decodes them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.config.registry import PRIOR, SAMPLERS
from rsvae.models.model import Model, to_bytes
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels, joined
from rsvae.util.progress import with_progress

# How many training images are encoded for the samplers, unless more samples are asked for.
TRAINING_LATENTS = 10_000


class Latents(NamedTuple):
    """Latents (n, latent_dim), and their labels (n,) if the model is conditional."""

    values: Tensor
    labels: Tensor | None = None

    def rows(self, chosen: Tensor | slice) -> "Latents":
        return Latents(self.values[chosen], None if self.labels is None else self.labels[chosen])


def sample_batches(
    model: Model,
    count: int,
    seed: int,
    sampler: str = PRIOR,
    latents: Latents | None = None,
    label: int | None = None,
) -> Iterator[Pixels]:
    """Yields `count` generated images in batches, as uint8 (n, C, H, W).

    Every sampler but the prior needs `latents`, the encoded training images. A conditional model's
    images are of the class `label`, or else of all classes in the training set's proportions.
    """
    # Lazy, so that a huge `count` fails at the check for disk space and does not fill the memory.
    sizes = (min(model.batch_size, count - start) for start in range(0, count, model.batch_size))
    generator = torch.Generator().manual_seed(seed)
    if sampler == PRIOR:
        batches = (model.sample(size, label, generator=generator) for size in sizes)
    else:
        assert latents is not None
        if label is not None and latents.labels is not None:
            latents = latents.rows(latents.labels == label)
        if SAMPLERS[sampler].reuses_latents and count > len(latents.values):
            raise InputError(
                f"{count:,} reconstructions need as many encoded images, and there are "
                f"{len(latents.values):,}: lower --count, or give more images with --data SOURCE"
            )
        drawn = load(SAMPLERS[sampler].code)(latents, sizes, generator)
        batches = (model.decode(values, labels=labels) for values, labels in drawn)
    for batch in with_progress("sampling", batches, count):
        yield to_bytes(batch).cpu().numpy()


def encode_training_images(
    model: Model, images: Pixels, labels: NDArray[Any], at_least: int = 0
) -> Latents:
    """Returns the latents of the first training images. A GAN has none.

    The training set is shuffled, so its first images are a random subset. Only a conditional model
    uses `labels`.
    """
    if model.encoder is None:
        return Latents(torch.empty(0, model.latent_dim))
    rows = np.arange(min(len(images), max(TRAINING_LATENTS, at_least)))
    latents = torch.from_numpy(encode_rows(model, images, labels, rows))
    return Latents(latents, torch.tensor(labels[rows]) if model.classes else None)


def encode_rows(
    model: Model, images: Pixels, labels: NDArray[Any], rows: NDArray[np.intp]
) -> NDArray[Any]:
    """Returns the latents of `images[rows]`, which are read one batch at a time."""
    batches = (
        model.encode(images[batch], labels=labels[batch] if model.classes else None).cpu().numpy()
        for batch in np.split(rows, range(model.batch_size, len(rows), model.batch_size))
    )
    return joined(batches, len(rows))


def replayed(
    latents: Latents, sizes: Iterable[int], generator: torch.Generator
) -> Iterable[Latents]:
    """The `reconstruction` sampler: draws training latents without replacement."""
    sizes = list(sizes)
    chosen = torch.randperm(len(latents.values), generator=generator)[: sum(sizes)]
    return map(latents.rows, torch.split(chosen, sizes))
