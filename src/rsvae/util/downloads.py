"""Published files: found in a local folder, or else downloaded, and verified either way."""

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

# Seconds of silence after which a connection is given up.
TIMEOUT = 30


@dataclass(frozen=True)
class Download:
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

    def places(self, data_dirs: Sequence[Path]) -> list[Path]:
        return [
            root.expanduser() / folder / self.name
            for root in (*data_dirs, cache_dir())
            for folder in (*self.folders, "")
        ]


def cache_dir() -> Path:
    return Path(pooch.os_cache("rsvae"))


def find(published: Download, data_dirs: Sequence[Path] = ()) -> Path | None:
    """A verified copy of the file, if this machine has one."""
    return next(filter(published.matches, published.places(data_dirs)), None)


def fetch(published: Download, data_dirs: Sequence[Path] = ()) -> Path:
    """A verified copy of the file."""
    if found := find(published, data_dirs):
        return found
    target = cache_dir() / published.folders[0] / published.name
    target.parent.mkdir(parents=True, exist_ok=True)
    # Each mirror has its own unfinished file, since two may have compressed it differently.
    partials = [Path(f"{target}.{number}.part") for number in range(len(published.mirrors))]
    with lease(Path(f"{target}.lease"), wait=True):
        if published.matches(target):  # Another job was downloading it.
            return target
        namesakes = filter(Path.exists, published.places(data_dirs))
        failures = [f"{place} (wrong checksum)" for place in namesakes]
        for mirror, partial in zip(published.mirrors, partials, strict=True):
            url = mirror + published.name
            print(f"downloading {url}", file=sys.stderr)
            try:
                _download(published, url, partial)
            except requests.RequestException as error:
                failures.append(f"{url} ({_reason(error)})")
                continue
            partial.replace(target)
            for unfinished in partials:
                unfinished.unlink(missing_ok=True)
            return target
    advice = (
        "Run again to go on from where it stopped, or put" if any(map(_size, partials)) else "Put"
    )
    raise InputError(
        f"could not get {published.name} from {', '.join(failures)}. {advice} a copy at {target}, "
        "or in a folder listed in `data_dirs` (--data-dir)"
    )


def _download(published: Download, url: str, partial: Path) -> None:
    """Make `partial` the whole file, reconnecting for as long as that brings more of it."""
    inherited = _size(partial)
    while True:
        before = _size(partial)
        try:
            _receive(url, partial)
            break
        except requests.RequestException:
            if _size(partial) <= before:
                raise
    if published.matches(partial):
        return
    partial.unlink(missing_ok=True)
    if not inherited:
        raise requests.RequestException("wrong checksum")
    _download(published, url, partial)  # The fault may lie in what an earlier command left.


def _receive(url: str, partial: Path) -> None:
    """Ask once for what `partial` lacks. A server that ignores the range sends it all again."""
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
            raise requests.RequestException("a web page")  # It must not replace what has come.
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
    """requests describes a failed connection in several lines; its type says enough."""
    reason = str(error).partition(" for url")[0]
    return reason if len(reason) < 60 else type(error).__name__
