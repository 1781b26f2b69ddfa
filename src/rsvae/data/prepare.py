"""A dataset as the workflow keeps it: two arrays of images, the labels, and a summary."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsvae import files
from rsvae.config import DataSettings
from rsvae.data import export
from rsvae.data.collection import MOST_TEST_IMAGES, Collection, require_memory
from rsvae.data.sources import open_images
from rsvae.settings import check_sides


def prepare(settings: DataSettings, folder: Path, data_dirs: Sequence[Path]) -> None:
    images = open_images(settings.source, settings.size, data_dirs=data_dirs, to_load=True)
    check_sides(*images.shape[1:])
    train, test = images.split(settings.split_seed, settings.holdout)
    require_memory(images.name, (len(train) + len(test)) * int(np.prod(images.shape)))
    export.save(train.batches(), len(train), folder / "train.npy")
    export.save(test.batches(), len(test), folder / "test.npy")
    with files.replacing(folder / "labels.npy") as partial:
        labels = np.full(len(train), -1) if images.labels is None else images.labels[train.members]
        np.save(partial, labels)
    summary = {
        "shape": images.shape,
        "train_images": len(train),
        "test_images": len(test),
        "traced_images": min(len(test), MOST_TEST_IMAGES),
        "random_image_error": random_image_error(open_images(folder / "test.npy")),
    }
    files.write_json(folder / "summary.json", summary)


def random_image_error(images: Collection) -> float:
    """Mean squared distance between two of the images: twice the pixels' summed variance."""
    total, squares = np.zeros(images.shape), 0.0
    for batch in images.batches():
        total += batch.sum(0)
        squares += np.square(batch, dtype=np.float64).sum()
    return float(2 * (squares / len(images) - np.square(total / len(images)).sum()) / 255**2)
