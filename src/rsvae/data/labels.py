"""Numbers the classes of a source, and reads labels from `.cls` files and `metadata.csv`."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsvae.data.collection import Labels
from rsvae.data.pixel_range import Array
from rsvae.util.errors import InputError, first_line

# The names of a column of labels, in order of preference.
LABEL_COLUMNS = ("label", "labels", "class", "cls")
# pandas writes 3 as 3.0 in a column that has an empty cell.
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0)?")


def number_classes(labels: Array) -> tuple[Labels, tuple[str, ...]]:
    """Returns each label's class number (−1 for an unlabelled image) and the sorted classes."""
    values, value_of_image = np.unique(labels, return_inverse=True)
    is_class = _is_class(values)
    numbers = np.where(is_class, is_class.cumsum() - 1, -1)[value_of_image]
    return numbers, tuple(map(_text, values[is_class]))


def number_texts(texts: Sequence[str]) -> tuple[Labels, tuple[str, ...]]:
    """Like `number_classes`, for labels read as text. Integers are sorted by their value."""
    labels, numbers = np.array(texts, str), np.full(len(texts), -1, np.int64)
    given = labels[labels != ""]
    if all(map(INTEGER.fullmatch, np.unique(given))):
        given = given.astype(float).astype(np.int64)
    numbers[labels != ""], classes = number_classes(given)
    return numbers, classes


def _is_class(values: Array) -> Array:
    """Returns False for each distinct label that marks an unlabelled image, such as −1 or NaN."""
    if values.dtype.kind not in "if":
        return ~np.isin([_text(value) for value in values], ["", "-1", "nan"])
    finite = np.isfinite(values)
    # Negative labels are classes only in a signed scheme: ±1, or a scale such as −2 to 2.
    numbers = set(values[finite].tolist())
    is_signed = numbers == {-1, 1} or numbers >= {-2, -1}
    return finite if is_signed else finite & (values >= 0)


def _text(label: object) -> str:
    return os.fsdecode(label) if isinstance(label, bytes) else str(label)


def sample_key(path: str) -> str:
    """Returns the path up to its name's first dot, which a WebDataset sample's files share."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + name.partition(".")[0]


def label_files(paths: list[str]) -> list[str]:
    """Returns the paths of the `.cls` files and of each `metadata.csv`."""
    return [path for path in paths if path.endswith(".cls") or _is_metadata(path)]


def read_label_files(
    root: Path, name: str, other_files: list[str], images: list[str]
) -> tuple[dict[str, str], set[str], list[str]]:
    """Reads the labels of `images` from the label files among `other_files`.

    Returns each labelled image's label, the files that gave a label, and the file names that a
    table lists but that are not among `images`.
    """
    labels, used, missing = {}, set(), []
    # A table's file name is only looked up here and never opened, so it cannot lead outside.
    by_path = {_normalised(image): image for image in images}
    cls_files = {sample_key(path): path for path in other_files if path.endswith(".cls")}
    for image in images:
        if path := cls_files.get(sample_key(image), ""):
            labels[image] = os.fsdecode((root / path).read_bytes()).strip()
            used.add(path)
    for path in filter(_is_metadata, other_files):
        for file_name, label in _metadata_rows(root / path, f"{name}/{path}"):
            image = by_path.get(_normalised(posixpath.join(posixpath.dirname(path), file_name)), "")
            if not image:
                missing.append(file_name)
            elif labels.setdefault(image, label) == label:
                used.add(path)
            else:
                raise InputError(
                    f"{name}/{image} has the labels {labels[image]!r} and {label!r}: "
                    f"remove one from {path}, or rename that file to ignore it"
                )
    return labels, used, missing


def _is_metadata(path: str) -> bool:
    return posixpath.basename(path).lower() == "metadata.csv"


def _metadata_rows(path: Path, name: str) -> list[tuple[str, str]]:
    """Returns the (file name, label) rows, or none if the header lacks one of those columns."""
    with path.open(encoding="utf-8", errors="replace") as file:
        header = file.readline()
    separator = max(",;\t", key=header.count)
    # A table with another purpose is never parsed, so it need not be valid.
    if not _find_columns(header.split(separator)):
        return []
    import pandas as pd  # Slow to import.

    try:
        table = pd.read_csv(path, sep=separator, header=None, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise InputError(
            f"cannot read {name} ({first_line(error)}): save it as UTF-8 CSV, or rename it to "
            "ignore it"
        ) from None
    columns = _find_columns(table.iloc[0].tolist())
    rows = table.iloc[1:, columns].fillna("").map(str.strip).to_numpy().tolist()
    return [(row[0], row[1]) for row in rows if any(row)]


def _find_columns(header: list[str]) -> list[int]:
    """Returns the positions of the file names and of the labels, or none unless it has both."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    labels = [names.index(column) for column in LABEL_COLUMNS if column in names]
    return [names.index("filename"), labels[0]] if labels and "filename" in names else []


def _normalised(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/")))
