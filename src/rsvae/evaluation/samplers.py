"""Draws latents from the prior N(0, I) or from another sampler, and decodes them."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from rsvae.config.registry import PRIOR, SAMPLERS
from rsvae.models.model import Model, to_bytes
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress

# How many training images are encoded for the samplers, unless more samples are asked for.
TRAINING_LATENTS = 10_000


def sample_batches(
    model: Model, count: int, seed: int, sampler: str = PRIOR, latents: Tensor | None = None
) -> Iterator[Pixels]:
    """Yields `count` generated images in batches, as uint8 (n, C, H, W).

    Every sampler but the prior needs `latents`, the encoded training images.
    """
    # Lazy, so that a huge `count` fails at the check for disk space and does not fill the memory.
    sizes = (min(model.batch_size, count - start) for start in range(0, count, model.batch_size))
    generator = torch.Generator().manual_seed(seed)
    if sampler == PRIOR:
        batches = (model.sample(size, generator=generator) for size in sizes)
    else:
        assert latents is not None
        if SAMPLERS[sampler].reuses_latents and count > len(latents):
            raise InputError(
                f"{count:,} reconstructions need as many encoded images, and there are "
                f"{len(latents):,}: lower --count, or give more images with --data SOURCE"
            )
        draw = load(SAMPLERS[sampler].code)
        batches = (model.decode(drawn) for drawn in draw(latents, sizes, generator))
    done = 0
    with progress("sampling", count, transient=True) as report:
        for batch in batches:
            yield to_bytes(batch).cpu().numpy()
            done += len(batch)
            report(done, "")


def encode_training_images(model: Model, images: Pixels, at_least: int = 0) -> Tensor:
    """Returns the latents (n, latent_dim) of the first training images. For a GAN, n is 0.

    The training set is shuffled, so its first images are a random subset.
    """
    if model.encoder is None:
        return torch.empty(0, model.latent_dim)
    return model.encode(images[: max(TRAINING_LATENTS, at_least)]).cpu()


def replayed(latents: Tensor, sizes: Iterable[int], generator: torch.Generator) -> Iterable[Tensor]:
    """The `reconstruction` sampler: draws training latents without replacement."""
    sizes = list(sizes)
    chosen = torch.randperm(len(latents), generator=generator)[: sum(sizes)]
    return torch.split(latents[chosen], sizes)
