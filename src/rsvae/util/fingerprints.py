"""What a result was made from: settings by value, inputs by content, code by its syntax."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rsvae.util import files

# A file's times move in steps, so a change right after it was hashed could leave them as they were.
SETTLING_NANOSECONDS = 2 * 10**9


class Fingerprint(NamedTuple):
    settings: dict[str, Any]
    inputs: dict[str, str | None]
    """None stands for a file that has yet to be made."""
    code: dict[str, str]

    def changes(self, earlier: "Fingerprint", defaults: Mapping[str, Any]) -> list[str]:
        """The settings and inputs that differ. A setting that did not exist had its default."""
        new = {name: defaults[name] for name in self.settings if name in defaults}
        unknown = [name for name, content in self.inputs.items() if content is None]
        inputs = dict.fromkeys([*unknown, *_unlike(self.inputs, earlier.inputs)])
        return [*_unlike(self.settings, new | earlier.settings), *inputs]

    def changed_code(self, earlier: "Fingerprint") -> list[str]:
        return _unlike(self.code, earlier.code)

    def matches(self, earlier: "Fingerprint", defaults: Mapping[str, Any]) -> bool:
        return self.code == earlier.code and not self.changes(earlier, defaults)


class Contents:
    """The SHA-256 of files. One is read again only if the system says that it was touched."""

    def __init__(self, memory: Path) -> None:
        self.memory, self.learnt = memory, False
        self.known: dict[str, str] = files.read_json(memory) if memory.exists() else {}

    def of(self, path: str | Path) -> str:
        # No program can set ctime, so it gives away a replacement of the same size and mtime.
        stat = os.stat(path)  # noqa: PTH116, as a Path for each of 60,000 images is slow
        state = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} "
        if (entry := self.known.get(str(path), "")).startswith(state):
            return entry.removeprefix(state)
        content = files.sha256(path)
        if time.time_ns() - stat.st_ctime_ns > SETTLING_NANOSECONDS:
            self.known[str(path)], self.learnt = state + content, True
        return content

    def of_folder(self, folder: Path, names: list[str]) -> str:
        return short_hash([(name, self.of(f"{folder}/{name}")) for name in names])

    def save(self) -> None:
        if self.learnt:
            files.write(self.memory, json.dumps(self.known))


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names, as JSON gives them back."""
    result: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(values, default=str)).items():
        nested = isinstance(value, dict)
        result |= flat(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return result


def _unlike(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    return [name for name in {**a, **b} if name not in a or name not in b or a[name] != b[name]]
