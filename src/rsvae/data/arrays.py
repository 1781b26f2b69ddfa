"""Images in NumPy's .npy and .npz files. Pickled objects are never loaded."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from rsvae.data import pictures
from rsvae.data.array_labels import find_labels, number_classes
from rsvae.data.collection import Collection, Indices, Reading, Size
from rsvae.data.levels import FLOATS, Array, Depth, Levels, to_bytes
from rsvae.data.split_names import find_split, part_word
from rsvae.data.wording import some_of
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.pixels import Pixels

SUFFIXES = (".npy", ".npz")
CHANNELS = (1, 3, 4)


def open_file(path: Path, reading: Reading) -> Collection:
    """An .npy is mapped, not read. An .npz holds one array of images, or one for each part."""
    name, content = str(path), _load(path)
    if isinstance(content, np.ndarray):
        return open_arrays(name, {"": content}, {}, reading.size, reading.white)
    images = {key: array for key, array in content.items() if array.ndim >= 3}
    if len(images) != 1 and not (all(map(part_word, images)) and find_split(name, images)):
        found = some_of([f"{key} {array.shape}" for key, array in content.items()])
        raise InputError(
            f"{path} must hold one array of images, or arrays named for train and test, "
            f"but has: {found}"
        )
    label_keys = find_labels(name, content, images)
    labels = {key: content[label_key] for key, label_key in label_keys.items()}
    unused = [key for key in content if key not in images and key not in label_keys.values()]
    collection = open_arrays(name, images, labels, reading.size, reading.white)
    return replace(collection, passed_over=_mention(unused))


def open_arrays(
    name: str,
    images: dict[str, Array],
    labels: dict[str, Array],
    size: Size | None,
    white: float | None = None,
) -> Collection:
    """Arrays of images by name. Those that have labels have them under the same name."""
    arrays = [_channels_first(name, array) for array in images.values()]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise InputError(f"{name} has images of different shapes: {[a.shape for a in arrays]}")
    starts = np.cumsum([0, *map(len, arrays)])
    _, stored_channels, *stored_size = arrays[0].shape
    channels, size = min(stored_channels, 3), size or (stored_size[0], stored_size[1])
    levels = _levels(name, arrays, white)

    def read(members: Indices) -> Pixels:
        pixels = np.empty((len(members), channels, *size), np.uint8)
        for array, start in zip(arrays, starts, strict=False):
            rows = np.flatnonzero((members >= start) & (members < start + len(array)))
            its_white = levels.white(_depth(array))
            if len(rows) and array.shape[1:] == pixels.shape[1:]:
                pixels[rows] = to_bytes(name, array[members[rows] - start], its_white)
                continue
            for row in rows:  # One by one, since they may be far larger than what they become.
                image = to_bytes(name, array[members[row] - start], its_white)
                layers = image[0] if channels == 1 else image.transpose(1, 2, 0)
                pixels[row] = pictures.fitted(Image.fromarray(layers), channels, size)
        return pixels

    members = np.arange(starts[-1])
    whole = Collection(name, (channels, *size), members, read, *number_classes(images, labels))
    if split := find_split(name, images):
        train, test = split
        members_of = dict(zip(images, np.split(members, starts[1:-1]), strict=True))
        return replace(
            whole,
            parts={"train": members_of[train], "test": members_of[test]},
            split_origin=f"from {train} and {test}",
            outside_split=_mention([key for key in images if key not in split]),
        )
    return whole


def _load(path: Path) -> Array | dict[str, Array]:
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return content
        with content:
            size = sum(member.file_size for member in content.zip.filelist)
            require_memory(str(path), size, "save the images as an .npy, which is read in pieces")
            return {key: np.asarray(array) for key, array in content.items()}
    except InputError:
        raise
    except MemoryError as error:  # An array's header can claim more than the archive does.
        raise InputError(f"{path} does not fit in memory: {error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut off, is not a NumPy file, or holds pickled objects, which are never "
            f"loaded ({str(error).split('.')[0]})"
        ) from None


def _channels_first(name: str, array: Array) -> Array:
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds {array.dtype}, not pixels")
    if array.ndim == 3 and array.size and min(array.shape[1:]) > max(CHANNELS):
        return array[:, None]
    if array.ndim == 4 and array.size:
        first, last = array.shape[1] in CHANNELS, array.shape[3] in CHANNELS
        if first != last:
            return array if first else array.transpose(0, 3, 1, 2)
    raise InputError(
        f"{name} has shape {array.shape}, which is not clearly (n, height, width), "
        "(n, channels, height, width) or (n, height, width, channels) with 1, 3 or 4 channels"
    )


def _depth(array: Array) -> Depth:
    if array.dtype.kind == "b":
        return Depth(1, 1)
    return FLOATS if array.dtype.kind == "f" else Depth(255, np.iinfo(array.dtype).max)


def _levels(name: str, arrays: list[Array], white: float | None) -> Levels:
    levels = Levels(name, white)
    if white is not None:
        return levels
    for array in arrays:
        depth = _depth(array)
        levels.see(depth, array[0])
        # Bytes are always in range, so one bright image spares a pass over a large file.
        if array.dtype != np.uint8 or levels.in_doubt(depth):
            extremes = np.array([array.min(), array.max()])
            to_bytes(name, extremes, depth.white)  # A refusal then names the whole range.
            levels.see(depth, extremes)
    levels.refuse_if_dark()
    return levels


def _mention(keys: list[str]) -> tuple[str, ...]:
    return tuple(f"the array {key}" for key in keys)
