"""Lists and names, made fit for one line."""

import os
from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(map(printable, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def printable(name: str) -> str:
    """A file's name can hold line breaks, and bytes that are not text."""
    return " ".join(os.fsencode(name).decode(errors="replace").splitlines())
