"""What a SOURCE can be."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rsvae.data import arrays, folders
from rsvae.data.collection import Collection, Size
from rsvae.data.datasets import DATASETS, open_dataset
from rsvae.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# Where Debian's dataset packages install.
DATA_DIRS = (Path("/usr/share/datasets"),)


def load_images(
    source: str | Path, size: int | Size | None = None, *, data_dirs: Sequence[Path] = DATA_DIRS
) -> "Tensor":
    """The images of a source, as uint8 of shape (n, channels, height, width).

    The source is `mnist`, `fashion_mnist` or `cifar10` (its training images), a folder or archive
    of image files, or an .npy or .npz file. With `:train` or `:test` appended it is that part.
    `size`, a side or (height, width), resizes and crops.
    """
    import torch

    return torch.from_numpy(open_images(source, size, data_dirs=data_dirs, to_load=True).load())


def open_images(
    source: str | Path,
    size: int | Size | None = None,
    *,
    data_dirs: Sequence[Path] = DATA_DIRS,
    to_load: bool = False,
) -> Collection:
    """As `load_images`, but read on demand. `to_load` refuses early what cannot fit in memory."""
    if isinstance(source, str):
        name, _, part = source.rpartition(":")
        if part in ("train", "test") and name:
            images = _open(name, size, data_dirs, to_load)
            if not images.parts:
                raise InputError(f"{name} has no train and test parts of its own")
            return images.only(images.parts[part])
    return _open(source, size, data_dirs, to_load)


def fingerprint(source: str) -> str:
    """Changes when a local source does, and is cheap: it reads names, sizes and times only."""
    path = locate(source)
    if path is None:
        return source
    paths = [path.joinpath(*p) for p in folders.image_files(path)] if path.is_dir() else [path]
    stats = ((file.relative_to(path), file.stat()) for file in paths)
    listing = [(str(name), stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _open(
    source: str | Path, size: int | Size | None, data_dirs: Sequence[Path], to_load: bool
) -> Collection:
    size = (size, size) if isinstance(size, int) else size and (size[0], size[1])
    if size and min(size) < 1:
        raise InputError(f"size must be positive, not {size}")
    path = locate(source)
    if path is None:
        images = open_dataset(str(source), size, [Path(folder) for folder in data_dirs])
        return replace(images, members=images.parts["train"])
    if path.is_dir():
        return folders.open_folder(path, str(path), size, to_load=to_load)
    if path.suffix.lower() in (".npy", ".npz"):
        return arrays.open_file(path, size)
    if path.name.lower().endswith(folders.ARCHIVES):
        return folders.open_archive(path, size, to_load=to_load)
    raise InputError(f"{path} is not a folder, an archive (.zip, .tar...), an .npy or an .npz")


def locate(source: str | Path) -> Path | None:
    """The path of a local source, which must exist; None for a dataset's name."""
    if source in DATASETS:
        return None
    path = Path(source).expanduser()
    if source == "" or not path.exists():
        raise InputError(f"{source} is not a file, a folder or one of {', '.join(DATASETS)}")
    return path
