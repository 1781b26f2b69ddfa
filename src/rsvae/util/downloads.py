"""Finds a published file on this machine or downloads it, and verifies its checksum."""

import gzip
import hashlib
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import pooch
import requests

from rsvae.util.errors import InputError
from rsvae.util.limits import require_disk
from rsvae.util.locks import lease
from rsvae.util.progress import progress

# Seconds of silence after which a connection is dropped.
TIMEOUT = 30


@dataclass(frozen=True)
class Download:
    """A published file: its name, the URLs of the folders that hold it, and its checksum."""

    name: str
    mirrors: tuple[str, ...]
    folders: tuple[str, ...]
    """The sub-folders of a data directory to search. A download goes to the first."""
    checksum: str
    """ALGORITHM:HEX. A prefix of the digest is enough."""
    decompress: bool = False
    """Whether the checksum covers the decompressed content, so that any gzip of it matches."""

    def matches(self, path: Path) -> bool:
        algorithm, expected = self.checksum.split(":")
        try:
            with gzip.open(path) if self.decompress else path.open("rb") as file:
                return hashlib.file_digest(file, algorithm).hexdigest().startswith(expected)
        except (OSError, EOFError, zlib.error):
            return False

    def places(self, data_dirs: Sequence[Path]) -> list[Path]:
        return [
            root.expanduser() / folder / self.name
            for root in (*data_dirs, cache_dir())
            for folder in (*self.folders, "")
        ]


def cache_dir() -> Path:
    return Path(pooch.os_cache("rsvae"))


def find(download: Download, data_dirs: Sequence[Path] = ()) -> Path | None:
    """Returns the path of a verified local copy of the file, or None."""
    return next(filter(download.matches, download.places(data_dirs)), None)


def fetch(download: Download, data_dirs: Sequence[Path] = ()) -> Path:
    """Returns the path of a verified copy of the file, downloading it if there is none."""
    if found := find(download, data_dirs):
        return found
    target = cache_dir() / download.folders[0] / download.name
    target.parent.mkdir(parents=True, exist_ok=True)
    # Each mirror has its own partial file, because mirrors may compress the file differently.
    partials = [Path(f"{target}.{number}.part") for number in range(len(download.mirrors))]
    with lease(Path(f"{target}.lease"), wait=True):
        if download.matches(target):  # Another job has just downloaded it.
            return target
        mismatches = filter(Path.exists, download.places(data_dirs))
        failures = [f"{place} (wrong checksum)" for place in mismatches]
        for mirror, partial in zip(download.mirrors, partials, strict=True):
            url = mirror + download.name
            print(f"downloading {url}", file=sys.stderr)
            try:
                _complete(download, url, partial)
            except requests.RequestException as error:
                failures.append(f"{url} ({_reason(error)})")
                continue
            partial.replace(target)
            for unfinished in partials:
                unfinished.unlink(missing_ok=True)
            return target
    advice = "Run again to resume, or put" if any(map(_size, partials)) else "Put"
    raise InputError(
        f"could not get {download.name} from {', '.join(failures)}. {advice} a copy at {target}, "
        "or in a folder listed in `data_dirs` (--data-dir)"
    )


def _complete(download: Download, url: str, partial: Path) -> None:
    """Completes and verifies `partial`, reconnecting for as long as each attempt adds bytes."""
    resumed = _size(partial)
    while True:
        before = _size(partial)
        try:
            _receive(url, partial)
            break
        except requests.RequestException:
            if _size(partial) <= before:
                raise
    if download.matches(partial):
        return
    partial.unlink(missing_ok=True)
    if not resumed:
        raise requests.RequestException("wrong checksum")
    _complete(download, url, partial)  # The part from an earlier command may have been bad.


def _receive(url: str, partial: Path) -> None:
    """Requests the rest of `partial` once. A server that ignores ranges sends the whole file."""
    start = _size(partial)
    # A range counts the bytes as they are sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to send.
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise requests.RequestException("a web page")  # Do not overwrite the partial file.
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        left = int(response.headers.get("Content-Length", 0))
        require_disk(url, left, partial.parent)
        title = url.rpartition("/")[2]
        with (
            partial.open("ab" if start else "wb") as file,
            progress(title, start + left, start, transient=True) as report,
        ):
            for chunk in response.iter_content(2**14):
                file.write(chunk)
                if left:
                    report(file.tell(), "")


def _size(partial: Path) -> int:
    return partial.stat().st_size if partial.exists() else 0


def _reason(error: Exception) -> str:
    """Returns a short reason. For a failed connection, whose message is long, that is its type."""
    reason = str(error).partition(" for url")[0]
    return reason if len(reason) < 60 else type(error).__name__
