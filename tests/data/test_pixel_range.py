"""Bit depths, ranges, pages and formats: each gives the pixels of a clean file, or an error."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import blobs

from rsvae.data import image_files, load_labels, open_images
from rsvae.util.errors import InputError

RAMP = np.linspace(0, 255, 16 * 24).reshape(16, 24).astype(np.uint8)
# The first is dark, so that no decision can rest on it alone.
IMAGES = np.stack([RAMP // 255, RAMP, RAMP[::-1]])


@pytest.fixture(params=["on demand", "cached", "partly cached"])
def read(request, monkeypatch):
    if request.param == "partly cached":
        monkeypatch.setattr(image_files, "MAX_CACHED_BYTES", 1)
    to_load = request.param != "on demand"
    return lambda source, **options: open_images(source, to_load=to_load, **options).load()


def store(folder, images, suffix):
    if suffix == "npy":
        np.save(folder / "all.npy", images)
        return folder / "all.npy"
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.{suffix}")
    return folder


def png(depth, colour_type, row, transparent=b""):
    header = struct.pack(">IIBBBBB", 2, 1, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"]
    if transparent:
        chunks.insert(1, b"tRNS" + transparent)
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff(bits, photometric, row):
    tags = {256: 2, 257: 1, 258: bits, 262: photometric, 273: 8, 279: len(row)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I4sH", 12, row, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        pytest.param(tiff(12, 1, b"\xff\xf3\x33"), [255, 51], id="12 bits"),
        pytest.param(tiff(16, 0, b"\0\0\x33\x33"), [255, 204], id="16 bits, white is zero"),
        pytest.param(tiff(8, 0, b"\0\x33"), [255, 204], id="8 bits, white is zero"),
        pytest.param(png(2, 0, b"\x60", b"\0\1"), [255, 170], id="2 bits, transparent"),
        pytest.param(png(4, 0, b"\x53", b"\0\5"), [255, 51], id="4 bits, transparent"),
        pytest.param(png(16, 0, b"\x33\x32\x33\x33", b"\x33\x32"), [255, 51], id="16, transparent"),
        pytest.param(png(16, 2, b"\xff" * 6 + b"\x33" * 6), [255, 51], id="16-bit colour"),
        pytest.param(b"P5 2 1 1023 \x03\xff\x00\xcd", [255, 51], id="10-bit PGM"),
    ],
)
def test_what_a_file_declares_is_followed(tmp_path, read, content, shown):
    (tmp_path / "a.png").write_bytes(content)
    assert read(tmp_path)[0, 0, 0].tolist() == shown


@pytest.mark.parametrize(
    ("content", "white", "cause"),
    [
        (png(16, 2, b"\x33" * 12, b"\x33" * 6), None, "a.png: 16-bit colour with a transparent"),
        (png(16, 2, b"\x0f\xff" * 6), None, "upper 8 bits"),
        (png(16, 2, b"\x00\xff" * 6), None, "upper 8 bits"),
        (png(16, 2, b"\x0f\xff" * 6), 4095, "upper 8 bits"),
    ],
    ids=["transparent", "12 bits", "8 bits", "12 bits and white"],
)
def test_16_bit_colour_that_pillow_would_truncate_is_refused(tmp_path, content, white, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_images(tmp_path, white=white).load()


@pytest.mark.parametrize(
    ("dtype", "suffix"),
    [("u1", "npy"), ("i8", "npy"), ("u1", "png"), ("u2", "png"), ("i4", "tif")],
)
def test_zeros_and_ones_are_black_and_white(tmp_path, read, dtype, suffix):
    source = store(tmp_path, (IMAGES > 127).astype(dtype), suffix)
    np.testing.assert_array_equal(read(source)[:, 0], 255 * (IMAGES > 127))


@pytest.mark.parametrize(
    ("dtype", "white", "suffix"),
    [
        ("u2", 4080, "png"),
        ("u2", 1020, "tif"),
        ("u2", 255, "png"),
        ("i4", 255, "tif"),
        ("f4", 255, "tif"),
        ("u2", 4080, "npy"),
        ("f8", 255, "npy"),
        ("f4", 0.05, "npy"),
    ],
)
def test_another_range_is_named_and_white_sets_it(tmp_path, read, dtype, white, suffix):
    source = store(tmp_path, (IMAGES * (white / 255)).astype(dtype), suffix)
    with pytest.raises(InputError, match=f"0 to {white}.*`white`"):
        read(source)
    np.testing.assert_array_equal(read(source, white=white)[:, 0], IMAGES)
    with pytest.raises(InputError, match="the range must be"):
        read(source, white=white / 2)


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_bytes_are_scaled_only_by_a_white_that_they_can_hold(tmp_path, read, suffix):
    source = store(tmp_path, IMAGES // 17, suffix)
    for white, factor in ((None, 1), (4095, 1), (15, 17)):
        np.testing.assert_array_equal(read(source, white=white)[:, 0], IMAGES // 17 * factor)


def with_outliers(kind, dtype, white):
    """Returns images whose values are a thousandth of white, apart from outliers at white."""
    images = np.random.default_rng(0).exponential(white / 2000, (9, 16, 24))
    images[{"one pixel": (4, 0, 0), "hot pixel": (..., 0, 0), "one image": 4}[kind]] = white
    return images.astype(dtype)


@pytest.mark.parametrize("kind", ["one pixel", "hot pixel", "one image"])
@pytest.mark.parametrize(
    ("dtype", "white", "suffix"), [("f4", 1, "npy"), ("f4", 1, "tif"), ("u2", 65535, "png")]
)
def test_a_scale_set_by_outliers_is_refused(tmp_path, kind, dtype, white, suffix):
    source = store(tmp_path, with_outliers(kind, dtype, white), suffix)
    for given in (None, white):
        with pytest.raises(InputError, match="nearly black: clip any outliers"):
            open_images(source, white=given)


def test_labels_load_whatever_the_pixel_range(tmp_path):
    np.savez(tmp_path / "a.npz", x=with_outliers("one pixel", "f4", 1), y=np.arange(9))
    assert load_labels(tmp_path / "a.npz").tolist() == [*range(9)]


def test_dim_images_are_read_once_white_is_given(tmp_path):
    images = np.stack([RAMP // 20, RAMP // 20, RAMP])
    source = store(tmp_path, images / 255, "npy")
    with pytest.raises(InputError, match="a typical image"):
        open_images(source)
    np.testing.assert_array_equal(open_images(source, white=1).load()[:, 0], images)


def test_a_faint_background_is_not_taken_for_a_bad_scale(tmp_path):
    """A decoder's sigmoid outputs look like this."""
    images = np.full((5, 16, 16), 1e-5, np.float32)
    images[:, 4:6, 4:7] = 1
    source = store(tmp_path, images, "npy")
    np.testing.assert_array_equal(open_images(source).load()[:, 0], 255 * (images == 1))


