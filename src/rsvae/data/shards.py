"""Reads a dataset that is published in shards: Hugging Face parquet files or WebDataset tars."""

import io
import json
import os
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from rsvae.data.collection import Collection, ReadOptions, mention, short_list
from rsvae.data.image_files import ImageFiles, is_image
from rsvae.data.labels import LABEL_COLUMNS, number_texts, sample_key
from rsvae.data.splits import find_split
from rsvae.util.errors import InputError, first_line
from rsvae.util.limits import require_disk

# Tars come first, because img2dataset writes a parquet file of metadata beside each.
SUFFIXES = (".tar", ".parquet")
# The end of train-00000-of-00002.parquet, train/0000.parquet or train-000017.tar.
SHARD_NUMBER = re.compile(r"[-_./]?(\d+(-of-\d+(-\w+)?)?)?\.\w+$")
ROWS_PER_BATCH = 100


class Sample(NamedTuple):
    """An encoded image, as a range of bytes in a file, and its label or ""."""

    name: str
    file: str
    start: int
    size: int
    label: str

    def open(self) -> IO[bytes]:
        descriptor = os.open(self.file, os.O_RDONLY)
        try:
            return io.BytesIO(os.pread(descriptor, self.size, self.start))
        finally:
            os.close(descriptor)


def _group(paths: list[str]) -> dict[str, list[str]]:
    """Groups shards by their path without its number, such as `train`."""
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(SHARD_NUMBER.sub("", path[shared:]), []).append(path)
    return groups


def open_shards(
    root: Path, name: str, paths: list[str], options: ReadOptions, owner: object = None
) -> Collection:
    """Opens the shards at `paths` below `root`. The collection keeps `owner` alive."""
    parquet = ParquetReader()
    read_shard = parquet.samples if paths[0].lower().endswith(".parquet") else _tar_samples
    groups = {
        group: [sample for path in shards for sample in read_shard(root / path, name, path)]
        for group, shards in _group(paths).items()
    }
    split = _find_split(name, groups, options)
    outside = [group for group in groups if split and group not in split]
    used = [group for group in groups if not (options.to_split and group in outside)]
    samples = [sample for group in used for sample in groups[group]]
    if not samples:
        raise InputError(f"{name} holds no images, in {short_list(paths, 3)}")

    def open_sample(index: int, _owners: object = (owner, parquet)) -> IO[bytes]:
        return samples[index].open()

    files = ImageFiles(open_sample, name, [sample.name for sample in samples], options)
    texts = [sample.label for group in groups.values() for sample in group]
    if classes := parquet.classes:  # The dataset's own numbers, even if a class has no image.
        labels = np.array([int(text or -1) for text in texts]).clip(-1)
    else:
        labels, classes = number_texts(texts)
    group_of = np.repeat([*groups], [*map(len, groups.values())])
    rows = np.flatnonzero(np.isin(group_of, used))[[file for file, _ in files.frames]]
    parts = zip(("train", "test"), split or (), strict=False)
    return Collection(
        name,
        files.shape,
        np.arange(len(rows)),
        files.read,
        labels[rows],
        classes,
        parts={part: np.flatnonzero(group_of[rows] == group) for part, group in parts},
        split_origin=f"from the shards of {split[0]} and {split[1]}" if split else "",
        outside_split=tuple(f"the shards of {group}" for group in outside),
        passed_over=(*mention("column", [*parquet.unused_columns]), *files.passed_over()),
    )


def _find_split(
    name: str, groups: dict[str, list[Sample]], options: ReadOptions
) -> tuple[str, str] | None:
    """Prefers labelled shards, because datasets such as ImageNet hide the labels of `test`."""
    labelled = [group for group in groups if any(s.label not in ("", "-1") for s in groups[group])]
    try:
        split = find_split(name, groups)
        if split and split[0] in labelled:
            return find_split(name, labelled) or split
    except InputError as error:
        if options.to_split:
            raise InputError(f"{error}, or name the folder of one subset") from None
        return None  # An ambiguous split does not matter when all images are used.
    return split


