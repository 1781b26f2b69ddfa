"""Decodes image files as a viewer shows them, to one size, channel count and pixel range."""

import itertools
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from rsvae.data import pixel_range
from rsvae.data.collection import (
    Collection,
    Indices,
    Labels,
    ReadOptions,
    Size,
    mention,
    require_image_memory,
)
from rsvae.data.pixel_range import SAMPLED_IMAGES, Array, Depth, PixelRange, to_bytes
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress
from rsvae.util.sizes import Shape

# Pillow knows these formats, but they hold data, video, or drawings that need another program.
NON_IMAGE_FORMATS = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
# Images that Pillow reads only with a plugin. They are refused, so that none goes missing.
UNREADABLE_SUFFIXES = {
    *(".avif", ".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".hdr", ".pam", ".xcf"),
    *(".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".czi", ".lif", ".lsm", ".nd2", ".ndpi", ".svs"),
    *(".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2"),
}
# The first pass caches the pixels of a set up to this size, so that its files are opened only once.
MAX_CACHED_BYTES = 2**28

Tag = ExifTags.Base
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.
PREVIEW_OR_MASK = 0b101  # Bits of a TIFF page's NewSubfileType.
WHITE_IS_ZERO = 0  # A TIFF page's PhotometricInterpretation.
DECODE_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, IndexError, RuntimeError),
    *(struct.error, Image.DecompressionBombError),
)


def open_image_files(
    name: str,
    paths: list[str],
    open_file: Callable[[int], IO[bytes]],
    labels: Labels,
    classes: tuple[str, ...],
    parts: list[str],
    options: ReadOptions,
) -> Collection:
    """Opens image files as one collection.

    `open_file(index)` opens the file that messages call `paths[index]`. That file has the label
    `labels[index]`, and `parts[index]` is "train", "test", or "" if it is in neither part.
    """
    has_split = any(parts)
    skips_outside = has_split and options.to_split
    kept = [index for index, part in enumerate(parts) if part or not skips_outside]
    files = ImageFiles(lambda file: open_file(kept[file]), name, [paths[i] for i in kept], options)
    origins = [kept[file] for file, _ in files.frames]  # A TIFF may hold several images.
    part_of_image = np.array(parts)[origins]
    split = {part: np.flatnonzero(part_of_image == part) for part in ("train", "test")}
    animated = mention("file", files.with_unused_frames)
    return Collection(
        name,
        files.shape,
        np.arange(len(origins)),
        files.read,
        labels[origins],
        classes,
        parts=split if has_split else {},
        passed_over=tuple(f"the later frames of {text}" for text in animated),
    )


