"""The pictures in one image file, as a viewer shows them."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from rsvae.data.collection import Size
from rsvae.data.formats import readable_formats
from rsvae.data.levels import BYTES, FLOATS, UPPER_BYTES, Array, Depth, to_bytes
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels

Tag = ExifTags.Base
QUARTER_TURNS = (5, 6, 7, 8)  # Of the EXIF orientations.
PREVIEW_OR_MASK = 0b101  # Of a TIFF page's NewSubfileType.
WHITE_IS_ZERO = 0  # Of its PhotometricInterpretation.
DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, IndexError, RuntimeError),
    *(struct.error, Image.DecompressionBombError),
)


class Picture:
    """One picture of an open file. Its pixels are decoded only when they are asked for."""

    def __init__(self, image: Image.Image, name: str) -> None:
        self.image, self.name = image, name
        # Pillow forgets how the pixels were packed once it has decoded them.
        tiles = getattr(image, "tile", None)
        self.packing = str(tiles[0].args) if tiles else ""
        self.tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
        self.is_deep = image.mode.startswith(("I", "F"))
        self.depth = self._depth()
        self.channels = 1 if self._is_grey() else 3

    def size(self) -> Size:
        """The upright (height, width)."""
        image = self.image
        # Pillow turns a TIFF by itself, and already reports its upright size.
        turned = not self.tags and image.getexif().get(Tag.Orientation) in QUARTER_TURNS
        return image.size if turned else (image.height, image.width)

    def values(self) -> Array:
        """As they are stored, without transparency."""
        if self.is_deep:
            return np.asarray(self.image)
        return np.asarray(self.image.convert("RGBA"))[..., :3]

    def pixels(self, size: Size, white: float) -> Pixels:
        """Upright, on a white page, and fitted to `size`."""
        ImageOps.exif_transpose(self.image, in_place=True)
        return fitted(self._in_bytes(white), self.channels, size)

    def _in_bytes(self, white: float) -> Image.Image:
        image = self.image
        clear = image.info.get("transparency")
        if self.is_deep:  # Pillow's own conversion would clip these at 255.
            values = self.values()
            levels = to_bytes(self.name, values, white)
            if self.tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
                levels = 255 - levels
            if clear is not None:
                levels[values == clear] = 255
            return Image.fromarray(levels)
        if clear is not None and self.depth.upper_bytes:
            raise ValueError("16-bit colour with a transparent colour; save it with alpha instead")
        if clear is not None and self.packing in ("L;2", "L;4"):
            # Pillow stretches the pixels to 8 bits, but not the transparent one.
            most = 2 ** int(self.packing[-1]) - 1
            image.info["transparency"] = (clear & most) * 255 // most
        if white == 255:
            return image
        layers = np.array(image.convert("RGBA"))
        layers[..., :3] = to_bytes(self.name, layers[..., :3], white)
        return Image.fromarray(layers)

    def _depth(self) -> Depth:
        bits = self.tags.get(Tag.BitsPerSample, (0,))[0]
        if self.image.mode == "F":
            return FLOATS
        if self.is_deep:
            return Depth(2**12 - 1, 2**12 - 1) if bits == 12 else Depth(2**16 - 1, 2**32 - 1)
        return UPPER_BYTES if bits == 16 or re.search(";16[BL]", self.packing) else BYTES

    def _is_grey(self) -> bool:
        if self.image.mode in ("P", "PA"):
            colours = np.reshape(self.image.getpalette() or [], (-1, 3))
            return bool((colours == colours[:, :1]).all())
        return Image.getmodebase(self.image.mode) == "L"


class ImageFile:
    """A TIFF has a picture on each page. Of any other file, the first frame counts."""

    def __init__(self, image: Image.Image, name: str) -> None:
        self.image, self.name = image, name

    def frames(self) -> list[int]:
        if not isinstance(self.image, TiffImageFile):
            return [0]
        pages = range(self.image.n_frames)
        kinds = [self.picture(page).tags.get(Tag.NewSubfileType, 0) for page in pages]
        return [page for page in pages if not kinds[page] & PREVIEW_OR_MASK] or [0]

    def has_other_frames(self, frames: list[int]) -> bool:
        if isinstance(self.image, TiffImageFile):
            return self.image.n_frames > len(frames)
        return getattr(self.image, "is_animated", False)

    def picture(self, frame: int) -> Picture:
        if isinstance(self.image, TiffImageFile):
            self.image.seek(frame)
        return Picture(self.image, self.name)


@contextmanager
def opened(path: str, name: str) -> Iterator[ImageFile]:
    try:
        # Given a path, Pillow would map a turned TIFF into memory with its sides swapped.
        with open(path, "rb") as file:  # noqa: PTH123
            yield ImageFile(Image.open(file, formats=readable_formats()), name)
    except InputError:
        raise
    except DAMAGE as error:
        reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"cannot read {name}: {reason}") from None


def fitted(image: Image.Image, channels: int, size: Size) -> Pixels:
    """On white, resized to cover `size` and cropped to it, with channels first."""
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = image.convert(mode)
    if image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)
    return np.ndarray((*size, channels), np.uint8, image.tobytes()).transpose(2, 0, 1)
