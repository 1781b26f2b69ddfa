"""Reads a folder of image files or of shards, or a zip or tar archive of one."""

import lzma
import os
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from rich.filesize import decimal

from rsvae.data.collection import Collection, ReadOptions, counted, mention, short_list
from rsvae.data.image_files import is_image, open_image_files
from rsvae.data.labels import number_texts, read_label_files
from rsvae.data.shards import open_shards
from rsvae.data.splits import FolderSplit, find_folder_split, folder_classes, folder_of
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk, size_on_disk

# Beside shards and a README.md, up to this many images are taken for the README's pictures.
MAX_README_PICTURES = 7
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".txz")
# An archive may unpack to 1 GB, or to 200 times its size. Real images compress far less.
ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION = 10**9, 200
UNPACK_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
    *(OSError, EOFError, RuntimeError),
)


class Listing(NamedTuple):
    """Paths relative to a folder, with / as the separator."""

    images: list[str]
    other_files: list[str]
    repeats: list[str]
    """Links to a folder that is already listed, or to a parent."""

    def shards(self) -> list[str]:
        """Returns the tar or parquet files that hold the dataset, or none if the images do."""
        has_readme = any(path.rpartition("/")[2] == "README.md" for path in self.other_files)
        if len(self.images) > (MAX_README_PICTURES if has_readme else 0):
            return []
        tars = [path for path in self.other_files if path.lower().endswith(".tar")]
        # Tars come first, because img2dataset writes a parquet file of metadata beside each.
        return tars or [path for path in self.other_files if path.lower().endswith(".parquet")]


def open_folder(root: Path, name: str, options: ReadOptions) -> Collection:
    """Opens the image files or the shards below `root`, which messages call `name`."""
    listing, split = inspect_folder(root, name, to_split=options.to_split)
    missing: list[str] = []
    if shard_paths := listing.shards():
        images, used = open_shards(root, name, shard_paths, options), set(shard_paths)
    else:
        labels, used, missing = read_label_files(root, name, listing.other_files, listing.images)
        images = _open_images(root, name, listing.images, labels, split, options)
        used.update(listing.images)
    unused = [path for path in listing.images + listing.other_files if path not in used]
    passed_over = mention("repeated folder", listing.repeats) + mention("other file", unused)
    passed_over += [f"the labels of {text}" for text in mention("missing image", missing)]
    return replace(images, passed_over=(*passed_over, *images.passed_over))


def _open_images(
    root: Path,
    name: str,
    paths: list[str],
    labels: dict[str, str],
    split: FolderSplit | None,
    options: ReadOptions,
) -> Collection:
    """Opens image files. `labels` gives their classes by path, or else their folders' names do."""
    folders = list(map(folder_of, paths))
    if any(labels.values()):
        numbers, classes = number_texts([labels.get(path, "") for path in paths])
    else:
        class_of = folder_classes(set(folders), split)
        classes = tuple(sorted(set(class_of.values())))
        number_of = {class_name: number for number, class_name in enumerate(classes)}
        numbers = np.array([number_of.get(class_of.get(folder, ""), -1) for folder in folders])

    def open_file(index: int) -> IO[bytes]:
        return open(f"{root}/{paths[index]}", "rb")  # noqa: PTH123

    parts = [split.part_of(folder) if split else "" for folder in folders]
    images = open_image_files(name, paths, open_file, numbers, classes, parts, options)
    if not split:
        return images
    outside = [path for path, part in zip(paths, parts, strict=True) if not part]
    return replace(
        images,
        split_origin=f"from {split.train}/ and {split.test}/",
        outside_split=(_describe_outside(outside, split),) if outside else (),
    )


