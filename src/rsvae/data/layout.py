"""What the names of its sub-folders say about a folder's images: their split and their classes."""

import itertools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from rsvae.data.split_names import find_split

Folder = tuple[str, ...]
"""The steps of its path from the source."""


@dataclass(frozen=True)
class Split:
    """The folders `depth` steps below the source that are named `train` and `test`."""

    depth: int
    train: str
    test: str

    def name_in(self, folder: Folder) -> str:
        return _step(folder, self.depth)

    def covers(self, folder: Folder) -> bool:
        return self.name_in(folder) in (self.train, self.test)


def split_of(source: str, folders: Collection[Folder]) -> Split | None:
    """The highest split, which may lie below a wrapping folder or within each class."""
    children: dict[Folder, set[str]] = defaultdict(set)
    for folder in folders:
        for depth in range(len(folder) + 1):
            children[folder[:depth]].add(_step(folder, depth))
    for parent in sorted(children, key=lambda folder: (len(folder), folder)):
        if found := find_split("/".join([source, *parent]), sorted(children[parent])):
            return Split(len(parent), *found)
    return None


def classes_of(folders: Collection[Folder], split: Split | None) -> dict[Folder, str]:
    """The class of each folder that has one."""
    if split is None:
        return _first_difference({folder: folder for folder in folders})
    paths = {folder: folder[: split.depth] + folder[split.depth + 1 :] for folder in folders}
    classes: dict[Folder, str] = {}
    for part in (split.train, split.test):
        classes |= _first_difference({f: paths[f] for f in folders if split.name_in(f) == part})
    # A part with a single class shows no difference, and other folders bring no new classes.
    known = set(classes.values())
    for folder, path in paths.items():
        if named := [step for step in path if step in known]:
            classes.setdefault(folder, named[-1])
    return classes


def _first_difference(paths: dict[Folder, Folder]) -> dict[Folder, str]:
    """The step at which the paths part ways. Those before it only wrap them all."""
    steps = zip(*paths.values(), strict=False)
    depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, steps)))
    return {folder: path[depth] for folder, path in paths.items() if len(path) > depth}


def _step(folder: Folder, depth: int) -> str:
    """Empty for a folder that is not so deep: its images lie beside the folders that are."""
    return folder[depth] if depth < len(folder) else ""
