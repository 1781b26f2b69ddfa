"""Reads images and labels from NumPy's .npy and .npz files. Pickled objects are never loaded."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from rsvae.data.collection import Collection, Indices, Labels, ReadOptions, Size, short_list
from rsvae.data.image_files import fit
from rsvae.data.labels import number_classes
from rsvae.data.pixel_range import FLOATS, SAMPLED_IMAGES, Array, Depth, PixelRange, to_bytes
from rsvae.data.splits import find_split, part_word, words
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.pixels import Pixels

SUFFIXES = (".npy", ".npz")
CHANNELS = (1, 3, 4)
LABEL_WORDS = {"y", "label", "labels"}
# PyTorch's label for an unlabelled image.
IGNORE_INDEX = -100
MAX_CLASSES = 100_000


def open_file(path: Path, options: ReadOptions) -> Collection:
    """Memory-maps an .npy, or reads an .npz with one array of images or one for each part."""
    name, (arrays, pickled) = str(path), _load(path)
    if "" in arrays:
        return open_arrays(name, arrays, {}, options)
    images = {key: array for key, array in arrays.items() if array.ndim >= 3}
    if len(images) == 1:
        # With x_train and a pickled x_test, a random split must not replace the user's.
        parts = {part_word(key) for key in [*images, *pickled] if not _is_label_key(key)}
        is_usable = not any(map(part_word, images)) or len(parts - {""}) == 1
    else:
        is_usable = all(map(part_word, images)) and find_split(name, images) is not None
    if not is_usable:
        found = [f"{key} {array.shape}" for key, array in arrays.items()]
        found += [f"{key} (pickled objects, which are never loaded)" for key in pickled]
        raise InputError(
            f"{path} must hold one array of images, or arrays named for train and test, "
            f"but has: {short_list(found)}"
        )
    for array in images.values():
        _channels_first(name, array)  # Misplaced axes would otherwise be blamed on the labels.
    label_keys = _find_labels(name, arrays, images)
    labels = {key: arrays[label_key] for key, label_key in label_keys.items()}
    unused = [f"the array {key}" for key in arrays if key not in (*images, *label_keys.values())]
    unused += [f"the pickled array {key}" for key in pickled]
    return replace(open_arrays(name, images, labels, options), passed_over=tuple(unused))


def open_array(images: Array, labels: Array | None, options: ReadOptions) -> Collection:
    """Opens an array that a Python caller gave, with a label or a one-hot row for each image.

    Integer labels keep their values, because the caller will pass the same ones to the model.
    """
    name = "the array"
    _channels_first(name, images)  # Misplaced axes would otherwise be blamed on the labels.
    if labels is None:
        return open_arrays(name, {"": images}, {}, options)
    if labels.size != len(images) and not (_is_one_hot(labels) and len(labels) == len(images)):
        raise InputError(
            f"labels has shape {labels.shape}: give one for each of the {len(images):,} images"
        )
    opened = open_arrays(name, {"": images}, {"": labels}, options)
    if (numbers := _flat_labels(labels, len(images))).dtype.kind not in "iu":
        return opened
    if numbers.max() >= MAX_CLASSES:
        raise InputError(f"labels go up to {numbers.max():,}: number the classes from 0")
    classes = tuple(map(str, range(int(numbers.max()) + 1)))
    return replace(opened, source_labels=numbers.astype(np.int64).clip(-1), classes=classes)


def open_arrays(
    name: str, images: dict[str, Array], labels: dict[str, Array], options: ReadOptions
) -> Collection:
    """Joins named arrays of images. `labels` has the same key for each array that has labels."""
    arrays = [_channels_first(name, array) for array in images.values()]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise InputError(f"{name} has images of different shapes: {[a.shape for a in arrays]}")
    starts = np.cumsum([0, *map(len, arrays)])
    _, stored_channels, height, width = arrays[0].shape
    channels = min(stored_channels, 3)
    size: Size = options.size or (height, width)
    pixel_range = _pixel_range(name, arrays, options.white)

    def read(indices: Indices) -> Pixels:
        pixels = np.empty((len(indices), channels, *size), np.uint8)
        for array, start in zip(arrays, starts, strict=False):
            rows = np.flatnonzero((indices >= start) & (indices < start + len(array)))
            white = pixel_range.white(_depth(array))
            if len(rows) and array.shape[1:] == pixels.shape[1:]:
                pixels[rows] = to_bytes(name, array[indices[rows] - start], white)
                continue
            for row in rows:  # One at a time, because they may be far larger before resizing.
                image = to_bytes(name, array[indices[row] - start], white)
                channels_last = image[0] if channels == 1 else image.transpose(1, 2, 0)
                pixels[row] = fit(Image.fromarray(channels_last), channels, size)
        return pixels

    indices = np.arange(starts[-1])
    whole = Collection(name, (channels, *size), indices, read, *_number_classes(images, labels))
    if split := find_split(name, images):
        train, test = split
        indices_of = dict(zip(images, np.split(indices, starts[1:-1]), strict=True))
        return replace(
            whole,
            parts={"train": indices_of[train], "test": indices_of[test]},
            split_origin=f"from {train} and {test}",
            outside_split=tuple(f"the array {key}" for key in images if key not in split),
        )
    return whole


def _load(path: Path) -> tuple[dict[str, Array], list[str]]:
    """Returns the file's arrays by name ("" for an .npy), and the names of the pickled ones."""
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return {"": content}, []
        with content:
            size = sum(member.file_size for member in content.zip.filelist)
            require_memory(str(path), size, "save the images as an .npy, which is read in pieces")
            arrays = {}
            for key in content:
                try:
                    arrays[key] = np.asarray(content[key])
                except ValueError as error:  # NumPy has no exception of its own for a pickle.
                    if "Object arrays" not in str(error):
                        raise
            return arrays, [key for key in content if key not in arrays]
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
    """Returns a view of shape (n, channels, height, width), or refuses ambiguous axes."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds {array.dtype}, not pixels")
    shape = array.shape
    # MATLAB files, such as SVHN's, put the image axis last: (32, 32, 3, n) or (28, 28, n).
    like_svhn = array.ndim == 4 and shape[2] in CHANNELS
    like_grey_svhn = array.ndim == 3 and shape[2] > 4 * shape[1]
    if (like_svhn or like_grey_svhn) and shape[0] == shape[1] > max(CHANNELS):
        raise InputError(
            f"{name} has shape {shape}, which looks like {shape[-1]:,} images along the last "
            "axis: save them as (n, channels, height, width)"
        )
    if array.ndim == 3 and array.size and min(shape[1:]) > max(CHANNELS):
        return array[:, None]
    if array.ndim == 4 and array.size:
        first, last = shape[1] in CHANNELS, shape[3] in CHANNELS
        if first != last:
            return array if first else array.transpose(0, 3, 1, 2)
    raise InputError(
        f"{name} has shape {shape}, which is not clearly (n, height, width), "
        "(n, channels, height, width) or (n, height, width, channels) with 1, 3 or 4 channels"
    )


def _depth(array: Array) -> Depth:
    if array.dtype.kind == "b":
        return Depth(1, 1)
    return FLOATS if array.dtype.kind == "f" else Depth(255, np.iinfo(array.dtype).max)


def _pixel_range(name: str, arrays: list[Array], white: float | None) -> PixelRange:
    pixel_range = PixelRange(name, white)
    for array in arrays:
        depth = _depth(array)
        if white is None:
            pixel_range.update(depth, array[0])
        # uint8 is always in range, so one bright image saves a pass over a large file.
        if white is None and (array.dtype != np.uint8 or pixel_range.is_undecided(depth)):
            extremes = np.array([array.min(), array.max()])
            to_bytes(name, extremes, depth.white)  # So that an error gives the whole set's range.
            pixel_range.update(depth, extremes)
        if depth.max_value > 255:
            for image in array[:: 1 + len(array) // SAMPLED_IMAGES, :3]:
                pixel_range.sample(depth, image)
    pixel_range.check()
    return pixel_range


def _is_label_key(key: str) -> bool:
    # `label_names` has an entry for each class, not for each image.
    return bool(LABEL_WORDS & set(words(key))) and "names" not in words(key)


def _find_labels(name: str, arrays: dict[str, Array], images: dict[str, Array]) -> dict[str, str]:
    """Maps the key of each array of images that has labels to the key of those labels."""
    label_keys, found = [key for key in arrays if key not in images and _is_label_key(key)], {}
    for key, pixels in images.items():
        parts = (part_word(key), "") if len(images) == 1 else (part_word(key),)
        named = [k for k in label_keys if part_word(k) in parts]
        fitting = [k for k in named if len(pixels) in (arrays[k].size, *arrays[k].shape[:1])]
        if named and not fitting:
            raise InputError(
                f"{name} has {len(pixels):,} images in {key}, of shape {pixels.shape}, but "
                f"{named[0]} has shape {arrays[named[0]].shape}: put the image axis first, and "
                "give one label for each image or none"
            )
        for k in fitting:
            if arrays[k].size == len(pixels) or _is_one_hot(arrays[k]):
                found[key] = k
    return found


def _is_one_hot(labels: Array) -> bool:
    """Returns whether each row has at most one 1, and otherwise only 0, −1 or NaN."""
    if labels.ndim != 2 or labels.dtype.kind not in "buif":
        return False
    is_valid = np.isin(labels, (-1, 0, 1)) | np.isnan(labels)
    return bool(is_valid.all() and (labels == 1).sum(1).max() == 1)


def _number_classes(
    images: dict[str, Array], labels: dict[str, Array]
) -> tuple[Labels, tuple[str, ...]]:
    """Returns each image's class index, or −1 if it has no label, and the sorted class names."""
    has_entry = np.concatenate([np.full(len(x), key in labels) for key, x in images.items()])
    numbers = np.full(len(has_entry), -1, np.int64)
    if not labels:
        return numbers, ()
    flat = [_flat_labels(y, len(images[key])) for key, y in labels.items()]
    numbers[has_entry], classes = number_classes(np.concatenate(flat))
    return numbers, classes


def _flat_labels(labels: Array, count: int) -> Array:
    if labels.size == count:
        return labels.ravel()
    return np.where((labels == 1).any(1), (labels == 1).argmax(1), IGNORE_INDEX)
