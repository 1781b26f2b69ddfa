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

from rsvae.data import shards
from rsvae.data.collection import Collection, ReadOptions, counted, mention, short_list
from rsvae.data.image_files import ImageFiles, is_image
from rsvae.data.labels import label_files, number_texts, read_label_files
from rsvae.data.splits import Folder, FolderSplit, find_folder_split, folder_classes
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk, size_on_disk

# Beside shards, fewer image files than a training set needs are taken for a README's pictures.
MIN_IMAGE_FILES = 8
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
        """Returns the tar files or else the parquet files, unless the images are the dataset."""
        candidates = self.other_files if len(self.images) < MIN_IMAGE_FILES else []
        kinds = ([p for p in candidates if p.lower().endswith(end)] for end in shards.SUFFIXES)
        return next(filter(None, kinds), [])


def open_folder(root: Path, name: str, options: ReadOptions, owner: object = None) -> Collection:
    """Opens the images below `root`. The collection keeps `owner`, a temporary folder, alive."""
    listing, split = inspect_folder(root, name, to_split=options.to_split)
    if used := set(listing.shards()):
        images = shards.open_shards(root, name, listing.shards(), options, owner)
    else:
        label_paths = label_files(listing.other_files)
        labels, used = read_label_files(root, name, label_paths, listing.images)
        images = _open_image_files(root, name, listing.images, labels, split, options, owner)
        used.update(listing.images)
    unused = [path for path in listing.images + listing.other_files if path not in used]
    passed_over = mention("repeated folder", listing.repeats) + mention("other file", unused)
    return replace(images, passed_over=(*passed_over, *images.passed_over))


def _open_image_files(
    root: Path,
    name: str,
    paths: list[str],
    labels: dict[str, str],
    split: FolderSplit | None,
    options: ReadOptions,
    owner: object,
) -> Collection:
    """Opens image files. Their classes are `labels`, by path, or else the folders' names."""
    folders = {path: _folder_of(path) for path in paths}
    if labels:
        numbers, classes = number_texts([labels.get(path, "") for path in paths])
        label_of = dict(zip(paths, numbers.tolist(), strict=True))
    else:
        class_of = folder_classes(set(folders.values()), split)
        classes = tuple(sorted(set(class_of.values())))
        number_of = {class_name: number for number, class_name in enumerate(classes)}
        label_of = {path: number_of.get(class_of.get(folders[path], ""), -1) for path in paths}
    part_of = {path: split.part_of(folders[path]) for path in paths} if split else {}
    outside = [path for path, part in part_of.items() if not part]
    if split and options.to_split:
        paths = [path for path in paths if part_of[path]]

    def open_file(index: int, _owner: object = owner) -> IO[bytes]:
        return open(f"{root}/{paths[index]}", "rb")  # noqa: PTH123

    files = ImageFiles(open_file, name, paths, options)
    image_paths = [paths[file] for file, _ in files.frames]
    parts = {}
    if split:
        part_of_image = np.array([part_of[path] for path in image_paths])
        parts = {part: np.flatnonzero(part_of_image == part) for part in ("train", "test")}
    return Collection(
        name,
        files.shape,
        np.arange(len(image_paths)),
        files.read,
        source_labels=np.array([label_of[path] for path in image_paths], np.int64),
        classes=classes,
        parts=parts,
        split_origin=f"from {split.train}/ and {split.test}/" if split else "",
        outside_split=(_describe_outside(outside, split),) if split and outside else (),
        passed_over=tuple(files.passed_over()),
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
        return listing, find_folder_split(name, set(map(_folder_of, listing.images)))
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


def _folder_of(path: str) -> Folder:
    return tuple(path.split("/")[:-1])


def _describe_outside(paths: list[str], split: FolderSplit) -> str:
    """Names the folders, and then the single files, that are beside the split's folders."""
    places = set()
    for path in paths:
        folder = _folder_of(path)[: split.depth + 1]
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
    return open_folder(Path(folder.name), str(archive), options, owner=folder)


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
    """Checks the running total after each size, because seeking to a tar's next member is slow."""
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
