"""Labels from metadata.csv and from .cls files."""

from pathlib import Path

import pytest
from PIL import Image

from rsvae.data import load_labels, open_images
from rsvae.data.sources import source_files
from rsvae.util.errors import InputError

IMAGES = ["a/1.png", "a/é.png", "b/3.png"]


@pytest.fixture(autouse=True)
def _images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*IMAGES, "../outside.png"]:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), 99).save(Path("set", name))


def read(text, encoding="utf-8", folder="set"):
    Path(folder, "metadata.csv").write_bytes(text.encode(encoding))
    return load_labels("set").tolist(), open_images("set").classes


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label\nb/3.png,NA\na/1.png,cat\n",
        "\ufefffile_name;label\r\nb\\3.png;NA\r\n;\r\n./a/1.png;cat\r\na/e\u0301.png;\r\n\r\n",
        ',"File Name",text,Label\n0,b/3.png,"x,\ny", NA \n1,a/1.png,z,cat\n2,a/é.png,,-1',
        "label\tfile_name\nNA\tb/3.png\ncat\ta/1.png\ncat\ta/1.png\n",
    ],
)
def test_metadata_as_people_save_it(text):
    assert read(text) == ([1, -1, 0], ("NA", "cat"))
    assert source_files(Path("set")) == [*IMAGES, "metadata.csv"]
    assert open_images("set").passed_over == ()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("10", "9", "-100"), ([1, 0, -1], ("9", "10"))),
        (("10.0", "9.0", ""), ([1, 0, -1], ("9", "10"))),
        (("07", "7", "7"), ([0, 1, 1], ("07", "7"))),
    ],
)
def test_integers_are_numbers_and_other_text_stays(labels, expected):
    assert (
        read("file_name,label\n" + "\n".join(map(",".join, zip(IMAGES, labels, strict=True))))
        == expected
    )


def test_paths_start_at_the_tables_folder():
    assert read("file_name,label\n3.png,x\n", folder="set/b") == ([-1, -1, 0], ("x",))


@pytest.mark.parametrize(
    "text",
    [
        "file_name,text\na/1.png,a cat\n",
        'file_name,text\na/1.png,a classic café, "seen\n',
        "original_filename,label\n1.jpg,cat\n",
        "Export,\nfile_name,label\na/1.png,x",
        "file_name\n",
        "id,label\n",
        "",
    ],
)
def test_a_table_without_labels_leaves_the_folders_classes(text):
    assert read(text, "cp1252") == ([0, 0, 1], ("a", "b"))
    assert open_images("set").passed_over == ("1 other file (metadata.csv)",)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("file_name,label\na/1.png,x\na/1.png,y", "utf-8", "labels 'x' and 'y'"),
        ("file_name,label\na/1.png,x,y", "utf-8", "line 2"),
        ("file_name,label\na/é.png,x", "cp1252", "UTF-8"),
        ("file_name,label\na/1.png,x", "utf-16", "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read(text, encoding)


def test_an_unpacked_shard_keeps_its_labels():
    Path("set/a/1.cls").write_text("10\n")
    Path("set/b/3.cls").write_text("9")
    assert load_labels("set").tolist() == [1, -1, 0]
    assert source_files(Path("set")) == [*IMAGES, "a/1.cls", "b/3.cls"]


def test_a_row_without_an_image_is_skipped_and_listed():
    assert read("file_name,label\n../outside.png,x\nb/3.png,y") == ([-1, -1, 0], ("y",))
    assert open_images("set").passed_over == ("the labels of 1 missing image (../outside.png)",)


@pytest.mark.parametrize("rows", ["1.png,x\n3.png,y", "a/1.png,\nb/3.png,"])
def test_a_table_that_labels_no_image_leaves_the_folders_classes(rows):
    assert read(f"filename,class\n{rows}") == ([0, 0, 1], ("a", "b"))
