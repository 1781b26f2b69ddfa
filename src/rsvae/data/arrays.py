"""Images in NumPy's .npy and .npz files. Pickled objects are never loaded."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rsvae.data import collection, pictures
from rsvae.data.collection import Collection, Indices, Pixels, Size
from rsvae.errors import InputError

Array = NDArray[Any]
CHANNELS = (1, 3, 4)


def open_file(path: Path, size: Size | None) -> Collection:
    """An .npy is mapped, not read. An .npz holds one array of images, or one for each part."""
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return open_arrays(str(path), {"": content}, {}, size)
        with content:
            collection.require_memory(str(path), sum(f.file_size for f in content.zip.filelist))
            arrays = dict(content)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut off, is not a NumPy file, or holds pickled objects, which are never "
            f"loaded ({str(error).split('.')[0]})"
        ) from None
    images = {key: array for key, array in arrays.items() if array.ndim >= 3}
    by_part = {_part_of(key): array for key, array in images.items()}
    splits = len(by_part) == len(images) and "" not in by_part
    if not images or not (len(images) == 1 or splits):
        found = ", ".join(f"{key} {array.shape}" for key, array in arrays.items())
        raise InputError(
            f"{path} must hold one array of images, or arrays named for train and test, "
            f"but has: {found}"
        )
    labels = {
        _part_of(key): array.ravel()
        for key, array in arrays.items()
        if {"y", "label", "labels"} & set(_words(key))
    }
    return open_arrays(str(path), by_part, labels, size)


def open_arrays(
    name: str, images: dict[str, Array], labels: dict[str, Array], size: Size | None
) -> Collection:
    """Arrays of images and of labels, each under the name of its part."""
    arrays = [_channels_first(name, array) for array in images.values()]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise InputError(f"{name} has images of different shapes: {[a.shape for a in arrays]}")
    starts = np.cumsum([0, *map(len, arrays)])
    _, stored_channels, *stored_size = arrays[0].shape
    channels, size = min(stored_channels, 3), size or (stored_size[0], stored_size[1])

    def read(members: Indices) -> Pixels:
        pixels = np.empty((len(members), *arrays[0].shape[1:]), np.uint8)
        for array, start in zip(arrays, starts, strict=False):
            inside = (members >= start) & (members < start + len(array))
            pixels[inside] = _as_bytes(name, array[members[inside] - start])
        if pixels.shape[1:] == (channels, *size):
            return pixels
        layers = pixels[:, 0] if channels == 1 else pixels.transpose(0, 2, 3, 1)
        return np.stack([pictures.to_pixels(Image.fromarray(x), channels, size) for x in layers])

    classes = None
    if all(len(labels.get(part, ())) == len(array) for part, array in images.items()):
        classes = np.unique(np.concatenate([labels[p] for p in images]), return_inverse=True)[1]
    parts = collection.parts_named(np.repeat(list(images), np.diff(starts)))
    return Collection(name, (channels, *size), np.arange(starts[-1]), read, parts, classes)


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


def _as_bytes(name: str, array: Array) -> Array:
    if array.dtype == np.uint8 or not array.size:
        return array
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN")
    white = 255 if array.dtype.kind in "ui" else 1
    if array.min() < 0 or array.max() > white:
        raise InputError(
            f"{name} has {array.dtype} pixels from {array.min():g} to {array.max():g}, "
            "but the range must be [0, 1] for floats and [0, 255] for integers"
        )
    return np.rint(array.astype(np.float32) * (255 // white))


def _words(key: str) -> list[str]:
    return re.findall("[a-z]+", key.lower())


def _part_of(key: str) -> str:
    names = collection.TRAIN_NAMES + collection.TEST_NAMES
    return next((word for word in _words(key) if word in names), "")
