"""Batches, saves and hashes images, which are uint8 arrays (n, channels, height, width)."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsvae.util import files

Pixels = NDArray[np.uint8]
# As float32, a batch of this many colour pixels takes 50 MB.
MAX_BATCH_PIXELS = 2**22


def in_batches(images: Pixels, size: int) -> Iterator[Pixels]:
    """Yields copies of `size` images at a time, or of fewer large ones, as from a memory map."""
    size = max(1, min(size, MAX_BATCH_PIXELS // (images.shape[2] * images.shape[3])))
    for start in range(0, len(images), size):
        yield np.array(images[start : start + size])


def joined(batches: Iterable[NDArray[Any]], count: int) -> NDArray[Any]:
    """Copies batches of `count` rows in all into one array, as they come.

    A list of small results would keep malloc from reusing the large blocks between them, and the
    process would grow with the size of the images.
    """
    whole, done = np.empty(0), 0
    for batch in batches:
        whole = whole if done else np.empty((count, *batch.shape[1:]), batch.dtype)
        whole[done : done + len(batch)] = batch
        done += len(batch)
    return whole


def save_batches(batches: Iterable[Pixels], count: int, out: Path) -> None:
    """Writes an .npy of `count` images, holding only one batch in memory."""
    with files.replacing(out) as partial, partial.open("wb") as file:
        for batch in batches:
            if not file.tell():
                shape = (count, *batch.shape[1:])
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(batch.tobytes())


def sha256(*arrays: NDArray[Any]) -> str:
    """Returns one SHA-256 of the arrays' shapes and values."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
