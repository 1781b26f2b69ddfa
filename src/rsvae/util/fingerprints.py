"""Hashes of settings and files, which say what a result was made from."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rsvae.util import files

# File times are coarse, so an edit just after hashing could leave them unchanged.
SETTLING_NANOSECONDS = 2 * 10**9


class Fingerprint(NamedTuple):
    settings: dict[str, Any]
    inputs: dict[str, str | None]
    """The hash of each input, or None if it is not known yet."""
    code: dict[str, str]

    def changes(self, earlier: "Fingerprint", defaults: Mapping[str, Any]) -> list[str]:
        """Return the names of the settings and inputs that differ.

        A setting that the earlier result did not have is compared with its default.
        """
        new = {name: defaults[name] for name in self.settings if name in defaults}
        return _unlike(self.settings, new | earlier.settings) + _unlike(self.inputs, earlier.inputs)


class FileHashes:
    """The SHA-256 of files, cached on disk until a file's size or times change."""

    def __init__(self, cache: Path) -> None:
        self.cache, self.has_new_entries = cache, False

    @cached_property
    def known(self) -> dict[str, str]:
        return dict(files.read_json(self.cache)) if self.cache.exists() else {}

    def of(self, path: str | Path) -> str:
        # No program can set ctime, so it reveals a replacement of the same size and mtime.
        stat = os.stat(path)  # noqa: PTH116, as a Path for each of 60,000 images is slow
        state = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} "
        if (entry := self.known.get(str(path), "")).startswith(state):
            return entry.removeprefix(state)
        content = files.sha256(path)
        if time.time_ns() - stat.st_ctime_ns > SETTLING_NANOSECONDS:
            self.known[str(path)], self.has_new_entries = state + content, True
        return content

    def of_folder(self, folder: Path, names: list[str]) -> str:
        return short_hash([(name, self.of(f"{folder}/{name}")) for name in names])

    def save(self) -> None:
        if self.has_new_entries:
            files.write(self.cache, json.dumps(self.known))
        self.has_new_entries = False


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted names, with the types that JSON gives back."""
    result: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(values, default=str)).items():
        nested = isinstance(value, dict)
        result |= flat(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return result


def _unlike(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    return [name for name in {**a, **b} if name not in a or name not in b or a[name] != b[name]]
