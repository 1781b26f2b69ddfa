"""Writes samples.npy: the generated images that a run is scored on."""

from pathlib import Path

import numpy as np

from rsvae.config.registry import PRIOR, SAMPLERS
from rsvae.evaluation import samplers
from rsvae.models.saved import load_run
from rsvae.util import runtime
from rsvae.util.pixels import save_batches


def write_samples(
    *,
    weights: Path,
    images: Path,
    samples: Path,
    sampler: str,
    count: int,
    seed: int,
    network: str,
    labels: Path | None = None,
) -> None:
    """Writes `count` samples of a trained model to `samples`, as uint8 (n, C, H, W).

    Every sampler but the prior starts from the latents of the training `images`. Reconstructions
    use each image once, so a small training set gives fewer than `count` of them. A conditional
    model needs the images' `labels`.
    """
    model = load_run(weights.parent, device=runtime.prepare("cpu"), network=network)
    latents = None
    if sampler != PRIOR:
        pixels = np.load(images, "r")
        numbers = np.load(labels) if labels else np.full(len(pixels), -1)
        latents = samplers.encode_training_images(model, pixels, numbers, count)
        if SAMPLERS[sampler].reuses_latents:
            count = min(count, len(latents.values))
    save_batches(samplers.sample_batches(model, count, seed, sampler, latents), count, samples)