def _tar_samples(file: Path, source: str, path: str) -> Iterator[Sample]:
    """Yields a WebDataset shard's samples. Nothing is unpacked, and no link is followed."""
    images: dict[str, tarfile.TarInfo] = {}
    labels, name = {}, f"{source}/{path}"
    try:
        with file.open("rb") as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                key = sample_key(member.name)
                if member.isdir() or member.name.rpartition("/")[2].startswith("."):
                    continue
                if not member.isfile():
                    raise InputError(f"{name}/{member.name} is a link: store the file itself")
                if member.name.endswith(".cls"):
                    stream.seek(member.offset_data)
                    labels[key] = os.fsdecode(stream.read(member.size)).strip()
                elif is_image(member.name, name) and images.setdefault(key, member) is not member:
                    raise InputError(
                        f"{name} has two images in one sample, {images[key].name} and "
                        f"{member.name}: keep one"
                    )
            stream.seek(tar.offset)  # tarfile takes a cut between two files for the end.
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut off")
    except tarfile.TarError as error:
        raise InputError(f"cannot read {name} ({error}): download it again") from None
    for key, member in images.items():
        place = str(file), member.offset_data, member.size
        yield Sample(f"{path}/{member.name}", *place, labels.get(key, ""))


class ParquetReader:
    """Copies the encoded images to a temporary file, because parquet has no random access."""

    def __init__(self) -> None:
        self.copy = tempfile.NamedTemporaryFile(prefix="rsvae-", buffering=2**20)  # noqa: SIM115
        self.classes: tuple[str, ...] | None = None
        """The names of a `ClassLabel` column. They are empty for any other column."""
        self.unused_columns: dict[str, None] = {}

    def samples(self, file: Path, source: str, path: str) -> Iterator[Sample]:
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

        name, row = f"{source}/{path}", 0
        advice = "set TMPDIR to a folder with more room"
        require_disk(f"reading {name}", file.stat().st_size, Path(self.copy.name).parent, advice)
        try:
            with ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
                columns = self._choose_columns(table.schema_arrow, name)
                for batch in table.iter_batches(ROWS_PER_BATCH, columns=columns, use_threads=False):
                    for values in batch.to_pylist():
                        yield self._store(source, f"{path}/row {row}", *map(values.get, columns))
                        row += 1
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"cannot read {name} ({first_line(error)}): download it again, with Git LFS if "
                "it is a clone"
            ) from None
        self.copy.flush()

    def _store(self, source: str, row: str, image: Any, label: Any = None) -> Sample:
        content = image["bytes"] if isinstance(image, dict) else image
        if content is None:  # A path in the file could lead anywhere, so it is never followed.
            raise InputError(
                f"{source}/{row} holds no image bytes: embed the images, as push_to_hub does"
            )
        if self.classes and (label or 0) >= len(self.classes):
            raise InputError(f"{source}/{row} has label {label}, of {len(self.classes)} classes")
        file, text = self.copy.file, "" if label is None else str(label)
        return Sample(row, self.copy.name, file.tell(), file.write(content), text)

    def _choose_columns(self, schema: Any, name: str) -> list[str]:
        """Returns the column of images and, if there is one, the column of labels."""
        import pyarrow as pa

        info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
        class_names = {
            column: tuple(feature["names"])
            for column, feature in info.get("features", {}).items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
        images, plain = [], []
        for column in schema:
            types = {field.name: field.type for field in column.flatten()}
            # Hugging Face's Image is a struct of `bytes` and `path`.
            if types.get(f"{column.name}.bytes", column.type) in (pa.binary(), pa.large_binary()):
                images.append(column.name)
            elif not pa.types.is_nested(column.type):
                plain.append(column.name)
        if len(images := [column for column in images if column == "image"] or images) != 1:
            raise InputError(
                f"{name} needs one column of images, or one that is named `image`, and has: "
                f"{short_list(schema.names)}"
            )
        labels = [column for column in (*LABEL_COLUMNS, *class_names) if column in plain][:1]
        classes = class_names.get(labels[0], ()) if labels else self.classes
        if self.classes not in (None, classes):
            raise InputError(f"{name} has other classes than the files before it: name one subset")
        self.classes = classes
        self.unused_columns |= dict.fromkeys(c for c in schema.names if c not in images + labels)
        return images + labels
