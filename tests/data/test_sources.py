"""Folders, archives and arrays in the forms that people save them in."""

import re
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import blobs

from rsvae.data import load_images, open_images
from rsvae.data.prepare import random_image_error
from rsvae.util.errors import InputError


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.new("L", (20, 16), picture) if isinstance(picture, int) else picture
    picture.save(path, **options)


def corners(source, size=None):
    return load_images(source, size)[:, :, 0, 0].tolist()


@pytest.mark.parametrize("packing", [None, "zip", "gztar", "xztar"])
def test_all_images_in_a_stable_order_and_nothing_else(tmp_path, packing):
    folder = tmp_path / "my scans"
    for shade, name in enumerate(["A b.JPG", "sub/deep/été.png", "sub/z.bmp", "z.PNG"]):
        save(folder / name, 50 * shade)
    for junk in [".DS_Store", "._z.png", "__MACOSX/z.png", "README", "notes.txt", ".cache/a.png"]:
        (folder / junk).parent.mkdir(exist_ok=True)
        (folder / junk).write_text("junk")
    source = (
        shutil.make_archive(tmp_path / "all", packing, tmp_path, folder.name) if packing else folder
    )
    assert corners(source) == [[0], [50], [100], [150]]


def test_linked_folders_are_read_once(tmp_path):
    save(tmp_path / "elsewhere/a.png", 9)
    (tmp_path / "set").mkdir()
    (tmp_path / "set/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert corners(tmp_path / "set") == [[9]]


def palette():
    picture = Image.new("P", (20, 16), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return picture


@pytest.mark.parametrize(
    ("name", "picture", "options", "shown"),
    [
        ("grey.png", Image.new("L", (20, 16), 77), {}, [77] * 3),
        ("bits.png", Image.new("1", (20, 16), 1), {}, [255] * 3),
        ("palette.gif", palette(), {}, [10, 20, 30]),
        ("clear.png", palette(), {"transparency": 1}, [255] * 3),
        ("alpha.png", Image.new("RGBA", (20, 16), (255, 0, 0, 51)), {}, [255, 204, 204]),
        ("grey_alpha.png", Image.new("LA", (20, 16), (0, 51)), {}, [204] * 3),
        ("print.tiff", Image.new("CMYK", (20, 16), (255, 0, 0, 0)), {}, [0, 255, 255]),
        ("deep.png", Image.new("I;16", (20, 16), 257 * 100), {}, [100] * 3),
        ("deep.tiff", Image.new("I;16B", (20, 16), 257 * 100), {}, [100] * 3),
        ("float.tiff", Image.new("F", (20, 16), 0.2), {}, [51] * 3),
    ],
)
def test_every_mode_as_a_viewer_shows_it(tmp_path, name, picture, options, shown):
    save(tmp_path / name, picture, **options)
    save(tmp_path / "z_colour.png", Image.new("RGB", (20, 16), (1, 2, 3)))
    assert corners(tmp_path) == [shown, [1, 2, 3]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_exif_rotation(tmp_path, suffix):
    upright = Image.fromarray(blobs(1, (1, 16, 24))[0, 0])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = upright.convert("RGB").transpose(Image.Transpose.ROTATE_90)
    save(
        tmp_path / f"a.{suffix}",
        stored,
        exif=exif,
        **({} if suffix == "tiff" else {"quality": 100}),
    )
    np.testing.assert_allclose(load_images(tmp_path)[0, 0], np.asarray(upright, float), atol=4)


def test_mixed_sizes(tmp_path):
    wide = np.zeros((32, 96), np.uint8)
    wide[:, 20:76] = 200
    save(tmp_path / "small.png", 10)
    save(tmp_path / "wide.png", Image.fromarray(wide))
    with pytest.raises(InputError, match=r"small.png is 20×16 but .*wide.png is 96×32.*`size`"):
        load_images(tmp_path)
    images = load_images(tmp_path, 16)
    assert images.shape == (2, 1, 16, 16)
    assert (images[1] == 200).all()  # Cropped, not squeezed.
    assert load_images(tmp_path, (16, 24)).shape == (2, 1, 16, 24)


@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_broken_image_is_named(tmp_path, kept):
    path = tmp_path / "set/broken.jpg"
    save(path, Image.fromarray(blobs(1, (1, 128, 128))[0, 0]))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"all.zip/broken.jpg"):
        load_images(shutil.make_archive(tmp_path / "all", "zip", path.parent))


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    save(tmp_path / "a.png", 1)
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        archive.add(tmp_path / "a.png", "../rsvae-escaped.png")
    with pytest.raises(InputError, match="cannot unpack"):
        load_images(tmp_path / "bad.tar")


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.npy", "a.npz", "a.txt", "folder", None])
def test_sources_that_hold_no_images_are_named(tmp_path, name):
    path = tmp_path / (name or "absent")
    if name:
        path.mkdir() if name == "folder" else path.write_text("<html>")
    with pytest.raises(InputError, match=path.name):
        load_images(path)


COLOUR, GREY = blobs(5, (3, 16, 20)), blobs(5, (1, 16, 20))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (COLOUR, COLOUR),
        (COLOUR.transpose(0, 2, 3, 1), COLOUR),
        (np.asfortranarray(COLOUR / 255), COLOUR),
        (np.concatenate([COLOUR, np.full_like(GREY, 255)], axis=1), COLOUR),
        (GREY[:, 0], GREY),
        ((GREY / 255).astype(np.float16).transpose(0, 2, 3, 1), GREY),
        (GREY.astype(">i8"), GREY),
        (GREY > 99, 255 * (GREY > 99)),
    ],
)
def test_array_layouts_give_the_same_images(tmp_path, stored, expected):
    np.save(tmp_path / "a.npy", stored)
    np.savez(tmp_path / "a.npz", stored, labels=np.arange(5))
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(load_images(tmp_path / name), expected)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (GREY.astype(float), "range must be"),
        (GREY / 127.5 - 1, "from -1"),
        (GREY * np.uint16(200), "range must be"),
        (np.where(GREY > 200, np.nan, 0), "NaN"),
        (np.array([GREY, None], dtype=object), "pickled objects"),
        (GREY.reshape(5, -1), "shape"),
        (COLOUR[0].transpose(1, 2, 0), "shape"),
        (GREY[:0], "shape"),
    ],
)
@pytest.mark.parametrize(("name", "write"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_bad_arrays_name_the_cause(tmp_path, stored, cause, name, write):
    write(tmp_path / name, stored)
    flat_in_npz = name == "a.npz" and stored.ndim == 2 and stored.dtype != object
    with pytest.raises(InputError, match="one array of images" if flat_in_npz else cause):
        load_images(tmp_path / name)


@pytest.mark.parametrize("shape", [(32, 32, 3, 50), (32, 32, 3, 4), (28, 28, 200), (28, 28, 50)])
def test_an_image_axis_that_comes_last_is_refused_with_the_shape(tmp_path, shape):
    np.savez(tmp_path / "a.npz", X=np.zeros(shape, np.uint8), y=np.zeros((shape[-1], 1)))
    with pytest.raises(InputError, match=re.escape(f"shape {shape}") + ".* axis"):
        load_images(tmp_path / "a.npz")


def test_a_pickled_array_beside_the_images_is_listed_and_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "a.npz", imgs=GREY, metadata=np.array(Marker()))
    images = open_images(tmp_path / "a.npz")
    np.testing.assert_array_equal(images.load(), GREY)
    assert images.passed_over == ("the pickled array metadata",)
    assert not (tmp_path / "ran").exists()


def test_a_pickled_test_set_is_not_replaced_by_a_random_one(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=GREY, x_test=GREY.astype(object))
    with pytest.raises(InputError, match=r"x_test \(pickled"):
        load_images(tmp_path / "a.npz")


def shades(part):
    return sorted(part.load()[:, 0, 0, 0].tolist())


def test_a_sources_own_split_and_labels_are_used(tmp_path):
    for shade in range(12):
        save(
            tmp_path / f"set/{'Train' if shade < 8 else 'test'}/class{shade % 2}/{shade}.png", shade
        )
    images = np.arange(12, dtype=np.uint8)[:, None, None] * np.ones((16, 20), np.uint8)
    classes = np.arange(12) % 2
    parts = {
        "x_test": images[8:],
        "y_test": classes[8:],
        "x_train": images[:8],
        "y_train": classes[:8],
    }
    np.savez(tmp_path / "keras.npz", **parts)
    for source in (tmp_path, tmp_path / "keras.npz"):
        collection = open_images(source)
        train, test = collection.split()
        assert (shades(train), shades(test)) == ([*range(8)], [*range(8, 12)])
        assert (train.labels() == train.load()[:, 0, 0, 0] % 2).all()
        assert shades(open_images(f"{source}:test")) == shades(test)
        rest, held_out = collection.split(holdout=4)
        assert sorted(shades(rest) + shades(held_out)) == shades(train)


def test_otherwise_the_seed_makes_the_split(tmp_path):
    np.save(
        tmp_path / "a.npy",
        np.arange(60, dtype=np.uint8)[:, None, None] * np.ones((16, 16), np.uint8),
    )
    first, again, other = (
        [*map(shades, open_images(tmp_path / "a.npy").split(s))] for s in (0, 0, 1)
    )
    assert first == again != other
    assert len(first[1]) == 10
    assert sorted(first[0] + first[1]) == [*range(60)]


def test_data_too_large_for_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    save(tmp_path / "a.png", 0)
    (tmp_path / "b.png").write_text("never opened")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**9))
    with pytest.raises(InputError, match=r"needs 5.0 GB of memory and 1.0 GB are free"):
        load_images(tmp_path, 50_000)


def test_random_image_error_is_the_mean_over_all_pairs(tmp_path):
    np.save(tmp_path / "a.npy", COLOUR)
    flat = COLOUR.reshape(5, -1) / 255
    expected = ((flat[:, None] - flat) ** 2).sum(-1).mean()
    assert random_image_error(open_images(tmp_path / "a.npy").load()) == pytest.approx(expected)
