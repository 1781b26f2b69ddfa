"""Reads a dataset that is published in shards: Hugging Face parquet files or WebDataset tars."""

import io
import itertools
import json
import os
import re
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from rsvae.data.collection import Collection, Labels, ReadOptions, mention, short_list
from rsvae.data.image_files import is_image, open_image_files
from rsvae.data.labels import LABEL_COLUMNS, number_texts, sample_key
from rsvae.data.splits import find_folder_split, find_split, folder_of
from rsvae.util.errors import InputError, first_line
from rsvae.util.limits import require_disk

# The end of train-00000-of-00002.parquet, train/0000.parquet or train-000017.tar.
SHARD_NUMBER = re.compile(r"[-_./]?(\d+(-of-\d+(-\w+)?)?)?\.\w+$")
ROWS_PER_BATCH = 100


class Sample(NamedTuple):
    """An encoded image, which is `size` bytes from `start` in `file`, and its label or ""."""

    name: str
    """Its name in the shard."""
    file: str
    start: int
    size: int
    label: str

    def open(self) -> IO[bytes]:
        descriptor = os.open(self.file, os.O_RDONLY)  # Quicker than a file object for each image.
        try:
            return io.BytesIO(os.pread(descriptor, self.size, self.start))
        finally:
            os.close(descriptor)


def open_shards(root: Path, name: str, paths: list[str], options: ReadOptions) -> Collection:
    """Opens the shards at `paths` below `root`, which messages call `name`."""
    parquet = ParquetReader()
    read_shard = parquet.samples if paths[0].lower().endswith(".parquet") else _tar_samples
    shared_folder = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071
    samples, names, groups = [], [], []
    for path in paths:
        # A group is the shards that differ only in their number, such as those of `train`.
        group = SHARD_NUMBER.sub("", path[shared_folder:])
        for sample in read_shard(root / path, f"{name}/{path}"):
            samples.append(sample)
            names.append(f"{path}/{sample.name}")
            groups.append(group)
    if not samples:
        raise InputError(f"{name} holds no images, in {short_list(paths, 3)}")

    if classes := parquet.classes:  # The dataset's own numbers, even if a class has no image.
        labels = np.array([int(sample.label or -1) for sample in samples]).clip(-1)
    else:
        labels, classes = number_texts([sample.label for sample in samples])
    split = _find_split(name, groups, labels, options)
    if options.to_split and not split:
        _refuse_inner_split(name, samples)
    part_of = {split[0]: "train", split[1]: "test"} if split else {}
    parts = [part_of.get(group, "") for group in groups]
    images = open_image_files(
        name, names, lambda i: samples[i].open(), labels, classes, parts, options
    )
    outside = sorted({*groups} - {*split}) if split else []
    return replace(
        images,
        split_origin=f"from the shards of {split[0]} and {split[1]}" if split else "",
        outside_split=tuple(f"the shards of {group}" for group in outside),
        passed_over=(*mention("column", sorted(parquet.unused_columns)), *images.passed_over),
        temporary_files=(parquet.copy,),
    )


def _find_split(
    name: str, groups: list[str], labels: Labels, options: ReadOptions
) -> tuple[str, str] | None:
    """Returns the training and the test group, given each sample's group and label.

    A labelled group is preferred, because datasets such as ImageNet hide the labels of `test`.
    """
    labelled = sorted(set(itertools.compress(groups, labels >= 0)))
    try:
        split = find_split(name, sorted(set(groups)))
        if split and split[0] in labelled:
            return find_split(name, labelled) or split
    except InputError as error:
        if options.to_split:
            raise InputError(f"{error}, or name the folder of one subset") from None
        return None  # An ambiguous split does not matter when all images are used.
    return split


def _refuse_inner_split(name: str, samples: list[Sample]) -> None:
    """Refuses tars that hold train and test folders, whose images a random split would mix."""
    if inner := find_folder_split(name, {folder_of(sample.name) for sample in samples}):
        raise InputError(
            f"the tar files in {name} hold {inner.train}/ and {inner.test}/, so they are not "
            "WebDataset shards: unpack them, or name a single one as the source"
        )


def _tar_samples(file: Path, name: str) -> Iterator[Sample]:
    """Yields a WebDataset shard's samples. Nothing is unpacked, and no link is followed."""
    images: dict[str, tarfile.TarInfo] = {}
    labels = {}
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
            # tarfile does not notice a cut between two members, so look for the closing block.
            stream.seek(tar.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut off")
    except tarfile.TarError as error:
        raise InputError(f"cannot read {name} ({error}): download it again") from None
    for key, member in images.items():
        yield Sample(member.name, str(file), member.offset_data, member.size, labels.get(key, ""))


class ParquetReader:
    """Copies the encoded images to a temporary file, because parquet has no random access."""

    def __init__(self) -> None:
        self.copy = tempfile.NamedTemporaryFile(prefix="rsvae-", buffering=2**20)  # noqa: SIM115
        self.classes: tuple[str, ...] | None = None
        """A `ClassLabel` column's names, () for other labels, or None until a file has labels."""
        self.unused_columns: set[str] = set()

    def samples(self, file: Path, name: str) -> Iterator[Sample]:
        """Yields a sample for each row of a parquet file."""
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

        advice = "set TMPDIR to a folder with more room"
        require_disk(f"reading {name}", file.stat().st_size, Path(self.copy.name).parent, advice)
        try:
            with ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
                columns = self._choose_columns(table.schema_arrow, name)
                batches = table.iter_batches(ROWS_PER_BATCH, columns=columns, use_threads=False)
                for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                    yield self._store(name, f"row {number}", *map(row.get, columns))
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"cannot read {name} ({first_line(error)}): download it again, with Git LFS if "
                "it is a clone"
            ) from None
        self.copy.flush()

    def _store(self, name: str, row: str, image: Any, label: Any = None) -> Sample:
        content = image["bytes"] if isinstance(image, dict) else image
        if content is None:  # A path in the file could lead anywhere, so it is never followed.
            raise InputError(
                f"{name}/{row} holds no image bytes: embed the images, as push_to_hub does"
            )
        if self.classes and (label or 0) >= len(self.classes):
            raise InputError(
                f"{name}/{row} has label {label}, but there are only {len(self.classes)} classes"
            )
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
        self.unused_columns |= set(schema.names) - {*images, *labels}
        return images + labels
