"""A lock that also works between the nodes of a cluster whose file system has no `flock`."""

from pathlib import Path

import filelock

LEASE_SECONDS = 30


def lease(path: Path, *, wait: bool = False) -> filelock.SoftFileLease:
    """Return a lock file that its holder keeps renewing, and that expires otherwise.

    A killed holder blocks its own machine for no time, and other machines for LEASE_SECONDS.
    Without `wait`, acquiring a lock whose holder is alive raises `filelock.Timeout`.
    """
    timeout = -1 if wait else 1.2 * LEASE_SECONDS
    return filelock.SoftFileLease(path, lease_duration=LEASE_SECONDS, timeout=timeout)
