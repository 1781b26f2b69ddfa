"""Loads a source's training and test images, and writes them to files for the workflow."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rsvae.data.collection import Collection, Labels, Size, announce, require_image_memory
from rsvae.data.sources import open_images
from rsvae.util import files, pixels
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk
from rsvae.util.pixels import Pixels
from rsvae.util.sizes import MAX_TEST_IMAGES, check_sides


@dataclass(frozen=True)
class LoadedSplit:
    train: Pixels
    test: Pixels
    train_labels: Labels
    test_labels: Labels
    read: dict[str, Any]
    """The line that says what was read, and its facts."""

    def hashes(self) -> dict[str, str]:
        """Returns the SHA-256 of both sets of images, and that of both sets of labels."""
        return {
            "data_sha256": pixels.sha256(self.train, self.test),
            "labels_sha256": pixels.sha256(self.train_labels, self.test_labels),
        }


def load_split(
    source: str,
    *,
    size: int | Size | None = None,
    white: float | None = None,
    split_seed: int = 0,
    holdout: int = 0,
    data_dirs: Sequence[Path] = (),
) -> LoadedSplit:
    """Loads the shuffled training and test images, and prints a line that says what was read.

    `split_seed` and `holdout` go to `Collection.split`, and the other arguments to `open_images`.
    """
    if size is not None:  # Fail before any time is spent on resizing.
        check_sides(*np.broadcast_to(size, 2))
    images = open_images(
        source, size, white=white, data_dirs=data_dirs, to_load=True, to_split=True
    )
    check_sides(*images.shape[1:])
    train, test = images.split(split_seed, holdout)
    require_image_memory(images.name, len(train) + len(test), images.shape)
    train_pixels, test_pixels = train.load(), test.load()
    copies = _count_copies(train_pixels, test_pixels)
    if copies == len(test):
        raise InputError(
            f"all {copies:,} test images of {images.name} ({test.selection}) are copies of "
            "training images, so no score would mean anything: remove the copies"
        )
    read = announce(train, test, copies)
    return LoadedSplit(train_pixels, test_pixels, train.labels(), test.labels(), read)


def prepare(
    *,
    images: Path,
    test_images: Path,
    labels: Path,
    test_labels: Path,
    summary: Path,
    **source: Any,
) -> None:
    """Writes the four .npy files and the JSON summary. `source` holds `load_split`'s arguments."""
    split = load_split(**source)
    require_disk(source["source"], split.train.nbytes + split.test.nbytes, images.parent)
    for path, array in (
        (images, split.train),
        (test_images, split.test),
        (labels, split.train_labels),
        (test_labels, split.test_labels),
    ):
        with files.replacing(path) as partial:
            np.save(partial, array)
    facts = {
        "shape": split.train.shape[1:],
        "train_images": len(split.train),
        "test_images": len(split.test),
        "traced_images": min(len(split.test), MAX_TEST_IMAGES),
        "random_image_error": random_image_error(open_images(test_images, white=255)),
        **split.hashes(),
        "read": split.read,
    }
    files.write_json(summary, facts)


def random_image_error(images: Collection) -> float:
    """Returns the mean squared distance between two random images: twice the total variance."""
    total, squares = np.zeros(images.shape), 0.0
    for batch in images.batches():
        total += batch.sum(0)
        squares += np.square(batch, dtype=np.float64).sum()
    return float(2 * (squares / len(images) - np.square(total / len(images)).sum()) / 255**2)


def _count_copies(train: Pixels, test: Pixels) -> int:
    """Returns how many test images are identical to a training image."""
    trained_on = {hashlib.sha256(image.data).digest() for image in train}
    return sum(hashlib.sha256(image.data).digest() in trained_on for image in test)
