"""Finished work, where Snakemake cannot delete it: a folder for each version of a step's files."""

import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rsvae.util import files
from rsvae.util.fingerprints import Fingerprint, short_hash

RECEIPT = "receipt.json"


@dataclass(frozen=True)
class Version:
    folder: Path
    fingerprint: Fingerprint
    contents: dict[str, str]
    """The SHA-256 of each file, by its name."""
    stored_at: float

    def is_whole(self) -> bool:
        return all((self.folder / name).exists() for name in self.contents)


def versions(store: Path) -> list[Version]:
    """The newest first."""
    found = []
    for path in store.glob(f"*/{RECEIPT}"):
        receipt = files.read_json(path)
        fingerprint = Fingerprint(**receipt["fingerprint"])
        found.append(Version(path.parent, fingerprint, receipt["files"], receipt["stored_at"]))
    return sorted(found, key=lambda version: -version.stored_at)


def add(store: Path, fingerprint: Fingerprint, paths: Collection[Path], *, copy: bool) -> None:
    """A hard link takes no space, but only a copy survives a write into the file itself."""
    contents = {path.name: files.sha256(path) for path in paths}
    folder = store / short_hash([fingerprint, contents])
    for path in paths:
        (files.copy if copy else files.link)(path, folder / path.name)
    _write_receipt(folder, fingerprint, contents)


def restore(version: Version, paths: Collection[Path], *, copy: bool) -> None:
    for path in paths:
        (files.copy if copy else files.link)(version.folder / path.name, path)


def note(store: Path, fingerprint: Fingerprint) -> None:
    """For files that are cheap to make: remember only what the latest were made from."""
    shutil.rmtree(store, ignore_errors=True)
    _write_receipt(store / short_hash(fingerprint), fingerprint, {})


def _write_receipt(folder: Path, fingerprint: Fingerprint, contents: dict[str, str]) -> None:
    receipt = {"stored_at": time.time(), "files": contents, "fingerprint": fingerprint._asdict()}
    files.write_json(folder / RECEIPT, receipt)
