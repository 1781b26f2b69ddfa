"""`Collection`: the images of any source, read on demand, and the line that describes them."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.pixels import Pixels, joined
from rsvae.util.progress import with_progress
from rsvae.util.sizes import MAX_TEST_IMAGES, Shape

Indices = NDArray[np.intp]
Labels = NDArray[np.int64]
Size = tuple[int, int]

BATCH_BYTES = 2**22


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `open_images` that every kind of source needs."""

    size: Size | None = None
    white: float | None = None
    to_load: bool = False
    to_split: bool = False


@dataclass(frozen=True)
class Collection:
    """Some or all of a source's images, read on demand as uint8 (n, channels, height, width)."""

    name: str
    shape: Shape
    indices: Indices
    """Which of the source's images are in this collection."""
    read: Callable[[Indices], Pixels]
    source_labels: Labels
    """For each image of the whole source, an index into `classes`, or −1 if it has no label."""
    classes: tuple[str, ...] = ()
    parts: dict[str, Indices] = field(default_factory=dict)
    """The indices of "train" and "test", if the source has its own split."""
    split_origin: str = ""
    """Where that split comes from, as in "from train/ and test/"."""
    outside_split: tuple[str, ...] = ()
    """The folders, files or arrays whose images are in neither part."""
    passed_over: tuple[str, ...] = ()
    """Whatever else of the source was skipped, in words."""
    selection: str = "no split applied"
    """How `indices` were chosen, in words."""
    temporary_files: tuple[object, ...] = ()
    """The temporary files or folders that `read` needs. They are deleted with the collection."""

    def __len__(self) -> int:
        return len(self.indices)

    def subset(self, indices: Indices) -> "Collection":
        return replace(self, indices=indices, parts={}, outside_split=())

    def labels(self) -> Labels:
        """Returns each image's label, or −1 if it has none."""
        return self.source_labels[self.indices]

    def batches(self) -> Iterator[Pixels]:
        """Yields the images in order, about 4 MB at a time."""
        size = 1 + BATCH_BYTES // math.prod(self.shape)
        require_image_memory(self.name, size, self.shape)
        for start in range(0, len(self), size):
            yield self.read(self.indices[start : start + size])

    def batches_with_progress(self) -> Iterator[Pixels]:
        return with_progress(f"reading {self.name}", self.batches(), len(self))

    def load(self) -> Pixels:
        """Returns all the images as one array."""
        require_image_memory(self.name, len(self), self.shape)
        return joined(self.batches_with_progress(), len(self))

    def split(self, seed: int = 0, holdout: int = 0) -> tuple["Collection", "Collection"]:
        """Returns the training and test images: the source's own, or a random sixth for testing.

        Both are shuffled, because folders list their images by class and a score may use only the
        first ones. With `holdout`, that many images leave the training set and become the test set.
        """
        random = np.random.default_rng(seed)
        if self.parts:
            train, test = (random.permutation(self.parts[name]) for name in ("train", "test"))
            origin = self.split_origin
        else:
            test_size = min(max(len(self) // 6, 4), MAX_TEST_IMAGES)
            test, train = np.split(random.permutation(self.indices), [test_size])
            origin = f"drawn with split_seed {seed}"
        if holdout:
            test, train = np.split(train, [holdout])
            origin += f", with {holdout:,} training images held out in place of the test images"
        if min(len(train), len(test)) < 4:
            raise InputError(
                f"{self.name} gives {len(train)} training and {len(test)} test images "
                f"({origin}), and each needs at least 4"
            )
        return self._as_part(train, origin), self._as_part(test, origin)

    def part(self, name: str) -> "Collection":
        """Returns the "train" or "test" images of the default split, in the source's order."""
        if self.parts:
            images = self._as_part(self.parts[name], self.split_origin)
        else:
            train, test = self.split()
            images = train if name == "train" else test
        return replace(images, name=f"{self.name}:{name}", indices=np.sort(images.indices))

    def _as_part(self, indices: Indices, origin: str) -> "Collection":
        passed_over = (*self.outside_split, *self.passed_over)
        return replace(self.subset(indices), selection=f"split {origin}", passed_over=passed_over)


def require_image_memory(name: str, count: int, shape: Shape) -> None:
    advice = "set a smaller `size` (--size), or use fewer images"
    require_memory(name, count * math.prod(shape), advice)


def announce(images: Collection, test: Collection | None = None, copies: int = 0) -> dict[str, Any]:
    """Prints one line on stderr that says what was read, and returns summary.json's `read`.

    For a split, `copies` is the number of `test` images that are also among the training `images`.
    """
    labels, amount = images.labels(), counted(len(images), "image")
    if test is not None:
        labels = np.concatenate([labels, test.labels()])
        amount = f"{len(images):,} training and {len(test):,} test images"
    classes = [images.classes[label] for label in np.unique(labels[labels >= 0])]
    unlabelled = int((labels < 0).sum())
    channels, height, width = images.shape
    colour = "grey" if channels == 1 else "colour"
    clauses = [f"{amount}, {width}×{height} {colour}", images.selection]
    if classes:
        clauses.append(f"{counted(len(classes), 'class', 'classes')} ({short_list(classes)})")
        if unlabelled:
            clauses.append(f"{counted(unlabelled, 'image')} without a class")
    else:
        clauses.append("no classes")
    if images.passed_over:
        clauses.append(f"passed over {short_list(images.passed_over)}")
    if copies:
        clauses.append(f"{counted(copies, 'test image')} also among the training images")
    line = _printable("; ".join(clauses))
    # The source's path is printed but not returned, because it differs between machines.
    print(f"read {_printable(images.name)}: {line}", file=sys.stderr)
    return {
        "line": line,
        "split": _printable(images.selection.removeprefix("split ")),
        "classes": list(map(_printable, images.classes)),
        "unlabelled_images": unlabelled,
        "passed_over": list(map(_printable, images.passed_over)),
        "test_copies": copies,
    }


def short_list(names: Sequence[str], limit: int = 10) -> str:
    """Joins names for a message, as in "a, b and 7 more"."""
    shown = ", ".join(map(_printable, names[:limit]))
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown


def mention(noun: str, names: Sequence[str]) -> list[str]:
    """Returns a clause such as "2 other files (a, b)" in a list, or no clause without names."""
    return [f"{counted(len(names), noun)} ({short_list(names, 3)})"] if names else []


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def _printable(name: str) -> str:
    """Replaces the line breaks and undecodable bytes that a file name can hold."""
    return " ".join(os.fsencode(name).decode(errors="replace").splitlines())
