"""Streaming gives the bytes of loading, and a large source is prepared once."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import blobs

from rsvae.data import cache, prepare
from rsvae.util import files, fingerprints, pixels


@pytest.fixture(autouse=True)
def _everything_is_large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MAX_UNCACHED_BYTES", 0)
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", -1)
    monkeypatch.setattr("rsvae.data.collection.BATCH_BYTES", 1000)


def test_the_files_and_hashes_are_those_of_the_whole_arrays():
    np.savez("a.npz", x=blobs(30, (3, 16, 20)), y=np.arange(30) % 3)
    split = prepare.open_split("a.npz")
    loaded, planned = split.load(), split.hashes()
    assert [*Path().iterdir()] == [Path("a.npz")]
    paths = {name: Path(f"{name}.npy") for name in cache.ARRAYS}
    prepare.prepare(**paths, summary=Path("summary.json"), source="a.npz")
    for path, array in zip(paths.values(), loaded, strict=False):
        np.save("whole.npy", array)
        assert path.read_bytes() == Path("whole.npy").read_bytes()
    whole = b"".join(str(x.shape).encode() + x.tobytes() for x in loaded[:2])
    assert planned["data_sha256"] == hashlib.sha256(whole).hexdigest()
    assert planned.items() <= json.loads(Path("summary.json").read_text()).items()


def test_a_second_start_reads_no_pixels_and_a_change_is_noticed(monkeypatch):
    Path("set").mkdir()
    for index, image in enumerate(blobs(12)):
        Image.fromarray(image[0]).save(f"set/{index}.png")
    first = cache.prepared("set")
    assert isinstance(first.images, np.memmap)
    with monkeypatch.context() as patched:
        for module, name in ((cache, "open_split"), (files, "sha256"), (pixels, "sha256")):
            patched.delattr(module, name)
        np.testing.assert_array_equal(cache.prepared("set").images, first.images)
    Path("set/metadata.csv").write_text("file_name,label\n0.png,cat\n")
    assert cache.prepared("set").summary["read"]["classes"] == ["cat"]
    Image.new("L", (16, 16), 77).save("set/3.png")
    changed = cache.prepared("set")
    assert 77 in np.concatenate(changed[:2])[:, 0, 0, 0]
    assert len([*Path("cache").rglob("images.npy")]) == 1
    assert len(cache.prepared("set", holdout=4).images) == 4


def test_an_array_that_changes_in_place_is_prepared_again():
    images, labels = blobs(12), np.arange(12) % 2
    cache.prepared(images, labels)
    images[:, 0, 0, 0] = 77
    assert set(cache.prepared(images, labels).images[:, 0, 0, 0]) == {77}
    assert set(cache.prepared(images, labels + 4).labels) == {4, 5}


def test_an_interrupted_preparation_is_done_again():
    np.save("a.npy", blobs(12))
    expected = np.array(cache.prepared("a.npy").test_images)
    for name in ("summary.json", "test_images.npy"):
        next(Path("cache").rglob(name)).unlink()
    np.testing.assert_array_equal(cache.prepared("a.npy").test_images, expected)


def test_a_copy_that_is_long_unused_is_deleted():
    paths = {}
    for name in "abc":
        np.save(f"{name}.npy", blobs(12))
    for name in "ab":
        paths[name] = cache.prepared(f"{name}.npy").images.filename
        os.utime(paths[name].parents[1], (0, 0))
    assert not paths["a"].exists()
    cache.prepared("b.npy")
    cache.prepared("c.npy")
    assert paths["b"].exists()
