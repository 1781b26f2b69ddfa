"""The image files below a folder, in one order on every system."""

import os
import unicodedata
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from rsvae.data.formats import OTHER_PICTURES, readable_suffixes
from rsvae.util.errors import InputError


@dataclass
class Listing:
    """Paths from the folder, with / between their steps."""

    images: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)
    repeats: list[str] = field(default_factory=list)
    """Links to folders that are listed already, or that lead back up."""


def list_folder(root: Path, name: str) -> Listing:
    """Each real folder once, and by its own name rather than that of a link to it."""
    listing, seen, top = Listing(), set(), root.resolve()
    waiting = deque([("", top)])  # Links join at the back, so real folders are reached first.
    while waiting:
        folder, real = waiting.popleft()
        if real in seen:
            listing.repeats.append(folder)
            continue
        seen.add(real)
        for entry in _entries(real, f"{name}/{folder}"):
            path = folder + entry.name
            if entry.is_symlink() and not Path(entry).exists():
                missing = Path(entry).readlink()
                raise InputError(f"{name}/{path} is a link to {missing}, which is missing")
            if not entry.is_dir():
                is_image = entry.is_file() and _is_image(entry.name, f"{name}/{path}")
                (listing.images if is_image else listing.other_files).append(path)
            elif not entry.is_symlink():
                waiting.appendleft((f"{path}/", real / entry.name))
            else:
                target = Path(entry).resolve()
                if real.is_relative_to(target) or top.is_relative_to(target):
                    listing.repeats.append(f"{path}/")
                else:
                    waiting.append((f"{path}/", target))
    for paths in (listing.images, listing.other_files, listing.repeats):
        # A separator below every character sorts step by step, and faster than lists of steps.
        paths.sort(key=lambda path: unicodedata.normalize("NFC", path).replace("/", "\0"))
    return listing


def _entries(folder: Path, shown: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    except OSError as error:
        raise InputError(f"cannot read {shown}: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)


def _is_image(file_name: str, shown: str) -> bool:
    _, dot, ending = file_name.rpartition(".")
    suffix = dot + ending.lower()
    if suffix in readable_suffixes():
        return True
    if suffix in OTHER_PICTURES:
        raise InputError(
            f"cannot read {shown}: convert the {suffix} files to PNG or TIFF, or move them away"
        )
    return False
