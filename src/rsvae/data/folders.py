"""Reads a folder of image files, or a zip or tar archive of one."""

import lzma
import os
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from rsvae.data.collection import Collection, Indices, ReadOptions, counted, short_list
from rsvae.data.image_files import ImageFiles, readable_suffixes
from rsvae.data.splits import Folder, FolderSplit, find_folder_split, folder_classes
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk, size_on_disk
from rsvae.util.pixels import Pixels

# Images that Pillow reads only with a plugin. They are refused, so that none goes missing.
UNREADABLE_SUFFIXES = {
    *(".avif", ".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".hdr", ".pam", ".xcf"),
    *(".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".czi", ".lif", ".lsm", ".nd2", ".ndpi", ".svs"),
    *(".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2"),
}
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


def open_folder(root: Path, name: str, options: ReadOptions, owner: object = None) -> Collection:
    """Opens the images below `root`. The collection keeps `owner`, a temporary folder, alive."""
    listing, split = inspect_folder(root, name, to_split=options.to_split)
    folders = {path: _folder_of(path) for path in listing.images}
    class_of = folder_classes(set(folders.values()), split)
    outside = [path for path, folder in folders.items() if split and not split.part_of(folder)]
    if options.to_split:
        for path in outside:
            del folders[path]
    files = ImageFiles(str(root), name, list(folders), options)

    def read(indices: Indices, _owner: object = owner) -> Pixels:
        return files.read(indices)

    image_folders = [folders[files.paths[file]] for file, _ in files.frames]
    classes = sorted(set(class_of.values()))
    numbers = {class_name: number for number, class_name in enumerate(classes)}
    label_of = {folder: numbers[class_name] for folder, class_name in class_of.items()}
    parts = {}
    if split:
        part_of_image = np.array([split.part_of(folder) for folder in image_folders])
        parts = {part: np.flatnonzero(part_of_image == part) for part in ("train", "test")}
    animated = _mention("file", files.files_with_unused_frames)
    return Collection(
        name,
        files.shape,
        np.arange(len(image_folders)),
        read,
        source_labels=np.array([label_of.get(folder, -1) for folder in image_folders], np.int64),
        classes=tuple(classes),
        parts=parts,
        split_origin=f"from {split.train}/ and {split.test}/" if split else "",
        outside_split=(_describe_outside(outside, split),) if split and outside else (),
        passed_over=(
            *_mention("repeated folder", listing.repeats),
            *_mention("other file", listing.other_files),
            *(f"the later frames of {text}" for text in animated),
        ),
    )


def inspect_folder(root: Path, name: str, *, to_split: bool) -> tuple[Listing, FolderSplit | None]:
    """Lists a folder and finds its split, without opening any file."""
    listing = list_folder(root, name)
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
                is_image = entry.is_file() and _is_image(entry.name, f"{name}/{path}")
                (listing.images if is_image else listing.other_files).append(path)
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


def _is_image(file_name: str, full_name: str) -> bool:
    _, dot, ending = file_name.rpartition(".")
    suffix = dot + ending.lower()
    if suffix in UNREADABLE_SUFFIXES and suffix not in readable_suffixes():
        raise InputError(
            f"cannot read {full_name}: convert the {suffix} files to PNG or TIFF, or move them away"
        )
    return suffix in readable_suffixes()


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


def _mention(noun: str, paths: list[str]) -> list[str]:
    return [f"{counted(len(paths), noun)} ({short_list(paths, 3)})"] if paths else []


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
