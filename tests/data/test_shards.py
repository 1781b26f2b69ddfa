"""Parquet files and WebDataset shards, as their own libraries write them: see make_published.py."""

import io
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rsvae.data import load_images, load_labels, open_images
from rsvae.data.prepare import open_split
from rsvae.data.sources import source_files
from rsvae.util.errors import InputError

TRAIN, VALIDATION, TEST = [*range(100, 112)], [*range(150, 156)], [*range(200, 204)]


@pytest.fixture(autouse=True)
def _published(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).with_name("published.tar.xz")) as tar:
        tar.extractall(filter="data")


def shades(source):
    return load_images(source)[:, 0, 0, 0].tolist()


def png(shade):
    Image.new("L", (16, 16), shade).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize(
    "layout",
    [
        "data/{split}-{index:05}-of-00002.parquet",
        "plain_text/{split}-{index:05}-of-00002-8c1f07e2ab34d956.parquet",
        "dev_set/partial-{split}/{index:04}.parquet",
        "{split}_{index}.parquet",
    ],
)
def test_parquet_keeps_its_class_numbers_and_tests_on_the_labelled_split(layout):
    for file in Path("parquet/data").iterdir():
        split, index, *_ = file.name.split("-")
        path = Path("hub", layout.format(split=split, index=int(index)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(file.absolute())  # As in Hugging Face's cache.
    Path("hub/preview.png").write_bytes(png(0))
    Path("hub/README.md").write_text("![](preview.png)")
    Path("hub/hub.py").write_text("raise SystemExit")
    split = open_split("hub").load()
    assert sorted(split.images[:, 0, 0, 0]) == TRAIN
    assert sorted(split.test_images[:, 0, 0, 0]) == VALIDATION
    assert split.labels.tolist() == (split.images[:, 0, 0, 0] % 3).tolist()
    assert split.summary["read"]["classes"] == ["zebra", "ant", "moth", "unused"]
    unused = ["3 other files (preview.png, README.md, hub.py)", "1 column (id)"]
    assert split.summary["read"]["passed_over"][1:] == unused
    assert shades("hub") == TEST + TRAIN + VALIDATION
    assert load_labels("hub").tolist() == [-1] * 4 + [s % 3 for s in TRAIN + VALIDATION]
    assert len(source_files(Path("hub"))) == 6


def test_an_unlabelled_test_split_is_used_if_there_is_no_other():
    for file in Path("parquet/data").glob("validation*"):
        file.unlink()
    assert shades("parquet:test") == TEST
    assert open_split("parquet").test.labels().tolist() == [-1] * 4


def test_one_parquet_file_and_an_archive_of_them():
    assert shades("parquet/data/train-00001-of-00002.parquet") == TRAIN[6:]
    assert shades(shutil.make_archive("hub", "gztar", "parquet") + ":train") == TRAIN


def test_two_subsets_are_not_mixed():
    shutil.copytree("parquet/data", "parquet/other")
    with pytest.raises(InputError, match="name the folder of one subset"):
        open_split("parquet")


def test_parquet_from_another_program():
    columns = {"jpg": [png(1), png(2), png(3)], "label": ["b", None, "a"]}
    pq.write_table(pa.table(columns), "plain.parquet")
    assert (shades("plain.parquet"), load_labels("plain.parquet").tolist()) == (
        [1, 2, 3],
        [1, -1, 0],
    )


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"image": [{"bytes": b"", "path": ""}, {"path": "a.png"}]}, "row 1 holds no image bytes"),
        ({"image": [png(1), b"text"]}, "row 1: not an image"),
        ({"photo": [png(1)], "mask": [png(1)]}, "one column of images.*photo, mask"),
        ({"text": ["a"]}, "one column of images"),
    ],
)
def test_bad_parquet_is_named(columns, cause):
    Path("a.png").write_bytes(png(1))
    pq.write_table(pa.table(columns), "bad.parquet")
    with pytest.raises(InputError, match=cause):
        load_images("bad.parquet")


@pytest.mark.parametrize("kept", [0, 100, 1024 * 7, 1024 * 7 + 100])
@pytest.mark.parametrize(
    "name", ["webdataset/set-train-000000.tar", "parquet/data/train-00000-of-00002.parquet"]
)
def test_a_shard_that_is_cut_off_is_named(name, kept):
    Path(name).write_bytes(Path(name).read_bytes()[:-1][:kept])
    with pytest.raises(InputError, match=f"{name}.*download it again"):
        load_images(name.partition("/")[0])


def test_webdataset_labels_are_sorted_as_numbers():
    pq.write_table(pa.table({"url": ["a"]}), "webdataset/set-train-000000.parquet")
    assert (shades("webdataset:train"), shades("webdataset:test")) == (TRAIN, TEST)
    for source in ("webdataset", "webdataset:test", "webdataset/set-train-000001.tar"):
        assert open_images(source).classes == ("0", "5", "10")
        assert load_labels(source).tolist() == [shade % 3 for shade in shades(source)]


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("a.png", tarfile.SYMTYPE, "is a link"),
        ("train/100.mask.png", tarfile.REGTYPE, "two images"),
    ],
)
def test_a_shard_with_a_link_or_a_second_image(name, kind, cause):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../a.png"
    with tarfile.open("webdataset/set-train-000000.tar", "a") as tar:
        tar.addfile(member)
    with pytest.raises(InputError, match=cause):
        load_images("webdataset")


@pytest.mark.parametrize(("count", "other_file"), [(1, "notes.txt"), (8, "README.md")])
@pytest.mark.parametrize("folder", ["webdataset", "parquet"])
def test_a_folder_of_images_stays_one_beside_shards(folder, count, other_file):
    Path(folder, other_file).touch()
    expected = [20 * number for number in range(1, count + 1)]
    for shade in expected:
        Path(f"{folder}/{shade:03}.png").write_bytes(png(shade))
    assert shades(folder) == expected


def test_a_split_inside_a_tar_is_not_mixed():
    for shade in TRAIN + TEST:
        path = Path("set", "train" if shade in TRAIN else "test", f"{shade}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(shade))
    shutil.make_archive("download/set", "tar", "set")
    with pytest.raises(InputError, match="hold train/ and test/"):
        open_split("download")
    assert shades("download/set.tar:test") == TEST


def test_labels_follow_their_images_across_row_groups_and_a_holdout():
    Path("rows").mkdir()
    for name, values in {
        "extra": range(1, 9),
        "test": range(10, 20),
        "train": range(20, 250),
    }.items():
        table = pa.table({"image": [*map(png, values)], "label": [shade % 7 for shade in values]})
        pq.write_table(table, f"rows/{name}-0.parquet", row_group_size=33)
    split = open_split("rows", holdout=30).load()
    train, held_out = split.images[:, 0, 0, 0], split.test_images[:, 0, 0, 0]
    assert sorted([*train, *held_out]) == [*range(20, 250)]
    assert [*split.labels, *split.test_labels] == [*train % 7, *held_out % 7]
