"""Data that is too large is refused at once. Subprocesses cap memory, time and file size."""

import gzip
import io
import re
import struct
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import run

from rsvae.data import open_images
from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk

CAPPED = """
import resource, sys
for limit, most in (("AS", 2**31), ("CPU", 10), ("FSIZE", 2**20)):
    resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))
import itertools, pathlib, numpy
from rsvae.util.errors import InputError
from rsvae.data import export, open_images

def read(name, size=None):
    open_images(name, size, to_load=True).load()

def write(name, count):
    batches = itertools.repeat(numpy.zeros((1, 3, 128, 128), numpy.uint8))
    export.save(batches, count, pathlib.Path(name))

try:
    eval(sys.argv[1])
except InputError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def bombs(tmp_path_factory):
    """Small files that declare far more than they hold."""
    folder = tmp_path_factory.mktemp("bombs")
    member = tarfile.TarInfo("a.png")
    member.size = 10**15
    (folder / "huge.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(1024)))
    for name, count, size in (
        ("huge.zip", 1, 10**15),
        ("dense.zip", 11, 10**8),
        ("huge.npz", 1, 10**15),
    ):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for number in range(count):
                archive.writestr(f"{number}.npy", b"")
                archive.filelist[-1].file_size = size
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (10**12, 32, 32)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(folder / "header.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    for name in ("small", "wide"):
        (folder / name).mkdir()
        Image.new("L", (16, 16), 99).save(folder / name / "a.bmp")
    with (folder / "wide/a.bmp").open("rb+") as file:
        file.seek(18)
        file.write(struct.pack("<ii", 14_000, 14_000))
    return folder


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("read('huge.tar.gz')", r"unpacking huge.tar.gz needs 1.0 PB in .* TMPDIR"),
        ("read('huge.zip')", r"unpacking huge.zip needs 1.0 PB in "),
        ("read('dense.zip')", r"needs at least 1.1 GB, over 200 times its size"),
        ("read('huge.npz')", r"huge.npz needs 1.0 PB of memory"),
        ("read('header.npz')", r"header.npz does not fit in memory"),
        ("read('wide', 16)", r"wide/a.bmp: .*196000000 pixels"),
        ("read('small', 10**7)", r"small needs 100.0 TB of memory"),
        ("write('a.npy', 10**9)", r"an array of 1,000,000,000 images needs 49.2 TB"),
        ("write('samples', 10**9)", r"a folder of 1,000,000,000 images needs 53.2 TB"),
        ("write('a.png', 10**9)", r"a sheet takes at most 10,000 images"),
    ],
)
def test_refused_with_the_size_and_nothing_left_behind(bombs, call, message):
    before = set(bombs.rglob("*"))
    printed = run(sys.executable, "-c", CAPPED, call, cwd=bombs, env={"TMPDIR": str(bombs)})
    assert re.search(message, printed), printed
    assert set(bombs.rglob("*")) == before


def test_a_tar_is_measured_as_a_whole_before_any_of_it_is_written(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for number in range(3):
            archive.addfile(tarfile.TarInfo(f"{number}.png"))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(InputError, match=r"needs 12.3 kB in .* and 10.0 kB are free"):
        open_images(tmp_path / "a.tar")


def test_the_folder_to_be_written_need_not_exist(tmp_path):
    require_disk("a byte", 1, tmp_path / "new/deeper")
    with pytest.raises(InputError, match=r"everything needs 1\.0 EB in .*deeper"):
        require_disk("everything", 10**18, tmp_path / "new/deeper")
