"""One image file, as a viewer shows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from rsvae.data.collection import Pixels, Size
from rsvae.errors import InputError

QUARTER_TURNS = (5, 6, 7, 8)  # Of the EXIF orientations.


@contextmanager
def opened(path: Path, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"cannot read {name}: {reason}") from None


def describe(picture: Image.Image) -> tuple[int, Size]:
    """The channels, and the upright (height, width)."""
    if picture.mode in ("P", "PA"):
        colours = np.reshape(picture.getpalette() or [], (-1, 3))
        grey = bool((colours == colours[:, :1]).all())
    else:
        grey = Image.getmodebase(picture.mode) == "L"
    # Pillow turns a TIFF by itself, and already reports its upright size.
    turned = picture.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
    turned = turned and picture.format != "TIFF"
    return 1 if grey else 3, picture.size if turned else (picture.height, picture.width)


def to_pixels(picture: Image.Image, channels: int, size: Size) -> Pixels:
    """Upright, on white, resized to cover `size` and cropped to it, with channels first."""
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        white = 1 if picture.mode == "F" else 2**16 - 1
        values = np.asarray(picture) / white
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"its pixels are not all between 0 and {white}")
        picture = Image.fromarray(np.rint(values * 255).astype(np.uint8))
    if picture.has_transparency_data:
        page = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(page, picture.convert("RGBA"))
    picture = picture.convert("L" if channels == 1 else "RGB")
    if picture.size != size[::-1]:
        picture = ImageOps.fit(picture, size[::-1], Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
