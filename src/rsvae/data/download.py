"""Published files: found in a local folder, or else downloaded, and verified either way."""

import gzip
import hashlib
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import pooch

from rsvae import files
from rsvae.errors import InputError

# Seconds of silence after which a mirror is given up.
TIMEOUT = 30


@dataclass(frozen=True)
class Published:
    name: str
    mirrors: tuple[str, ...]
    folders: tuple[str, ...]
    """Its usual sub-folders of a data directory. Ours is the first."""
    checksum: str
    """ALGORITHM:HEX, of which the start is enough."""
    of_content: bool = False
    """Whether the checksum is of the decompressed content, which survives repackaging."""

    def matches(self, path: Path) -> bool:
        algorithm, expected = self.checksum.split(":")
        try:
            with gzip.open(path) if self.of_content else path.open("rb") as file:
                return hashlib.file_digest(file, algorithm).hexdigest().startswith(expected)
        except (OSError, EOFError, zlib.error):
            return False


def cache_dir() -> Path:
    return Path(pooch.os_cache("rsvae"))


def fetch(published: Published, data_dirs: Sequence[Path] = ()) -> Path:
    """A verified copy of the file."""
    places = [
        root.expanduser() / folder / published.name
        for root in (*data_dirs, cache_dir())
        for folder in (*published.folders, "")
    ]
    if found := next(filter(published.matches, places), None):
        return found
    target = cache_dir() / published.folders[0] / published.name
    target.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{target}.lock"):
        if published.matches(target):  # Another job was downloading it.
            return target
        failures = [f"{place} (wrong checksum)" for place in places if place.exists()]
        for url in (mirror + published.name for mirror in published.mirrors):
            print(f"downloading {url}", file=sys.stderr)
            try:
                with files.replacing(target) as partial:
                    pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**16)(url, partial, None)
                    if not published.matches(partial):
                        raise InputError("wrong checksum")
                return target
            except (OSError, InputError) as error:  # The errors of requests are OSErrors.
                failures.append(f"{url} ({_reason(error)})")
    raise InputError(
        f"could not get {published.name} from {', '.join(failures)}. Put a copy at {target}, "
        "or in a folder listed in `data_dirs` (--data-dir)"
    )


def _reason(error: Exception) -> str:
    """requests describes a failed connection in several lines; its type says enough."""
    reason = str(error).partition(" for url")[0]
    return reason if len(reason) < 60 else type(error).__name__
