"""What a SOURCE can be."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rsvae.data import archives, arrays, folders
from rsvae.data.collection import Collection, Reading, Size
from rsvae.data.datasets import DATASETS, open_dataset
from rsvae.data.listing import list_folder
from rsvae.util.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# Where Debian's dataset packages install.
DATA_DIRS = (Path("/usr/share/datasets"),)


def load_images(
    source: str | Path,
    size: int | Size | None = None,
    *,
    white: float | None = None,
    data_dirs: Sequence[Path] = DATA_DIRS,
) -> "Tensor":
    """The images of a source, as uint8 of shape (n, channels, height, width).

    The source is `mnist`, `fashion_mnist` or `cifar10` (its training images), a folder or archive
    of image files, or an .npy or .npz file. With `:train` or `:test` appended it is that part.
    `size`, a side or (height, width), resizes and crops. `white` is the stored value that becomes
    255, such as 4095 for 12 bits kept in 16.
    """
    import torch

    images = open_images(source, size, white=white, data_dirs=data_dirs, to_load=True)
    return torch.from_numpy(images.load())


def load_labels(source: str | Path, *, data_dirs: Sequence[Path] = DATA_DIRS) -> "Tensor":
    """The class of each image of `load_images(source)`, as int64 of shape (n,).

    The classes are numbered from 0 in sorted order, the same way for each part of the source.
    An image without a class has −1.
    """
    import torch

    # With any size and white given, the images' own sizes and ranges are not judged.
    images = open_images(source, 1, white=1, data_dirs=data_dirs)
    labels = images.member_labels()
    if labels.max() < 0:
        raise InputError(
            f"{images.name} has no labels: they come from sub-folders, or an .npz's `y` or `labels`"
        )
    return torch.from_numpy(labels)


def open_images(
    source: str | Path,
    size: int | Size | None = None,
    *,
    white: float | None = None,
    data_dirs: Sequence[Path] = DATA_DIRS,
    to_load: bool = False,
    to_split: bool = False,
) -> Collection:
    """As `load_images`, but read on demand. `Reading` explains `to_load` and `to_split`."""
    if size is not None:
        size = (size, size) if isinstance(size, int) else (size[0], size[1])
        if min(size) < 1:
            raise InputError(f"size must be positive, not {size}")
    if white is not None and not 0 < white < math.inf:
        raise InputError(f"white must be a positive number, not {white}")
    reading = Reading(size, white, to_load, to_split)
    if isinstance(source, str):
        name, _, part = source.rpartition(":")
        if part in ("train", "test") and name:
            return _open(name, replace(reading, to_load=False, to_split=True), data_dirs).part(part)
    return _open(source, reading, data_dirs)


def source_files(path: Path) -> list[str]:
    """The files that decide what a local source gives, relative to it if it is a folder.

    Refuses all that training would refuse before it opens a file.
    """
    if path.is_dir():
        listing, _ = folders.look_over(path, str(path), to_split=True)
        return listing.images
    _require_known_kind(path)
    return [""]


def locate(source: str | Path) -> Path | None:
    """The path of a local source, which must exist; None for a dataset's name."""
    path = Path(source).expanduser()
    if source in DATASETS:
        if path.is_dir() and list_folder(path, str(path)).images:
            raise InputError(
                f"{source} is both a built-in dataset and a folder of images here: "
                f"write ./{source} for the folder, or rename it to use the built-in one"
            )
        return None
    if source == "" or not path.exists():
        raise InputError(f"{source} is not a file, a folder or one of {', '.join(DATASETS)}")
    return path


def _open(source: str | Path, reading: Reading, data_dirs: Sequence[Path]) -> Collection:
    path = locate(source)
    if path is None:
        return open_dataset(str(source), reading, [Path(folder) for folder in data_dirs])
    if path.is_dir():
        return folders.open_folder(path, str(path), reading)
    _require_known_kind(path)
    if path.suffix.lower() in arrays.SUFFIXES:
        return arrays.open_file(path, reading)
    return folders.open_archive(path, reading)


def _require_known_kind(file: Path) -> None:
    if not file.name.lower().endswith(arrays.SUFFIXES + archives.SUFFIXES):
        raise InputError(f"{file} is not a folder, an archive (.zip, .tar...), an .npy or an .npz")
