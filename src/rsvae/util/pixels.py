"""Saves and hashes arrays of images, which are uint8 of shape (n, channels, height, width)."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsvae.util import files

Pixels = NDArray[np.uint8]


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
