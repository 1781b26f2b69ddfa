"""Opens a source by its name or path, whatever its kind."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rsvae.data import arrays, folders, shards
from rsvae.data.collection import Collection, ReadOptions, Size
from rsvae.data.datasets import DATASETS, open_dataset
from rsvae.data.labels import label_files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import FileHashes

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
    """Returns the images of a source, as a uint8 tensor (n, channels, height, width).

    Args:
        source: `mnist`, `fashion_mnist` or `cifar10` (its training images), a folder or archive
            of image files, a folder of parquet files or WebDataset shards, or an .npy, .npz or
            .parquet file. Append `:train` or `:test` for that part.
        size: A side or (height, width). Each image is resized to cover it, and centre-cropped.
        white: The stored value that becomes 255, such as 4095 for 12 bits stored in 16.
        data_dirs: Folders to search for a built-in dataset before downloading it.
    """
    import torch

    images = open_images(source, size, white=white, data_dirs=data_dirs, to_load=True)
    return torch.from_numpy(images.load())


def load_labels(source: str | Path, *, data_dirs: Sequence[Path] = DATA_DIRS) -> "Tensor":
    """Returns the label of each image of `load_images(source)`, as an int64 tensor (n,).

    The classes are numbered from 0 in sorted order, the same way in each part of the source.
    Parquet files with class names keep their own numbers. An unlabelled image has −1.

    Args:
        source: As in `load_images`.
        data_dirs: Folders to search for a built-in dataset before downloading it.
    """
    import torch

    # The pixels are not needed. Giving a size and a white skips the checks of size and range.
    images = open_images(source, 1, white=1e-30, data_dirs=data_dirs)
    labels = images.labels()
    if labels.max() < 0:
        raise InputError(
            f"{images.name} has no labels: they come from sub-folders, .cls files, the `label` "
            "column of metadata.csv or of parquet files, or an .npz's `y` or `labels`"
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
    """Opens a source without loading it. The result has `shape`, `batches()` and `load()`.

    Args:
        source: As in `load_images`.
        size: As in `load_images`.
        white: As in `load_images`.
        data_dirs: As in `load_images`.
        to_load: Whether all the images will be read. A small set is then decoded at once.
            Without `to_split`, a set too large for memory fails early.
        to_split: Whether the images will be split. An ambiguous split is then an error, and image
            files outside the split are not opened.
    """
    options = replace(read_options(size, white), to_load=to_load, to_split=to_split)
    if isinstance(source, str) and (name := without_part(source)) != source:
        whole = _open(name, replace(options, to_load=False, to_split=True), data_dirs)
        return whole.part(source.rpartition(":")[2])
    return _open(source, options, data_dirs)


def read_options(size: int | Size | None, white: float | None) -> ReadOptions:
    """Checks the `size` and `white` of `open_images`."""
    if size is not None:
        size = (size, size) if isinstance(size, int) else (size[0], size[1])
        if min(size) < 1:
            raise InputError(f"size must be positive, not {size}")
    if white is not None and not 0 < white < math.inf:
        raise InputError(f"white must be a positive number, not {white}")
    return ReadOptions(size, white)


def without_part(source: str) -> str:
    """Returns a source's name without its `:train` or `:test`."""
    name, _, part = source.rpartition(":")
    return name if name and part in ("train", "test") else source


def source_files(path: Path) -> list[str]:
    """Returns the relative paths of the files that decide a folder's content, or [""] for a file.

    Raises those errors of `open_images` that can be found without opening a file.
    """
    if path.is_dir():
        listing, _ = folders.inspect_folder(path, str(path), to_split=True)
        return listing.shards() or listing.images + label_files(listing.other_files)
    _require_known_kind(path)
    return [""]


def hash_source(path: Path, hashes: FileHashes) -> str:
    """Hashes the content of a local source, with its file names if it is a folder."""
    return hashes.of_folder(path, source_files(path)) if path.is_dir() else hashes.of(path)


def locate(source: str | Path) -> Path | None:
    """Returns the path of a local source, which must exist, or None for a built-in dataset."""
    path = Path(source).expanduser()
    if source in DATASETS:
        if path.is_dir() and folders.list_folder(path, str(path)).images:
            raise InputError(
                f"{source} is both a built-in dataset and a folder of images here: "
                f"write ./{source} for the folder, or rename it to use the built-in one"
            )
        return None
    if source == "" or not path.exists():
        raise InputError(f"{source} is not a file, a folder or one of {', '.join(DATASETS)}")
    return path


def _open(source: str | Path, options: ReadOptions, data_dirs: Sequence[Path]) -> Collection:
    path = locate(source)
    if path is None:
        return open_dataset(str(source), options, [Path(folder) for folder in data_dirs])
    if path.is_dir():
        return folders.open_folder(path, str(path), options)
    _require_known_kind(path)
    if path.suffix.lower() in arrays.SUFFIXES:
        return arrays.open_file(path, options)
    if path.suffix.lower() == ".parquet":
        opened = shards.open_shards(path.parent, str(path.parent), [path.name], options)
        return replace(opened, name=str(path))
    return folders.open_archive(path, options)


def _require_known_kind(file: Path) -> None:
    if not file.name.lower().endswith((*arrays.SUFFIXES, *folders.ARCHIVE_SUFFIXES, ".parquet")):
        raise InputError(
            f"{file} is not a folder, an archive (.zip, .tar...), an .npy, an .npz or a .parquet"
        )
