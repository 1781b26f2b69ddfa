"""`rsvae check`."""

from pathlib import Path


def check_here(files: list[Path], device: str) -> None:
    raise NotImplementedError
