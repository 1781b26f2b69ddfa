"""Shows progress and the time left: as a bar in a terminal, and as occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 10
Batch = TypeVar("Batch", bound=Sized)


@contextmanager
def progress(
    title: str, total: int, start: int = 0, *, transient: bool = False
) -> Iterator[Callable[[int, str], None]]:
    """Yields `report(done, note)`, to be called as the work goes from `start` to `total`."""
    if sys.stderr.isatty():
        _, *columns = Progress.get_default_columns()
        name, note = (
            TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[note]")
        )
        columns = [name, *columns, MofNCompleteColumn(), note]
        with Progress(*columns, console=Console(stderr=True), transient=transient) as bar:
            task = bar.add_task(title, total=total, completed=start, note="")
            yield lambda done, text: bar.update(task, completed=done, note=text)
        return

    began = printed = time.monotonic()

    def report(done: int, text: str) -> None:
        nonlocal printed
        now = time.monotonic()
        if now - printed >= SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - began) / (done - start) * (total - done)))
            print(f"{title} {done}/{total}, {left} left  {text}".rstrip(), file=sys.stderr)
            printed = now

    yield report


def with_progress(title: str, batches: Iterable[Batch], total: int) -> Iterator[Batch]:
    """Yields the batches, and shows how many of their `total` rows are done."""
    done = 0
    with progress(title, total, transient=True) as report:
        for batch in batches:
            yield batch
            done += len(batch)
            report(done, "")
