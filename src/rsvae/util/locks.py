"""One writer at a time, also across the nodes of a cluster whose file system has no `flock`."""

from pathlib import Path

import filelock

LEASE_SECONDS = 30


def lease(path: Path, *, wait: bool = False) -> filelock.SoftFileLease:
    """A file that its holder keeps renewing. One that is left unrenewed is taken over.

    So a killed holder costs nothing on its own machine, and one lease's length on another.
    Without `wait`, a live holder is a `filelock.Timeout` after that long.
    """
    timeout = -1 if wait else 1.2 * LEASE_SECONDS
    return filelock.SoftFileLease(path, lease_duration=LEASE_SECONDS, timeout=timeout)
