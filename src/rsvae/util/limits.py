"""Checks that there is enough memory or disk space, before the work starts."""

import shutil
from pathlib import Path

import psutil
from rich.filesize import decimal

from rsvae.util.errors import InputError

# The block size of common file systems, in bytes.
BLOCK = 4096


def require_memory(name: str, size: int, advice: str = "") -> None:
    """Raises an error about `name`, ending in `advice`, unless `size` bytes of memory are free."""
    _require(name, size, psutil.virtual_memory().available, "of memory", advice)


def require_disk(name: str, size: int, folder: Path, advice: str = "") -> None:
    """Raises an error unless `size` bytes are free in `folder`, which need not exist yet."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    _require(name, size, shutil.disk_usage(existing).free, f"in {folder}", advice)


def size_on_disk(size: int) -> int:
    """Returns an upper bound on the disk space that a file of `size` bytes takes."""
    return (size // BLOCK + 1) * BLOCK


def _require(name: str, size: int, free: int, place: str, advice: str) -> None:
    if size > free:
        problem = f"{name} needs {decimal(size)} {place} and {decimal(free)} are free"
        raise InputError(f"{problem}: {advice}" if advice else problem)
