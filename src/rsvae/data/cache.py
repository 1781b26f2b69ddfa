"""Prepares the images of `rsvae train`: a small set in memory, and a large one in the cache."""

import hashlib
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rsvae.data.pixel_range import Array
from rsvae.data.prepare import Prepared, open_split
from rsvae.data.sources import hash_source, locate, without_part
from rsvae.util import files, locks
from rsvae.util.code_hashes import hash_code
from rsvae.util.downloads import cache_dir
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import FileHashes, short_hash

# A set up to this size is decoded again at each start, and takes no space in the cache.
MAX_UNCACHED_BYTES = 2**28
MAX_UNUSED_SECONDS = 30 * 24 * 3600
ARRAYS = ("images", "test_images", "labels", "test_labels")


def prepared(
    source: str | Array,
    labels: Array | None = None,
    *,
    data_dirs: Sequence[Path] = (),
    **options: Any,
) -> Prepared:
    """Returns the training and test images of a source. The arguments are those of `open_split`.

    A large set is written to the cache once, and comes back as memory maps until it changes.
    """
    # A folder holds one version of a source. All arrays in memory count as the same source.
    path = source if isinstance(source, str) else getattr(source, "filename", None)
    origin = Path(path).expanduser().resolve() if path else "memory"
    folder = cache_dir() / "prepared" / short_hash([str(origin), options])
    hashes = FileHashes(folder / "hashes.json")
    # Hashing comes before reading, so a change during the reading is noticed at the next start.
    code = hash_code(Prepared.__module__)
    version = folder / short_hash([_content_hash(source, labels, hashes), code])
    paths = {name: version / f"{name}.npy" for name in ARRAYS}
    summary = version / "summary.json"  # It is written last.

    split = None
    if not summary.exists():
        split = open_split(source, labels, data_dirs=data_dirs, **options)
        if split.nbytes <= MAX_UNCACHED_BYTES:
            return split.load()
    folder.mkdir(parents=True, exist_ok=True)
    with locks.lease(folder / ".lease", wait=True):
        if summary.exists():
            print(f"read {version}: {files.read_json(summary)['read']['line']}", file=sys.stderr)
        else:
            # `split` is None if another process deleted this version while we waited.
            split = split or open_split(source, labels, data_dirs=data_dirs, **options)
            _make_room(folder)
            print(f"preparing the images in {version}", file=sys.stderr)
            split.write(**paths, summary=summary)
        hashes.save()
        images, test_images = np.load(paths["images"], "r"), np.load(paths["test_images"], "r")
        numbers = np.load(paths["labels"]), np.load(paths["test_labels"])
        return Prepared(images, test_images, *numbers, files.read_json(summary))


def _make_room(folder: Path) -> None:
    """Deletes the earlier versions in `folder`, and the other sources that are long unused."""
    outdated = [*filter(Path.is_dir, folder.iterdir())]
    for other in folder.parent.iterdir():
        with suppress(FileNotFoundError):  # Another process may be deleting it too.
            # Each use creates a lock file in the folder, which updates the folder's time.
            if time.time() - other.stat().st_mtime > MAX_UNUSED_SECONDS:
                outdated.append(other)
    for path in outdated:
        shutil.rmtree(path, ignore_errors=True)  # NFS keeps a file that a process has open.


def _content_hash(source: str | Array, labels: Array | None, hashes: FileHashes) -> str:
    """Hashes an array's values, or a source's files. `hashes` reads only those that changed."""
    if not isinstance(source, str):
        digest = hashlib.sha256(str((source.shape, source.dtype)).encode())
        for image in np.atleast_1d(np.asarray(source)):
            digest.update(np.asarray(image).tobytes())
        return short_hash([digest.hexdigest(), None if labels is None else str(labels.tolist())])
    if labels is not None:
        raise InputError(f"`labels` needs an array of images, not the source {source}: remove it")
    path = locate(without_part(source))
    if path is None:
        return source
    return hash_source(path, hashes)
