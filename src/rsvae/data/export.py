"""Images written as one sheet, as an array, or as a folder of files."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from rsvae import files
from rsvae.data.collection import Pixels
from rsvae.data.folders import SUFFIXES
from rsvae.errors import InputError

MOST_ON_A_SHEET = 10_000


def sheet(images: Pixels, columns: int | None = None) -> Image.Image:
    """The images in rows, with a white line between them."""
    count, channels, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, channels, height + 1, width + 1), 255, np.uint8)
    cells[:count, :, :-1, :-1] = images
    grid = cells.reshape(rows, columns, *cells.shape[1:]).transpose(0, 3, 1, 4, 2)
    return _picture(grid.reshape(rows * (height + 1), columns * (width + 1), channels)[:-1, :-1])


def paired(originals: Pixels, reconstructions: Pixels) -> Pixels:
    """Each original, followed by its reconstruction."""
    return np.stack([originals, reconstructions], axis=1).reshape(-1, *originals.shape[1:])


def save(batches: Iterable[Pixels], count: int, out: Path, columns: int | None = None) -> None:
    """`out` is an image file for a sheet, an .npy, or a new folder of PNG files."""
    if out.suffix.lower() in SUFFIXES:
        if count > MOST_ON_A_SHEET:
            raise InputError(f"a sheet takes {MOST_ON_A_SHEET} images: write an .npy or a folder")
        with files.replacing(out) as partial:
            sheet(np.concatenate(list(batches)), columns).save(partial)
    elif out.suffix == ".npy":
        with files.replacing(out) as partial, partial.open("wb") as file:
            for batch in batches:
                if not file.tell():
                    shape = (count, *batch.shape[1:])
                    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(batch.tobytes())
    elif out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"{out} must be an image file, an .npy or a folder")
    else:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):  # Old and new images would be scored together.
            raise InputError(f"{out} is not empty")
        for index, image in enumerate(image for batch in batches for image in batch):
            _picture(image.transpose(1, 2, 0)).save(out / f"{index:0{len(str(count))}}.png")


def _picture(channels_last: Pixels) -> Image.Image:
    return Image.fromarray(channels_last[..., 0] if channels_last.shape[2] == 1 else channels_last)