def test_one_dark_image_does_not_decide_for_the_set(tmp_path, read):
    source = store(tmp_path, IMAGES.astype(np.uint16) * 257, "png")
    np.testing.assert_array_equal(read(source)[:, 0], IMAGES)


@pytest.mark.parametrize("suffix", ["tif", "npy"])
def test_floats_may_be_off_by_rounding(tmp_path, read, suffix):
    source = store(tmp_path, (IMAGES / 255 * 1.000001 - 1e-7).astype(np.float32), suffix)
    np.testing.assert_array_equal(read(source)[:, 0], IMAGES)


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(5, RAMP.T), (6, np.rot90(RAMP)), (7, RAMP[::-1, ::-1].T), (8, np.rot90(RAMP, -1))],
)
def test_rotated_tiffs_are_upright(tmp_path, read, orientation, stored, compression):
    options = {"tiffinfo": {ExifTags.Base.Orientation: orientation}, "compression": compression}
    Image.fromarray(stored).save(tmp_path / "one.tif", **options)
    pages = [Image.fromarray(stored)]
    Image.fromarray(stored).save(
        tmp_path / "two.tif", save_all=True, append_images=pages, **options
    )
    np.testing.assert_array_equal(read(tmp_path)[:, 0], [RAMP] * 3)


def test_every_page_of_a_tiff_but_its_previews(tmp_path, read):
    first, *others = map(Image.fromarray, IMAGES)
    preview = first.resize((6, 4))
    preview.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    first.save(tmp_path / "a.tif", save_all=True, append_images=[preview, *others])
    others[0].save(tmp_path / "b.gif", save_all=True, append_images=[first])
    np.testing.assert_array_equal(read(tmp_path)[:, 0], IMAGES[[0, 1, 2, 1]])
    images = open_images(tmp_path)
    np.testing.assert_array_equal(images.read(np.array([2, 3, 0]))[:, 0], IMAGES[[2, 1, 0]])
    assert images.passed_over == ("the later frames of 2 files (a.tif, b.gif)",)


@pytest.mark.parametrize("suffix", ["tga", "pnm", "pcx", "sgi", "j2k", "dib", "apng", "jpe"])
def test_all_that_pillow_reads(tmp_path, suffix):
    source = store(tmp_path, IMAGES[1:], suffix)
    (tmp_path / "table.h5").write_text("Pillow knows this suffix, but it is not an image")
    np.testing.assert_allclose(open_images(source).load()[:, 0], IMAGES[1:].astype(int), atol=4)


def test_a_colour_profile_is_ignored(tmp_path):
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    Image.new("RGB", (1, 1), (200, 30, 90)).save(tmp_path / "a.png", icc_profile=profile)
    assert open_images(tmp_path).load().ravel().tolist() == [200, 30, 90]


def test_every_kind_of_jpeg_matches_pillow(tmp_path, read):
    rotated = Image.Exif()
    rotated[ExifTags.Base.Orientation] = 3
    kinds = [("RGB", {}), ("L", {}), ("CMYK", {}), ("RGB", {"exif": rotated})]
    kinds += [("RGB", {key: True}) for key in ("progressive", "optimize", "keep_rgb")]
    expected = []
    for number, image in enumerate(blobs(2 * len(kinds), (3, 16, 24))):
        (mode, options), path = kinds[number // 2], tmp_path / f"{number:02}.jpg"
        Image.fromarray(image.transpose(1, 2, 0)).convert(mode).save(path, **options)
        decoded = np.asarray(Image.open(io.BytesIO(path.read_bytes())).convert("RGB"))
        expected.append(decoded[::-1, ::-1] if "exif" in options else decoded)
    np.testing.assert_array_equal(read(tmp_path).transpose(0, 2, 3, 1), expected)
    path.write_bytes((tmp_path / "00.jpg").read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{path.name}: .*truncated"):
        read(tmp_path)


def test_loading_opens_each_file_once(tmp_path):
    images = open_images(store(tmp_path, IMAGES[1:], "png"), to_load=True)
    for file in tmp_path.iterdir():
        file.unlink()
    np.testing.assert_array_equal(images.load()[:, 0], IMAGES[1:])
