"""Folders and archives of image files."""

import lzma
import os
import shutil
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from pathlib import Path

import numpy as np

from rsvae.data import pictures
from rsvae.data.collection import Collection, Indices, Pixels, Size, parts_named, require_memory
from rsvae.errors import InputError

# Formats that Pillow may not read are listed too: an error is better than a missing image.
SUFFIXES = set(
    ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .pbm .pgm .ppm .jp2 .avif .heic".split()  # noqa: SIM905
)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".txz")


def image_files(folder: Path) -> list[tuple[str, ...]]:
    """The images below the folder, as the parts of their paths, in one order on every system."""

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        # Links are followed, but not those that lead back up.
        above = (here.resolve(), *here.resolve().parents)
        folders[:] = [f for f in folders if _is_shown(f) and (here / f).resolve() not in above]
        parts = here.relative_to(folder).parts
        found += [(*parts, n) for n in names if _is_shown(n) and Path(n).suffix.lower() in SUFFIXES]
    return sorted(found, key=lambda parts: [unicodedata.normalize("NFC", part) for part in parts])


def open_folder(
    folder: Path, name: str, size: Size | None, *, to_load: bool, keep: object = None
) -> Collection:
    """Reads the headers only. `keep` lives as long as the collection does."""
    files = image_files(folder)
    if not files:
        raise InputError(f"{name} holds no image files ({' '.join(sorted(SUFFIXES))})")
    paths = [(folder.joinpath(*parts), "/".join([name, *parts])) for parts in files]
    channels, common = 1, size
    for index, (path, shown) in enumerate(paths):
        with pictures.opened(path, shown) as picture:
            its_channels, its_size = pictures.describe(picture)
        channels, common = max(channels, its_channels), common or its_size
        if index == 0 and to_load:
            require_memory(name, len(files) * channels * common[0] * common[1])
        if size is None and its_size != common:
            raise InputError(
                f"{paths[0][1]} is {common[1]}×{common[0]} but {shown} is "
                f"{its_size[1]}×{its_size[0]}: set `size` (--size) to resize and crop them"
            )
    assert common is not None

    def read(members: Indices, _keep: object = keep) -> Pixels:
        pixels = np.empty((len(members), channels, *common), np.uint8)
        for row, member in enumerate(members):
            with pictures.opened(*paths[member]) as picture:
                pixels[row] = pictures.to_pixels(picture, channels, common)
        return pixels

    # Archives often wrap everything in one more folder.
    depth = len(Path(os.path.commonpath([Path(*parts).parent for parts in files])).parts)
    parts = parts_named(np.array([parts[depth].lower() for parts in files]))
    depth += bool(parts)
    classes = np.array([parts[depth] if len(parts) > depth + 1 else "" for parts in files])
    labels = np.where(classes == "", -1, np.unique(classes, return_inverse=True)[1])
    return Collection(name, (channels, *common), np.arange(len(files)), read, parts, labels)


def open_archive(archive: Path, size: Size | None, *, to_load: bool) -> Collection:
    """Unpacks into a temporary folder, because a compressed tar can only be read in order."""
    unpacked = tempfile.TemporaryDirectory(prefix="rsvae-")
    try:
        if archive.suffix.lower() == ".zip":
            shutil.unpack_archive(archive, unpacked.name, "zip")
        else:
            shutil.unpack_archive(archive, unpacked.name, "tar", filter="data")
    except (
        *(shutil.ReadError, tarfile.TarError, zipfile.BadZipFile),
        *(EOFError, RuntimeError, lzma.LZMAError, zlib.error),
    ) as error:
        raise InputError(f"cannot unpack {archive}: {error}") from None
    return open_folder(Path(unpacked.name), str(archive), size, to_load=to_load, keep=unpacked)


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
