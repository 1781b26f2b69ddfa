"""Infers the train/test split and the classes from the names of folders or arrays."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from rsvae.data.collection import short_list
from rsvae.util.errors import InputError

TRAIN_WORDS = ("train", "training")
# In order of preference.
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev")

# The components of a folder's path, relative to the source.
Folder = tuple[str, ...]


def folder_of(path: str) -> Folder:
    return tuple(path.split("/")[:-1])


def words(name: str) -> list[str]:
    """Splits a name into words: `TrainSet`, `train_set` and `TRAIN-SET2` all give train and set."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def part_word(name: str) -> str:
    """Returns the name's first word that means train or test, or "" if it has none."""
    return next((word for word in words(name) if word in TRAIN_WORDS + TEST_WORDS), "")


def find_split(source: str, names: Collection[str]) -> tuple[str, str] | None:
    """Returns the names of the training and the test images, or None if the names are classes.

    A split is a pair of names that differ only in saying train or test, unlike `bullet_train` and
    `test_tube`. Other pairs count only if most of the names say train or test.
    """
    if len(names) < 2:
        return None
    trains, tests = _by_remainder(names, TRAIN_WORDS), _by_remainder(names, TEST_WORDS)
    pairs = {rest: (trains[rest], tests[rest]) for rest in trains if rest in tests}
    if "" in pairs:  # Plain train and test win over a pair such as train_masks and test_masks.
        return pairs[""]
    if len(pairs) == 1:
        return pairs.popitem()[1]

    train_names, test_names = _with_word(names, TRAIN_WORDS), _with_word(names, TEST_WORDS)
    candidates = train_names + test_names
    mostly_parts = bool(train_names and test_names) and 2 * len(candidates) > len(names)
    if mostly_parts and not pairs:
        preferred = _with_word(test_names, (part_word(test_names[0]),))
        if len(train_names) == len(preferred) == 1:
            return train_names[0], preferred[0]
    if pairs or mostly_parts or "test" in map(str.lower, names):
        shown = short_list(sorted({*candidates, *itertools.chain(*pairs.values())}))
        raise InputError(
            f"{source} has {shown}, and it is not clear which images are for training and which "
            "for testing: name those two `train` and `test`, or rename any that is a class"
        )
    return None


def _by_remainder(names: Collection[str], spellings: tuple[str, ...]) -> dict[str, str]:
    """Returns the names that contain a spelling, keyed by their remaining letters and digits."""
    found: dict[str, str] = {}
    for spelling in spellings:
        for name in sorted(names):
            if spelling in name.lower() and part_word(name) in (spelling, ""):
                found.setdefault(re.sub(rf"{spelling}|[\W_]", "", name.lower()), name)
    return found


def _with_word(names: Collection[str], spellings: tuple[str, ...]) -> list[str]:
    return [name for spelling in spellings for name in names if part_word(name) == spelling]


@dataclass(frozen=True)
class FolderSplit:
    """The names of the training and the test folders, which are `depth` levels into the source."""

    depth: int
    train: str
    test: str

    def part_of(self, folder: Folder) -> str:
        """Returns "train" or "test" for a folder in that part, and "" for any other."""
        return {self.train: "train", self.test: "test"}.get(_component(folder, self.depth), "")


def find_folder_split(source: str, folders: Collection[Folder]) -> FolderSplit | None:
    """Returns the split nearest the top. It may be in a wrapper folder, or in each class."""
    children: dict[Folder, set[str]] = defaultdict(set)
    for folder in folders:
        for depth in range(len(folder) + 1):
            children[folder[:depth]].add(_component(folder, depth))
    for parent in sorted(children, key=lambda folder: (len(folder), folder)):
        if found := find_split("/".join([source, *parent]), sorted(children[parent])):
            return FolderSplit(len(parent), *found)
    return None


def folder_classes(folders: Collection[Folder], split: FolderSplit | None) -> dict[Folder, str]:
    """Returns the class of each folder that has one."""
    if split is None:
        return _first_difference({folder: folder for folder in folders})
    paths = {folder: folder[: split.depth] + folder[split.depth + 1 :] for folder in folders}
    classes: dict[Folder, str] = {}
    for part in ("train", "test"):
        classes |= _first_difference({f: paths[f] for f in folders if split.part_of(f) == part})
    # Folders outside the split, or in a part with one class, can only match a class found above.
    known = set(classes.values())
    for folder, path in paths.items():
        if matches := [name for name in path if name in known]:
            classes.setdefault(folder, matches[-1])
    return classes


def _first_difference(paths: dict[Folder, Folder]) -> dict[Folder, str]:
    """Returns each path's first component after the prefix that all the paths share."""
    levels = zip(*paths.values(), strict=False)
    depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return {folder: path[depth] for folder, path in paths.items() if len(path) > depth}


def _component(folder: Folder, depth: int) -> str:
    return folder[depth] if depth < len(folder) else ""