def inspect_folder(root: Path, name: str, *, to_split: bool) -> tuple[Listing, FolderSplit | None]:
    """Lists a folder and finds the split of its image files, without opening any file."""
    listing = list_folder(root, name)
    if listing.shards():
        return listing, None
    if not listing.images:
        others = f", only {short_list(listing.other_files, 3)}" if listing.other_files else ""
        raise InputError(f"{name} holds no image files{others}")
    try:
        return listing, find_folder_split(name, set(map(folder_of, listing.images)))
    except InputError:
        if to_split:
            raise
        return listing, None  # An ambiguous split does not matter when all images are used.


def list_folder(root: Path, name: str) -> Listing:
    """Lists the files below `root`, following links, in the same order on every system."""
    listing, seen, top = Listing([], [], []), set(), root.resolve()
    # Links go to the back of the queue, so a folder is listed under its own name, not a link's.
    queue = deque([("", top)])
    while queue:
        folder, resolved = queue.popleft()
        if resolved in seen:
            listing.repeats.append(folder)
            continue
        seen.add(resolved)
        for entry in _visible_entries(resolved, f"{name}/{folder}"):
            path = folder + entry.name
            if entry.is_symlink() and not Path(entry).exists():
                missing = Path(entry).readlink()
                raise InputError(f"{name}/{path} is a link to {missing}, which is missing")
            if not entry.is_dir():
                is_listed = entry.is_file() and is_image(path, name)
                (listing.images if is_listed else listing.other_files).append(path)
            elif not entry.is_symlink():
                queue.appendleft((f"{path}/", resolved / entry.name))
            else:
                target = Path(entry).resolve()
                if resolved.is_relative_to(target) or top.is_relative_to(target):
                    listing.repeats.append(f"{path}/")
                else:
                    queue.append((f"{path}/", target))
    for paths in listing:
        # \0 is below every character, so the paths are sorted component by component.
        paths.sort(key=lambda path: unicodedata.normalize("NFC", path).replace("/", "\0"))
    return listing


def _visible_entries(folder: Path, name: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)


def _describe_outside(paths: list[str], split: FolderSplit) -> str:
    """Names the folders, and then the single files, that are beside the split's folders."""
    places = set()
    for path in paths:
        folder = folder_of(path)[: split.depth + 1]
        places.add("/".join(folder) + "/" if len(folder) > split.depth else path)
    folders_first = sorted(places, key=lambda place: (not place.endswith("/"), place))
    return f"{counted(len(paths), 'image file')} outside the split ({short_list(folders_first, 5)})"


def open_archive(archive: Path, options: ReadOptions) -> Collection:
    """Unpacks an archive to a temporary folder, because a compressed tar has no random access."""
    folder = tempfile.TemporaryDirectory(prefix="rsvae-")
    try:
        _unpack(archive, Path(folder.name))
    except BaseException as error:
        folder.cleanup()
        if isinstance(error, UNPACK_ERRORS):
            raise InputError(f"cannot unpack {archive}: {error}".splitlines()[0]) from None
        raise
    images = open_folder(Path(folder.name), str(archive), options)
    return replace(images, temporary_files=(folder, *images.temporary_files))


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entries = zipped.infolist()
            _require_space(archive, [sum(size_on_disk(e.file_size) for e in entries)], folder)
            for entry in entries:  # Some Windows programs write paths with backslashes.
                entry.filename = entry.filename.replace("\\", "/")
            zipped.extractall(folder, entries)
    else:
        with tarfile.open(archive) as tar:
            _require_space(archive, (size_on_disk(member.size) for member in tar), folder)
            tar.extractall(folder, filter="data")


def _require_space(archive: Path, sizes: Iterable[int], folder: Path) -> None:
    """Refuses an archive as soon as the `sizes` so far are too large, as listing a tar is slow."""
    allowed = max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION * archive.stat().st_size)
    name, total = f"unpacking {archive}", 0
    for size in sizes:
        total += size
        require_disk(name, total, folder.parent, "set TMPDIR to a folder with more room")
        if total > allowed:
            raise InputError(
                f"{name} needs at least {decimal(total)}, over {MAX_COMPRESSION} times its size: "
                "if that is right, unpack it yourself and name the folder"
            )
