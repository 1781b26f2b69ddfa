"""Zip and tar files, unpacked because a compressed tar can only be read in order."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from rich.filesize import decimal

from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk, size_on_disk

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".txz")
# An archive may unpack to the larger of these. Images shrink far less than this many times.
ALWAYS_ALLOWED = 10**9
MAX_GROWTH = 200
DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
    *(OSError, EOFError, RuntimeError),
)


def unpack(archive: Path) -> tempfile.TemporaryDirectory[str]:
    """The folder is removed when the returned object is dropped."""
    folder = tempfile.TemporaryDirectory(prefix="rsvae-")
    try:
        _unpack(archive, Path(folder.name))
    except BaseException as error:
        folder.cleanup()
        if isinstance(error, DAMAGE):
            raise InputError(f"cannot unpack {archive}: {error}".splitlines()[0]) from None
        raise
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entries = zipped.infolist()
            _require_space(archive, [sum(size_on_disk(e.file_size) for e in entries)], folder)
            for entry in entries:  # Some Windows programs write paths with backslashes.
                entry.filename = entry.filename.replace("\\", "/")
            zipped.extractall(folder, entries)
    else:
        with tarfile.open(archive) as tar:
            _require_space(archive, (size_on_disk(member.size) for member in tar), folder)
            tar.extractall(folder, filter="data")


def _require_space(archive: Path, sizes: Iterable[int], folder: Path) -> None:
    """Stops at the first size that is too much, since reaching a tar's next one takes time."""
    allowed = max(ALWAYS_ALLOWED, MAX_GROWTH * archive.stat().st_size)
    name, total = f"unpacking {archive}", 0
    for size in sizes:
        total += size
        require_disk(name, total, folder.parent, "set TMPDIR to a folder with more room")
        if total > allowed:
            raise InputError(
                f"{name} needs at least {decimal(total)}, over {MAX_GROWTH} times its size: "
                "if that is right, unpack it yourself and name the folder"
            )
