"""Numbers the classes of a source, and reads labels from `.cls` files and `metadata.csv`."""

import csv
import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsvae.data.collection import Labels, short_list
from rsvae.data.pixel_range import Array
from rsvae.util.errors import InputError, first_line

METADATA = "metadata.csv"
# The names of a column of labels, in order of preference.
LABEL_COLUMNS = ("label", "labels", "class", "cls")
# pandas writes 3 as 3.0 in a column that has an empty cell.
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0)?")


def number_classes(labels: Array) -> tuple[Labels, tuple[str, ...]]:
    """Returns each label's class number, or −1 if it means "no label", and the sorted classes."""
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
    """Returns those of a folder's files that may hold labels."""
    return [p for p in paths if p.endswith(".cls") or posixpath.basename(p).lower() == METADATA]


def read_label_files(
    root: Path, name: str, paths: list[str], images: list[str]
) -> tuple[dict[str, str], set[str]]:
    """Returns the label of each of `images` that `paths` label, and the paths that gave any."""
    labels, used = {}, set()
    if cls_files := {sample_key(path): path for path in paths if path.endswith(".cls")}:
        for image in images:
            if path := cls_files.get(sample_key(image), ""):
                labels[image] = os.fsdecode((root / path).read_bytes()).strip()
                used.add(path)
    tables = [path for path in paths if not path.endswith(".cls")]
    # A file name is only ever looked up here, so it cannot lead outside the folder.
    listed = {_normalised(image): image for image in images} if tables else {}
    for path in tables:
        for file_name, label in _metadata_rows(root / path, f"{name}/{path}"):
            image = listed.get(_normalised(posixpath.join(posixpath.dirname(path), file_name)), "")
            if not image:
                raise InputError(
                    f"{name}/{path} lists {file_name!r}, which is not an image in {name}: "
                    f"give its path from the folder of {METADATA}, or remove its row"
                )
            if labels.setdefault(image, label) != label:
                raise InputError(
                    f"{name}/{image} has the labels {labels[image]!r} and {label!r}: "
                    f"remove one from {path}"
                )
            used.add(path)
    return labels, used


def _metadata_rows(path: Path, name: str) -> list[tuple[str, str]]:
    """Returns the (file name, label) rows, or none if the table holds something else."""
    # A table with another purpose need not be readable. Without its zeros, UTF-16 is found too.
    content = path.read_bytes().replace(b"\0", b"").lower()
    if not (re.search(rb"file.?name", content) and re.search(rb"label|class|cls", content)):
        return []
    import pandas as pd  # Slow to import.

    try:
        table = pd.read_csv(
            path, sep=None, header=None, engine="python", dtype=str, keep_default_na=False
        )
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"cannot read {name} ({first_line(error)}): save it as UTF-8 CSV"
        ) from None
    header, *rows = table.fillna("").map(str.strip).to_numpy().tolist()
    columns = [re.sub(r"[\W_]", "", column.lower()) for column in header]
    label = next((columns.index(column) for column in LABEL_COLUMNS if column in columns), None)
    if "filename" not in columns:
        raise InputError(f"{name} has no column file_name in its first row: {short_list(header)}")
    if label is None:
        return []
    return [(row[columns.index("filename")], row[label]) for row in rows if any(row)]


def _normalised(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/")))
