"""The labels among the arrays of an .npz file."""

import numpy as np

from rsvae.data.collection import Labels
from rsvae.data.levels import Array
from rsvae.data.split_names import part_word, words
from rsvae.util.errors import InputError

LABEL_WORDS = {"y", "label", "labels"}


def find_labels(name: str, arrays: dict[str, Array], images: dict[str, Array]) -> dict[str, str]:
    """For each array of images that has labels, the key of those."""
    found = {}
    for key, pixels in images.items():
        parts = (part_word(key), "") if len(images) == 1 else (part_word(key),)
        named = [k for k in arrays if k not in images and _says_label(k) and part_word(k) in parts]
        fitting = [k for k in named if len(pixels) in (arrays[k].size, *arrays[k].shape[:1])]
        if named and not fitting:
            raise InputError(
                f"{name} has {len(pixels):,} images in {key}, but the labels in {named[0]} have "
                f"shape {arrays[named[0]].shape}: give one for each image, or leave them out"
            )
        if usable := [
            k for k in fitting if arrays[k].size == len(pixels) or _is_one_hot(arrays[k])
        ]:
            found[key] = usable[-1]
    return found


def number_classes(
    images: dict[str, Array], labels: dict[str, Array]
) -> tuple[Labels, tuple[str, ...]]:
    """A number for each image, or −1, and the classes in the order of their numbers."""
    labelled = np.concatenate([np.full(len(x), key in labels) for key, x in images.items()])
    numbers = np.full(len(labelled), -1, np.int64)
    if not labels:
        return numbers, ()
    flat = [_one_each(labels[key], len(x)) for key, x in images.items() if key in labels]
    classes, numbers[labelled] = np.unique(np.concatenate(flat), return_inverse=True)
    return numbers, tuple(map(str, classes))


def _says_label(key: str) -> bool:
    """`label_names` has an entry for each class, not for each image."""
    return bool(LABEL_WORDS & set(words(key))) and "names" not in words(key)


def _is_one_hot(labels: Array) -> bool:
    if labels.ndim != 2 or labels.dtype.kind not in "buif":
        return False
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _one_each(labels: Array, count: int) -> Array:
    return labels.ravel() if labels.size == count else np.argmax(labels, axis=1)
