"""nearest.npz: the memorisation of a set of samples, and some beside their training images."""

from pathlib import Path

import numpy as np

from rsvae.metrics.memorisation import memorisation
from rsvae.util import files
from rsvae.util.sizes import MAX_TEST_IMAGES

SHOWN = 10


def write_nearest(*, samples: Path, images: Path, test_images: Path, nearest: Path) -> None:
    """It shows the first samples, then those most like a training image and unlike a test image."""
    generated = np.load(samples, "r")[:MAX_TEST_IMAGES]
    training, test = np.load(images, "r"), np.load(test_images, "r")
    found = memorisation(generated, training, test)
    suspect = (found.training.distances / found.test.distances).argsort(stable=True)
    shown = np.concatenate([np.arange(len(generated))[:SHOWN], suspect[:SHOWN]])
    with files.replacing(nearest) as partial:
        np.savez_compressed(
            partial,
            memorisation=found.score,
            count=len(generated),
            samples=generated[shown],
            training_images=training[found.training.places.numpy()[shown]],
        )
