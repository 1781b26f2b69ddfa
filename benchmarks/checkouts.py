"""Runs commands in this checkout and, with `--against`, in another one for comparison."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import duration, report

HERE = Path(__file__).parents[1]
AGAINST = "RSVAE_BENCHMARK_AGAINST"
Command = Sequence[str | Path]
# A child's peak memory starts at its parent's, so a small process starts and measures the job.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
job = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if job.returncode:
    sys.exit(job.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{duration(self.cpu_seconds)}, {self.gigabytes:.2f} GB"


def checkouts() -> list[Path]:
    other = os.environ.get(AGAINST)
    return [HERE, Path(other).resolve()] if other else [HERE]


def import_from(checkout: Path) -> None:
    """Makes `import rsvae` use that checkout. The process must not have imported rsvae yet."""
    assert "rsvae" not in sys.modules
    sys.path.insert(0, str(checkout / "src"))


def measure(command: Command, folder: Path, checkout: Path = HERE, threads: int = 1) -> Cost:
    """Runs `python -m COMMAND` in a folder, and returns its time and peak memory."""
    env = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": str(checkout / "src")}
    metered = [sys.executable, "-c", METER, sys.executable, "-m", *map(str, command)]
    job = subprocess.run(metered, cwd=folder, env=env, stdout=subprocess.PIPE)
    if job.returncode:
        sys.exit("a job failed: its messages are above")
    return Cost(*map(float, job.stdout.split()))


def report_each(work: str, results: Sequence[float] | Sequence[Cost]) -> None:
    """Prints a row with the seconds or the cost in each checkout."""
    cells = [str(each) if isinstance(each, Cost) else duration(each) for each in results]
    if len(results) == 1:
        report(work, cells[0], "", "", "")
    else:
        ours, theirs = (each.cpu_seconds if isinstance(each, Cost) else each for each in results)
        report(work, cells[0], "the other checkout", cells[1], f"{theirs / ours:.2f}×")
