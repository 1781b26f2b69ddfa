"""Folders and archives of image files, with the split and the classes that their names give."""

from pathlib import Path

import numpy as np

from rsvae.data import archives
from rsvae.data.collection import Collection, Indices, Reading
from rsvae.data.image_files import ImageFiles
from rsvae.data.layout import Folder, Split, classes_of, split_of
from rsvae.data.listing import Listing, list_folder
from rsvae.data.wording import counted, some_of
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels


def look_over(root: Path, name: str, *, to_split: bool) -> tuple[Listing, Split | None]:
    """All that can be told without opening a file."""
    listing = list_folder(root, name)
    if not listing.images:
        others = f", only {some_of(listing.other_files, 3)}" if listing.other_files else ""
        raise InputError(f"{name} holds no image files{others}")
    try:
        return listing, split_of(name, set(map(_folder_of, listing.images)))
    except InputError:
        if to_split:
            raise
        return listing, None  # An unclear split does not matter where all the images are wanted.


def open_folder(root: Path, name: str, reading: Reading, keep: object = None) -> Collection:
    """`keep` lives as long as the collection does."""
    listing, split = look_over(root, name, to_split=reading.to_split)
    folders = {path: _folder_of(path) for path in listing.images}
    class_of = classes_of(set(folders.values()), split)
    outside: list[str] = []
    if split:
        outside = [path for path, folder in folders.items() if not split.covers(folder)]
    if reading.to_split:
        for path in outside:
            del folders[path]
    files = ImageFiles(str(root), name, list(folders), reading)

    def read(members: Indices, _keep: object = keep) -> Pixels:
        return files.read(members)

    homes = [folders[files.paths[number]] for number, _ in files.frames]
    classes = sorted(set(class_of.values()))
    numbers = {label: number for number, label in enumerate(classes)}
    label_of = {folder: numbers[label] for folder, label in class_of.items()}
    return Collection(
        name,
        files.shape,
        np.arange(len(homes)),
        read,
        labels=np.array([label_of.get(home, -1) for home in homes], np.int64),
        classes=tuple(classes),
        parts=_parts(homes, split) if split else {},
        split_origin=f"from {split.train}/ and {split.test}/" if split else "",
        outside_split=_name_outside(outside, split) if split else (),
        passed_over=(
            *_mention("repeated folder", listing.repeats),
            *_mention("other file", listing.other_files),
            *(f"the later frames of {some}" for some in _mention("file", files.with_other_frames)),
        ),
    )


def open_archive(archive: Path, reading: Reading) -> Collection:
    unpacked = archives.unpack(archive)
    return open_folder(Path(unpacked.name), str(archive), reading, keep=unpacked)


def _folder_of(path: str) -> Folder:
    return tuple(path.split("/")[:-1])


def _parts(homes: list[Folder], split: Split) -> dict[str, Indices]:
    names = np.array([split.name_in(home) for home in homes])
    return {
        "train": np.flatnonzero(names == split.train),
        "test": np.flatnonzero(names == split.test),
    }


def _name_outside(paths: list[str], split: Split) -> tuple[str, ...]:
    """Files beside the split by their names, and whole folders by theirs."""
    if not paths:
        return ()
    places = set()
    for path in paths:
        folder = _folder_of(path)[: split.depth + 1]
        places.add("/".join(folder) + "/" if len(folder) > split.depth else path)
    folders_first = sorted(places, key=lambda place: (not place.endswith("/"), place))
    return (f"{counted(len(paths), 'image file')} outside the split ({some_of(folders_first, 5)})",)


def _mention(noun: str, paths: list[str]) -> list[str]:
    return [f"{counted(len(paths), noun)} ({some_of(paths, 3)})"] if paths else []
