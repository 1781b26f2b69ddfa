"""Images that are read on demand, whatever their source."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress
from rsvae.util.sizes import MAX_TEST_IMAGES, Shape

Indices = NDArray[np.intp]
Labels = NDArray[np.int64]
Size = tuple[int, int]

BYTES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Reading:
    """What is asked of a source."""

    size: Size | None = None
    white: float | None = None
    to_load: bool = False
    """All the images will be loaded, so refuse early what cannot fit in memory."""
    to_split: bool = False
    """The source's own split must be clear, and the images outside it will not be used."""


@dataclass(frozen=True)
class Collection:
    """`read` takes some of `members`, and gives uint8 of shape (n, channels, height, width)."""

    name: str
    shape: Shape
    members: Indices
    read: Callable[[Indices], Pixels]
    labels: Labels
    """For each image of the whole source, its place in `classes`, or −1."""
    classes: tuple[str, ...] = ()
    parts: dict[str, Indices] = field(default_factory=dict)
    """The source's own "train" and "test" members, if it has both."""
    split_origin: str = ""
    """What made those parts, in words."""
    outside_split: tuple[str, ...] = ()
    """The folders, files or arrays whose images are in neither part."""
    passed_over: tuple[str, ...] = ()
    selection: str = "no split applied"
    """Which of the source's images these are, in words."""

    def __len__(self) -> int:
        return len(self.members)

    def only(self, members: Indices) -> "Collection":
        return replace(self, members=members, parts={}, outside_split=())

    def member_labels(self) -> Labels:
        return self.labels[self.members]

    def batches(self) -> Iterator[Pixels]:
        size = 1 + BYTES_AT_ONCE // math.prod(self.shape)
        require_room(self.name, size, self.shape)
        for start in range(0, len(self), size):
            yield self.read(self.members[start : start + size])

    def load(self) -> Pixels:
        require_room(self.name, len(self), self.shape)
        pixels, done = np.empty((len(self), *self.shape), np.uint8), 0
        with progress(f"reading {self.name}", len(self), transient=True) as report:
            for batch in self.batches():
                pixels[done : done + len(batch)] = batch
                done += len(batch)
                report(done, "")
        return pixels

    def split(self, seed: int = 0, holdout: int = 0) -> tuple["Collection", "Collection"]:
        """Training and test images: the source's own, or else a sixth is drawn for testing.

        Both are shuffled, since folders list their images by class, and scores may use only the
        first few. With `holdout`, that many training images replace the test images.
        """
        random = np.random.default_rng(seed)
        if self.parts:
            train, test = (random.permutation(self.parts[name]) for name in ("train", "test"))
            origin = self.split_origin
        else:
            tested = min(max(len(self) // 6, 4), MAX_TEST_IMAGES)
            test, train = np.split(random.permutation(self.members), [tested])
            origin = f"drawn with split_seed {seed}"
        if holdout:
            test, train = np.split(train, [holdout])
            origin += f", with {holdout:,} training images held out in place of the test images"
        if min(len(train), len(test)) < 4:
            raise InputError(
                f"{self.name} gives {len(train)} training and {len(test)} test images "
                f"({origin}), and each needs at least 4"
            )
        return self._of_split(train, f"split {origin}"), self._of_split(test, f"split {origin}")

    def part(self, name: str) -> "Collection":
        """The "train" or "test" images of the default split, in the source's order."""
        if self.parts:
            images = self._of_split(self.parts[name], f"split {self.split_origin}")
        else:
            train, test = self.split()
            images = train if name == "train" else test
        return replace(images, name=f"{self.name}:{name}", members=np.sort(images.members))

    def _of_split(self, members: Indices, selection: str) -> "Collection":
        passed_over = (*self.outside_split, *self.passed_over)
        return replace(self.only(members), selection=selection, passed_over=passed_over)


def require_room(name: str, count: int, shape: Shape) -> None:
    advice = "set a smaller `size` (--size), or use fewer images"
    require_memory(name, count * math.prod(shape), advice)
