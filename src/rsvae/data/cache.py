"""Prepares the images of `rsvae train`: a small set in memory, and a large one in the cache."""

import hashlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rsvae.data import arrays
from rsvae.data.collection import Size
from rsvae.data.pixel_range import Array
from rsvae.data.prepare import Prepared, Split
from rsvae.data.sources import locate, read_options, source_files, without_part
from rsvae.util import files, locks
from rsvae.util.code_hashes import hash_code
from rsvae.util.downloads import cache_dir
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import FileHashes, short_hash

# A set up to this size is decoded again at each start, which saves writing a copy.
MAX_UNCACHED_BYTES = 2**28
ARRAYS = ("images", "test_images", "labels", "test_labels")


def prepared(
    source: str | Array,
    labels: Array | None = None,
    *,
    size: int | Size | None = None,
    white: float | None = None,
    split_seed: int = 0,
    holdout: int = 0,
    data_dirs: Sequence[Path] = (),
) -> Prepared:
    """Returns the split of a source, or of an array and its `labels`. See `open_split`.

    A large set is written to the cache once, and comes back as memory maps until it changes.
    """
    # Each place has one copy in the cache, and all arrays in memory share one place.
    place = Path(source).expanduser().resolve() if isinstance(source, str) else "array"
    reading: dict[str, Any] = {
        "size": size,
        "white": white,
        "split_seed": split_seed,
        "holdout": holdout,
    }
    folder = (
        cache_dir() / "prepared" / short_hash([str(getattr(source, "filename", place)), reading])
    )
    hashes = FileHashes(folder / "hashes.json")
    # Hashing comes before reading, so a change during the reading is noticed at the next start.
    key = short_hash([_content_hash(source, labels, hashes), hash_code(Split.__module__)])

    def open_split() -> Split:
        if isinstance(source, str):
            return open_split(source, **reading, data_dirs=data_dirs)
        images = arrays.open_array(source, labels, read_options(size, white))
        return Split.of(images, split_seed, holdout)

    split = None if (folder / key).exists() else open_split()
    if split and split.nbytes <= MAX_UNCACHED_BYTES:
        return split.load()
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / key / f"{name}.npy" for name in ARRAYS}
    summary = folder / key / "summary.json"
    with locks.lease(folder / ".lease", wait=True):
        if summary.exists():  # It is written last.
            line = files.read_json(summary)["read"]["line"]
            print(f"read {folder / key}: {line}", file=sys.stderr)
        else:
            for outdated in filter(Path.is_dir, folder.iterdir()):
                shutil.rmtree(outdated)
            print(f"preparing the images in {folder / key}", file=sys.stderr)
            (split or open_split()).write(**paths, summary=summary)
        hashes.save()
        images, test_images = np.load(paths["images"], "r"), np.load(paths["test_images"], "r")
        numbers = np.load(paths["labels"]), np.load(paths["test_labels"])
        return Prepared(images, test_images, *numbers, files.read_json(summary))


def _content_hash(source: str | Array, labels: Array | None, hashes: FileHashes) -> str:
    """Hashes an array's values, or a source's files. `hashes` reads only those that changed."""
    if not isinstance(source, str):
        digest = hashlib.sha256(str((source.shape, source.dtype)).encode())
        for image in np.atleast_1d(np.asarray(source)):
            digest.update(np.asarray(image).tobytes())
        return short_hash([digest.hexdigest(), None if labels is None else str(labels.tolist())])
    if labels is not None:
        raise InputError(f"`labels` goes with an array of images, and {source} is a source")
    path = locate(without_part(source))
    if path is None:
        return source
    return hashes.of_folder(path, source_files(path)) if path.is_dir() else hashes.of(path)