class ImageFiles:
    """Reads many files as one set. A first pass over them finds the shape and the pixel range."""

    def __init__(
        self,
        open_file: Callable[[int], IO[bytes]],
        name: str,
        paths: list[str],
        options: ReadOptions,
    ) -> None:
        self.open_file, self.name, self.paths, self.options = open_file, name, paths, options
        self.range = PixelRange(name, options.white)
        self.shape: Shape = (0, 0, 0)
        self.frames: list[tuple[int, int]] = []
        """For each image, the index of its file and its page in that file."""
        self.with_unused_frames: list[str] = []
        self._cache: dict[int, Pixels] = {}
        self._free_bytes = MAX_CACHED_BYTES if options.to_load else 0
        with progress(f"reading {name}", len(paths), transient=True) as report:
            for file in range(len(paths)):
                self._scan(file)
                if file % 64 == 0:
                    report(file + 1, "")
        self.range.check()

    def read(self, indices: Indices) -> Pixels:
        pixels = np.empty((len(indices), *self.shape), np.uint8)
        uncached = []
        for row, index in enumerate(indices.tolist()):
            if index in self._cache:
                pixels[row] = self._cache[index]
            else:
                uncached.append((*self.frames[index], row))
        for file, wanted in itertools.groupby(sorted(uncached), lambda entry: entry[0]):
            with self._open(file) as image:
                for _, page, row in wanted:
                    frame = Frame(image, page, self._name(file))
                    pixels[row] = frame.pixels(self.shape[1:], self.range.white(frame.depth))
        return pixels

    def _scan(self, file: int) -> None:
        """Adds a file's first frame or, for a TIFF, every page that is no preview or mask."""
        with self._open(file) as image:
            pages, has_more = [0], getattr(image, "is_animated", False)
            if isinstance(image, TiffImageFile):
                pages = [n for n in range(image.n_frames) if _is_full_page(image, n)] or [0]
                has_more = image.n_frames > len(pages)
            if has_more:
                self.with_unused_frames.append(self.paths[file])
            for page in pages:
                frame = Frame(image, page, self._name(file))
                self._add(file, page, frame.channels, self.options.size or frame.size())
                depth = frame.depth
                if self.range.is_undecided(depth):
                    self.range.update(depth, frame.values())
                if frame.is_deep and file % (1 + len(self.paths) // SAMPLED_IMAGES) == 0:
                    self.range.sample(depth, frame.values())
                if self._free_bytes > 0 and not self.range.is_undecided(depth):
                    pixels = frame.pixels(self.shape[1:], self.range.white(depth))
                    self._cache[len(self.frames) - 1] = pixels
                    self._free_bytes -= pixels.nbytes

    def _add(self, file: int, page: int, channels: int, size: Size) -> None:
        if self.frames and size != self.shape[1:]:
            _, height, width = self.shape
            other = self._name(file) + (f", page {page + 1}," if page else "")
            raise InputError(
                f"{self._name(0)} is {width}×{height} but {other} is {size[1]}×{size[0]}: "
                "set `size` (--size) to resize and crop them"
            )
        self.frames.append((file, page))
        if channels > self.shape[0]:
            self.shape = (channels, *size)
            if len(self.paths) * math.prod(self.shape) > MAX_CACHED_BYTES:
                self._free_bytes = 0
            if self.options.to_load and not self.options.to_split:  # Training can use a memory map.
                require_image_memory(self.name, len(self.paths), self.shape)

    @contextmanager
    def _open(self, file: int) -> Iterator[Image.Image]:
        try:
            # Given a path, Pillow would memory-map a rotated TIFF with its sides swapped.
            with self.open_file(file) as stream:
                yield Image.open(stream, formats=_readable_formats())
        except InputError:
            raise
        except DECODE_ERRORS as error:
            reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
            raise InputError(f"cannot read {self._name(file)}: {reason}") from None

    def _name(self, file: int) -> str:
        return f"{self.name}/{self.paths[file]}"


class Frame:
    """One image of an open file. Its pixels are decoded only when they are needed."""

    def __init__(self, image: Image.Image, page: int, name: str) -> None:
        self.image, self.name = image, name
        if isinstance(image, TiffImageFile):
            image.seek(page)
        self.tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
        # Pillow drops the raw mode, which says how the pixels are packed, once it decodes them.
        tiles = getattr(image, "tile", None)
        self.raw_mode = str(tiles[0].args) if tiles else ""
        self.is_deep = image.mode.startswith(("I", "F"))  # Grey, with more than 8 bits.
        self.depth = self._depth()
        self.channels = 1 if self._is_grey() else 3

    def size(self) -> Size:
        """Returns the (height, width) after EXIF rotation."""
        width, height = self.image.size
        # Pillow reports a TIFF's rotated size already, and decodes a PNG to look for its EXIF tags.
        may_turn = not self.tags and width != height
        is_sideways = may_turn and self.image.getexif().get(Tag.Orientation) in SIDEWAYS
        return (width, height) if is_sideways else (height, width)

    def values(self) -> Array:
        """Returns the stored values, without the alpha channel."""
        if self.is_deep:
            return np.asarray(self.image)
        return np.asarray(self.image.convert("RGBA"))[..., :3]

    def pixels(self, size: Size, white: float) -> Pixels:
        """Returns the image as uint8 (C, H, W): upright, on a white background, and of `size`."""
        ImageOps.exif_transpose(self.image, in_place=True)
        return fit(self._to_8_bits(white), self.channels, size)

    def _to_8_bits(self, white: float) -> Image.Image:
        image = self.image
        transparent = image.info.get("transparency")
        if self.is_deep:  # Pillow's own conversion would clip these at 255.
            values = self.values()
            scaled = to_bytes(self.name, values, white)
            if self.tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
                scaled = 255 - scaled
            if transparent is not None:
                scaled[values == transparent] = 255
            return Image.fromarray(scaled)
        if transparent is not None and self.depth.truncated:
            raise ValueError("16-bit colour with a transparent colour; save it with alpha instead")
        if transparent is not None and self.raw_mode in ("L;2", "L;4"):
            # Pillow scales the pixels to 8 bits, but not the transparent value.
            max_value = 2 ** int(self.raw_mode[-1]) - 1
            image.info["transparency"] = (transparent & max_value) * 255 // max_value
        if white == 255:
            return image
        rgba = np.array(image.convert("RGBA"))
        rgba[..., :3] = to_bytes(self.name, rgba[..., :3], white)
        return Image.fromarray(rgba)

    def _depth(self) -> Depth:
        bits = self.tags.get(Tag.BitsPerSample, (0,))[0]
        if self.image.mode == "F":
            return pixel_range.FLOATS
        if self.is_deep:
            return Depth(2**12 - 1, 2**12 - 1) if bits == 12 else Depth(2**16 - 1, 2**32 - 1)
        has_16_bits = bits == 16 or ";16B" in self.raw_mode or ";16L" in self.raw_mode
        return pixel_range.TRUNCATED if has_16_bits else pixel_range.BYTES

    def _is_grey(self) -> bool:
        if self.image.mode in ("P", "PA"):
            colours = np.reshape(self.image.getpalette() or [], (-1, 3))
            return bool((colours == colours[:, :1]).all())
        return Image.getmodebase(self.image.mode) == "L"


def fit(image: Image.Image, channels: int, size: Size) -> Pixels:
    """Puts an image on white, resizes it to cover `size`, crops it, and returns it as (C, H, W)."""
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = image.convert(mode)
    if image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)
    return np.ndarray((*size, channels), np.uint8, image.tobytes()).transpose(2, 0, 1)


def is_image(path: str, source: str) -> bool:
    """Returns whether a file's suffix is an image's, and refuses one that Pillow cannot read."""
    _, dot, ending = path.rpartition(".")
    suffix = dot + ending.lower()
    if suffix in UNREADABLE_SUFFIXES and suffix not in readable_suffixes():
        raise InputError(
            f"cannot read {source}/{path}: convert the {suffix} files to PNG or TIFF, or move "
            "them away"
        )
    return suffix in readable_suffixes()


@cache
def readable_suffixes() -> frozenset[str]:
    formats = {*_readable_formats(), "MPO"}  # Pillow's JPEG reader opens MPO files.
    suffixes = Image.registered_extensions()
    return frozenset(suffix for suffix, name in suffixes.items() if name in formats)


@cache
def _readable_formats() -> tuple[str, ...]:
    """Returns Pillow's image formats. It tries them in order, so JPEG and PNG come first."""
    Image.init()
    formats = [name for name in Image.ID if name not in NON_IMAGE_FORMATS]
    return tuple(sorted(formats, key=lambda name: name not in ("JPEG", "PNG")))


def _is_full_page(image: TiffImageFile, page: int) -> bool:
    image.seek(page)
    return not image.tag_v2.get(Tag.NewSubfileType, 0) & PREVIEW_OR_MASK
