"""Splits, classes and links, and the line that says what was read. Shades identify the images."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from rsvae.data import load_images, load_labels, open_images
from rsvae.data.collection import announce
from rsvae.data.prepare import open_split, prepare
from rsvae.data.sources import locate, source_files
from rsvae.util.errors import InputError

TRAIN, TEST = range(100, 108), range(200, 204)


def fill(root, pattern, shades, side=16):
    """`{}` in the pattern is the class: `even` or `odd`."""
    for shade in shades:
        folder = root / pattern.format(["even", "odd"][shade % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (side, side), shade).save(folder / f"{shade}.png")


def flat(shades):
    return np.array(shades, np.uint8)[:, None, None] * np.ones((16, 16), np.uint8)


def shades(images):
    return images[:, 0, 0, 0].tolist()


def check_split(source):
    split = open_split(str(source)).load()
    assert (sorted(shades(split.images)), sorted(shades(split.test_images))) == ([*TRAIN], [*TEST])
    assert split.labels.tolist() == [shade % 2 for shade in shades(split.images)]
    return split


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train2017/{}", "val2017/{}"),
        ("training_set/{}", "test_set/{}"),
        ("trainset/{}", "validset/{}"),
        ("TrainImages/{}", "EvalImages/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("train/train/{}", "test/{}"),
        ("train/{}", "test1/{}"),
        ("all/images/train/{}/more", "all/images/val/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_a_split_is_found_in_any_spelling(tmp_path, train, test):
    fill(tmp_path, train, TRAIN)
    fill(tmp_path, test, TEST)
    fill(tmp_path, "", [0], side=40)  # A preview.
    split = check_split(tmp_path)
    assert split.test_labels.tolist() == [shade % 2 for shade in shades(split.test_images)]


@pytest.mark.parametrize(
    "names",
    [
        ["trainA", "testA", "trainB", "testB"],
        ["train2014", "val2014", "train2017", "val2017"],
        ["train_a", "train_b", "test_c"],
        ["images", "test"],
    ],
)
def test_an_unclear_split_is_refused_where_a_split_is_needed(tmp_path, names):
    for name in names:
        fill(tmp_path, name, TEST)
    for call in (lambda: open_split(str(tmp_path)), lambda: source_files(tmp_path)):
        with pytest.raises(InputError, match=f"{names[1]}.*not clear"):
            call()
    assert len(load_images(tmp_path)) == 4 * len(names)


@pytest.mark.parametrize(
    "names", [["bus", "train"], ["invalid", "valid"], ["ant", "bullet_train", "cat", "test_tube"]]
)
def test_classes_that_sound_like_a_split(tmp_path, names):
    for number, name in enumerate(names):
        fill(tmp_path, name, range(4 * number, 4 * number + 4))
    read = open_split(str(tmp_path)).load().summary["read"]
    assert (read["split"], read["classes"]) == ("drawn with split_seed 0", names)


def test_folders_with_different_parents_are_no_split(tmp_path):
    fill(tmp_path, "vehicles/train", TRAIN)
    fill(tmp_path, "stamps/valid", TEST)
    assert open_split(str(tmp_path)).load().summary["read"]["split"] == "drawn with split_seed 0"


def test_classes_have_the_same_numbers_in_a_part_that_lacks_one(tmp_path):
    fill(tmp_path, "train/{}", TRAIN)
    fill(tmp_path, "test/{}", TEST[1::2])
    assert load_labels(f"{tmp_path}:test").tolist() == [1, 1]


def test_a_zip_with_backslashes_keeps_its_folders(tmp_path):
    fill(tmp_path, "train/{}", TRAIN)
    fill(tmp_path, "test/{}", TEST)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in tmp_path.rglob("*.png"):
            archive.write(path, "\\".join(path.parts[-3:]))
    check_split(tmp_path / "all.zip")


def test_the_line_and_the_summary_say_what_was_read(tmp_path, capsys):
    source = tmp_path / "scans"
    fill(source, "train/{}", TRAIN)
    fill(source, "test/{}", [*TEST, TRAIN[0]])
    fill(source, "train_extra/other", [1])
    fill(source, "val/{}", [2, 3])
    (source / os.fsdecode(b"caf\xe9\n.txt")).touch()
    paths = {n: tmp_path / f"{n}.npy" for n in ("images", "test_images", "labels", "test_labels")}
    prepare(**paths, summary=tmp_path / "summary.json", source=str(source))
    passed_over = [
        "3 image files outside the split (train_extra/, val/)",
        "1 other file (caf� .txt)",
    ]
    line = (
        "8 training and 5 test images, 16×16 grey; split from train/ and test/; "
        f"2 classes (even, odd); passed over {', '.join(passed_over)}; "
        "1 test image also among the training images"
    )
    assert capsys.readouterr().err == f"read {source}: {line}\n"
    assert json.loads((tmp_path / "summary.json").read_text())["read"] == {
        "line": line,
        "split": "from train/ and test/",
        "classes": ["even", "odd"],
        "unlabelled_images": 0,
        "passed_over": passed_over,
        "test_copies": 1,
    }
    for images, labels in (("images", "labels"), ("test_images", "test_labels")):
        np.testing.assert_array_equal(
            np.load(paths[images])[:, 0, 0, 0] % 2, np.load(paths[labels])
        )
    announce(open_images(source))
    assert "16 images, 16×16 grey; no split applied; 2 classes" in capsys.readouterr().err


def test_a_test_set_of_copies_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=flat(TRAIN), x_test=flat(TRAIN[:4]))
    with pytest.raises(InputError, match=r"all 4 test images .* are copies"):
        open_split(str(tmp_path / "a.npz")).load()


@pytest.mark.parametrize(
    "links",
    [
        {"alias": "odd"},
        {"even/other": "../odd", "odd/other": "../even"},
        {"even/up": "../..", "odd/here": ".", "a": "b", "b": "even"},
    ],
)
def test_each_real_folder_once_under_its_own_name(tmp_path, links):
    fill(tmp_path, "set/{}", TEST)
    fill(tmp_path, "outside", [1])
    for link, target in links.items():
        (tmp_path / "set" / link).symlink_to(target)
    assert shades(load_images(tmp_path / "set")) == [200, 202, 201, 203]
    assert open_images(tmp_path / "set").classes == ("even", "odd")


@pytest.mark.parametrize(
    ("name", "target"),
    [("gone", "../absent"), ("ring", "ring"), ("a.dcm", ""), ("a.CR2", ""), ("a.jxl", "")],
)
def test_a_broken_link_or_unreadable_format_is_named(tmp_path, name, target):
    fill(tmp_path, "{}", TEST)
    if target:
        (tmp_path / name).symlink_to(target)
    else:
        (tmp_path / name).touch()
    for call in (load_images, source_files):
        with pytest.raises(InputError, match=f"/{name}"):
            call(tmp_path)


def test_source_files_are_the_images_in_order(tmp_path):
    for pattern, shade in (("a b", 1), ("a", 2), ("", 3)):
        fill(tmp_path, pattern, [shade])
    (tmp_path / "README").touch()
    assert source_files(tmp_path) == ["3.png", "a/2.png", "a b/1.png"]


def test_a_folder_with_a_datasets_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fashion_mnist").mkdir()
    Path("fashion_mnist/t10k-images-idx3-ubyte.gz").touch()
    assert locate("fashion_mnist") is None
    fill(tmp_path, "fashion_mnist", TEST)
    with pytest.raises(InputError, match=r"write \./fashion_mnist"):
        locate("fashion_mnist")
    assert shades(load_images("./fashion_mnist")) == [*TEST]


def test_labels_match_torchvision_whatever_the_image_sizes(tmp_path):
    from torchvision.datasets import ImageFolder

    fill(tmp_path, "{}", TRAIN)
    fill(tmp_path, "large", TEST, side=20)
    labels = load_labels(tmp_path)
    assert (labels.dtype, labels.tolist()) == (torch.int64, ImageFolder(tmp_path).targets)


def test_parts_of_a_source_without_a_split_are_those_of_training(tmp_path):
    fill(tmp_path, "{}", range(30))
    split = open_split(str(tmp_path))
    for part, expected in (("train", split.train), ("test", split.test)):
        found = shades(load_images(f"{tmp_path}:{part}"))
        assert sorted(found) == sorted(shades(expected.load()))
        assert load_labels(f"{tmp_path}:{part}").tolist() == [shade % 2 for shade in found]


ODD = np.arange(8) % 2


@pytest.mark.parametrize(
    "labels", [ODD, ODD[:, None], ODD[None], np.eye(2)[ODD], np.array(["even", "odd"])[ODD]]
)
def test_labels_in_any_form_and_for_training_only(tmp_path, labels):
    images = {"trainX": flat(TRAIN), "valX": flat([1]), "testX": flat(TEST)}
    np.savez(tmp_path / "a.npz", **images, trainY=labels, label_names=["even", "odd"])
    split = check_split(tmp_path / "a.npz")
    assert split.test_labels.tolist() == [-1] * 4
    assert split.summary["read"]["passed_over"] == ["the array valX", "the array label_names"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(ODD[1:], r"8 images .* shape \(7,\)"), (np.ones((8, 3)), "has no labels")],
)
def test_labels_that_are_not_a_class_for_each_image(tmp_path, labels, cause):
    np.savez(tmp_path / "a.npz", x=flat(TRAIN), y=labels)
    with pytest.raises(InputError, match=cause):
        load_labels(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("labels", "expected", "classes"),
    [
        ([7, -1, 3, -1], [1, -1, 0, -1], ("3", "7")),
        ([7, np.nan, 3, -100], [1, -1, 0, -1], ("3.0", "7.0")),
        (["b", "", "a", "nan"], [1, -1, 0, -1], ("a", "b")),
        ([b"b", b"", b"a", b"-1"], [1, -1, 0, -1], ("a", "b")),
        ([[0, 1], [0, 0], [1, 0], [np.nan, np.nan]], [1, -1, 0, -1], ("0", "1")),
        ([[0, 1], [-1, -1], [0, 1], [0, 0]], [0, -1, 0, -1], ("1",)),
        ([1, -1, 0, -1], [1, -1, 0, -1], ("0", "1")),
        ([1, -1, 1, -1], [1, 0, 1, 0], ("-1", "1")),
        ([1, -1, 0, -2], [3, 1, 2, 0], ("-2", "-1", "0", "1")),
    ],
)
def test_unlabelled_images_get_no_class(tmp_path, labels, expected, classes):
    np.savez(tmp_path / "a.npz", x=flat(TEST), y=labels)
    assert load_labels(tmp_path / "a.npz").tolist() == expected
    assert open_images(tmp_path / "a.npz").classes == classes


def test_a_change_of_labels_changes_only_their_hash(tmp_path):
    hashes = []
    for labels in (ODD, 1 - ODD):
        np.savez(tmp_path / "a.npz", x=flat(TRAIN), y=labels)
        hashes.append(open_split(str(tmp_path / "a.npz")).hashes())
    assert hashes[0]["data_sha256"] == hashes[1]["data_sha256"]
    assert hashes[0]["labels_sha256"] != hashes[1]["labels_sha256"]
