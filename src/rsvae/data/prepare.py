"""Splits a source into training and test images, and streams them into memory or into files."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsvae.data.arrays import open_array
from rsvae.data.collection import Collection, Labels, Size, announce
from rsvae.data.pixel_range import Array
from rsvae.data.sources import open_images, read_options
from rsvae.util import files, pixels
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk
from rsvae.util.pixels import Pixels
from rsvae.util.sizes import MAX_TEST_IMAGES, check_sides


class Prepared(NamedTuple):
    """The shuffled training and test images, in memory or as read-only memory maps."""

    images: Pixels
    test_images: Pixels
    labels: Labels
    test_labels: Labels
    summary: dict[str, Any]
    """The content of summary.json: the sizes, the hashes, and what was read."""


class Split(NamedTuple):
    """The shuffled training and test images of a source, which are read on demand."""

    train: Collection
    test: Collection

    @property
    def nbytes(self) -> int:
        return (len(self.train) + len(self.test)) * math.prod(self.train.shape)

    def hashes(self) -> dict[str, str]:
        """Returns the two hashes of summary.json, holding one batch in memory at a time."""
        digest = hashlib.sha256()
        for part in self:
            digest.update(str((len(part), *part.shape)).encode())
            for batch in part.batches_with_progress():
                digest.update(batch.data)
        labels = pixels.sha256(self.train.labels(), self.test.labels())
        return {"data_sha256": digest.hexdigest(), "labels_sha256": labels}

    def load(self) -> Prepared:
        """Reads the images into memory, and prints a line that says what was read."""
        return self._summarise(self.train.load(), self.test.load())

    def write(
        self, *, images: Path, test_images: Path, labels: Path, test_labels: Path, summary: Path
    ) -> None:
        """Streams the images into .npy files, and prints a line that says what was read."""
        require_disk(self.train.name, self.nbytes, images.parent)
        for part, path, labels_path in (
            (self.train, images, labels),
            (self.test, test_images, test_labels),
        ):
            pixels.save_batches(part.batches_with_progress(), len(part), path)
            with files.replacing(labels_path) as partial:
                np.save(partial, part.labels())
        written = self._summarise(np.load(images, "r"), np.load(test_images, "r"))
        files.write_json(summary, written.summary)

    def _summarise(self, train: Pixels, test: Pixels) -> Prepared:
        """Adds the labels and the summary to the pixels, unless every test image is a copy."""
        copies = _count_copies(train, test)
        if copies == len(test):
            raise InputError(
                f"all {copies:,} test images of {self.test.name} ({self.test.selection}) are "
                "copies of training images, so no score would mean anything: remove the copies"
            )
        labels = self.train.labels(), self.test.labels()
        summary = {
            "shape": train.shape[1:],
            "train_images": len(train),
            "test_images": len(test),
            "traced_images": min(len(test), MAX_TEST_IMAGES),
            "random_image_error": random_image_error(test),
            "data_sha256": pixels.sha256(train, test),
            "labels_sha256": pixels.sha256(*labels),
            "read": announce(self.train, self.test, copies),
        }
        return Prepared(train, test, *labels, summary)


def open_split(
    source: str | Array,
    labels: Array | None = None,
    *,
    size: int | Size | None = None,
    white: float | None = None,
    split_seed: int = 0,
    holdout: int = 0,
    data_dirs: Sequence[Path] = (),
) -> Split:
    """Opens a source, or an array of images with its `labels`, and splits it.

    `split_seed` and `holdout` go to `Collection.split`, and the other arguments to `open_images`.
    """
    if size is not None:  # Fail before any time is spent on resizing.
        check_sides(*np.broadcast_to(size, 2))
    if isinstance(source, str):
        images = open_images(
            source, size, white=white, data_dirs=data_dirs, to_load=True, to_split=True
        )
    else:
        images = open_array(source, labels, read_options(size, white))
    check_sides(*images.shape[1:])
    return Split(*images.split(split_seed, holdout))


def prepare(**arguments: Any) -> None:
    """Calls `open_split` and then `Split.write`, each with its own `arguments`."""
    paths = {name: arguments.pop(name) for name in Prepared._fields}
    open_split(**arguments).write(**paths)


def random_image_error(images: Pixels) -> float:
    """Returns the mean squared distance between two random images: twice the total variance."""
    total, squares = np.zeros(images.shape[1:]), 0.0
    for image in np.asarray(images):
        total += image
        squares += np.square(image, dtype=np.float64).sum()
    return float(2 * (squares / len(images) - np.square(total / len(images)).sum()) / 255**2)


def _count_copies(train: Pixels, test: Pixels) -> int:
    """Returns how many test images are identical to a training image."""
    unmatched = Counter(hashlib.sha256(image.data).digest() for image in np.asarray(test))
    return sum(unmatched.pop(hashlib.sha256(image.data).digest(), 0) for image in np.asarray(train))
