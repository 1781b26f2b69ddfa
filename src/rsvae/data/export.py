"""Writes images as one sheet, an .npy, or a folder of PNG files."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk, size_on_disk
from rsvae.util.pixels import Pixels, save_batches

MAX_PER_SHEET = 10_000
MAX_SHEET_PIXELS = MAX_PER_SHEET * 128**2
SHEET_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".pbm", ".pgm", ".ppm", ".jp2", ".avif"),
}


def sheet(images: Pixels, columns: int | None = None) -> Image.Image:
    """Returns the images as one grid, with white lines between them."""
    count, channels, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, channels, height + 1, width + 1), 255, np.uint8)
    cells[:count, :, :-1, :-1] = images
    grid = cells.reshape(rows, columns, *cells.shape[1:]).transpose(0, 3, 1, 4, 2)
    return _to_pillow(grid.reshape(rows * (height + 1), columns * (width + 1), channels)[:-1, :-1])


def paired(originals: Pixels, reconstructions: Pixels) -> Pixels:
    """Interleaves the images, so that each original is followed by its reconstruction."""
    return np.stack([originals, reconstructions], axis=1).reshape(-1, *originals.shape[1:])


def save(batches: Iterable[Pixels], count: int, out: Path, columns: int | None = None) -> None:
    """Writes `count` images to `out`: an image file for a sheet, an .npy, or a new folder."""
    first, batches = _peek(batches)
    if out.suffix.lower() in SHEET_SUFFIXES:
        if count > (limit := min(MAX_PER_SHEET, MAX_SHEET_PIXELS // first[0].size)):
            raise InputError(f"a sheet takes at most {limit:,} images: write an .npy or a folder")
        with files.replacing(out) as partial:
            sheet(np.concatenate(list(batches)), columns).save(partial)
    elif out.suffix == ".npy":
        require_disk(f"an array of {count:,} images", count * first.nbytes, out.parent)
        save_batches(batches, count, out)
    elif out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"{out} must be an image file, an .npy or a folder")
    else:
        require_disk(f"a folder of {count:,} images", count * size_on_disk(first.nbytes), out)
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):  # Old and new images would be scored together.
            raise InputError(f"{out} is not empty: name a new folder")
        for index, image in enumerate(image for batch in batches for image in batch):
            _to_pillow(image.transpose(1, 2, 0)).save(out / f"{index:0{len(str(count))}}.png")


def _peek(batches: Iterable[Pixels]) -> tuple[Pixels, Iterator[Pixels]]:
    """Returns the first image, and an iterator over all the batches."""
    rest = iter(batches)
    first = next(rest)
    return first[0], itertools.chain([first], rest)


def _to_pillow(channels_last: Pixels) -> Image.Image:
    return Image.fromarray(channels_last[..., 0] if channels_last.shape[2] == 1 else channels_last)
