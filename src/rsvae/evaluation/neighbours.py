"""Writes nearest.npz: the memorisation score, and some samples beside their nearest images."""

from pathlib import Path

import numpy as np

from rsvae.metrics.memorisation import memorisation
from rsvae.util import files
from rsvae.util.sizes import MAX_TEST_IMAGES

SHOWN = 10


def write_nearest(
    *, samples: Path, images: Path, test_images: Path, nearest: Path, mirrored: bool = False
) -> None:
    """Writes the memorisation of `samples`, with its 95% interval, to `nearest`.

    The file also holds the first samples and the likeliest copies, each with its nearest
    training image. A likely copy is near a training image and far from every test image.
    """
    generated = np.load(samples, "r")[:MAX_TEST_IMAGES]
    training, test = np.load(images, "r"), np.load(test_images, "r")
    result = memorisation(generated, training, test, mirrored=mirrored)
    likeliest_copies = (result.training.distances / result.test.distances).argsort(stable=True)
    shown = np.concatenate([np.arange(len(generated))[:SHOWN], likeliest_copies[:SHOWN]])
    with files.replacing(nearest) as partial:
        np.savez_compressed(
            partial,
            memorisation=result.score,
            memorisation_low=result.low,
            memorisation_high=result.high,
            count=len(generated),
            samples=generated[shown],
            training_images=training[result.training.indices.numpy()[shown]],
        )
