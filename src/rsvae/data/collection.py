"""Images that are read on demand, whatever their source."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import psutil
from numpy.typing import NDArray

from rsvae.errors import InputError
from rsvae.progress import progress

Pixels = NDArray[np.uint8]
Indices = NDArray[np.intp]
Size = tuple[int, int]

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
# The most that a split sets aside or a trace uses, since the distances take quadratic time.
MOST_TEST_IMAGES = 10_000
BYTES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Collection:
    """`read` takes some of `members`, and gives uint8 of shape (n, channels, height, width)."""

    name: str
    shape: tuple[int, int, int]
    members: Indices
    read: Callable[[Indices], Pixels]
    parts: dict[str, Indices] = field(default_factory=dict)
    """The source's own "train" and "test" members, if it has both."""
    labels: NDArray[np.int64] | None = None
    """A class for each member, or −1."""

    def __len__(self) -> int:
        return len(self.members)

    def only(self, members: Indices) -> "Collection":
        return replace(self, members=members, parts={})

    def batches(self) -> Iterator[Pixels]:
        size = 1 + BYTES_AT_ONCE // math.prod(self.shape)
        for start in range(0, len(self), size):
            yield self.read(self.members[start : start + size])

    def load(self) -> Pixels:
        require_memory(self.name, len(self) * math.prod(self.shape))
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
        else:
            tested = min(max(len(self) // 6, 4), MOST_TEST_IMAGES)
            test, train = np.split(random.permutation(self.members), [tested])
        if holdout:
            test, train = np.split(train, [holdout])
        if min(len(train), len(test)) < 4:
            raise InputError(
                f"{self.name} gives {len(train)} training and {len(test)} test images, "
                "and each needs at least 4"
            )
        return self.only(train), self.only(test)


def parts_named(names: NDArray[np.str_]) -> dict[str, Indices]:
    """The training and test members, from the name of the part that each image is in."""
    parts = {}
    for part, spellings in (("train", TRAIN_NAMES), ("test", TEST_NAMES)):
        if present := [spelling for spelling in spellings if spelling in names]:
            parts[part] = np.flatnonzero(names == present[0])
    return parts if len(parts) == 2 else {}


def require_memory(name: str, size: int) -> None:
    if size > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{name} needs {size / 1e9:.1f} GB of memory and {available / 1e9:.1f} GB are free: "
            "set a smaller `size` (--size), or use fewer images"
        )
