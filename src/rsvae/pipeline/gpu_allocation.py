"""Shares a workstation's GPUs among the jobs that run at the same time.

A job claims GPU memory by locking a file named UUID_MEGABYTES_PID.claim in the user's cache. The
system releases the lock when the job ends, even if it is killed. Claims are needed because a job
that has just started has not yet allocated its memory.
"""

import atexit
import os
import re
import socket
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from rsvae.util import gpus

if TYPE_CHECKING:
    from rsvae.util.devices import Gpu

SECONDS_BETWEEN_TRIES = 5
CLAIM = re.compile(r"(?P<uuid>.+)_(?P<megabytes>\d+)_\d+\.claim")


def claim_gpu(megabytes: int) -> None:
    """Wait for a usable GPU with enough memory, and make it torch's current device.

    Call it before CUDA is initialised. It does nothing under Slurm, which assigns GPUs itself, or
    if no GPU is usable, which `devices.choose` then reports.

    Args:
        megabytes: An estimate of the GPU memory that this process will need.
    """
    if gpus.assigned_by_slurm() or not gpus.has_nvidia_driver():
        return
    from rsvae.util.downloads import cache_dir

    folder = cache_dir() / "gpu_claims" / socket.gethostname()  # Machines can share a home folder.
    folder.mkdir(parents=True, exist_ok=True)
    # Jobs queue on this lock, so only one of them at a time probes the GPUs.
    with filelock.FileLock(folder / "queue.lock"):
        if _try_to_claim(megabytes, folder):
            return
        print(f"Waiting for {megabytes:,} MB on a GPU", file=sys.stderr)
        while not _try_to_claim(megabytes, folder):
            time.sleep(SECONDS_BETWEEN_TRIES)


def _try_to_claim(megabytes: int, folder: Path) -> bool:
    """Claim the GPU with the fewest jobs among those with room. Return False to wait instead."""
    from rsvae.util import devices

    claims = _live_claims(folder)
    usable, errors = devices.probe_gpus()
    if not usable:
        return not any(map(devices.is_busy, errors))

    def room(gpu: "Gpu") -> int:
        return min(gpu.free_megabytes, gpu.megabytes - sum(claims[gpu.uuid]))

    candidates = [gpu for gpu in usable if room(gpu) >= megabytes]
    if not candidates:
        if any(claims.values()):
            return False
        candidates = usable  # No job is about to free memory, and the estimate may be too high.
    gpu = min(candidates, key=lambda gpu: (len(claims[gpu.uuid]), -room(gpu)))
    claim = filelock.FileLock(folder / f"{gpu.uuid}_{megabytes}_{os.getpid()}.claim")
    claim.acquire()
    atexit.register(claim.release)
    # In exclusive-process mode, this makes the next job's probe find the GPU busy.
    devices.open_gpu(gpu.number)
    return True


def _live_claims(folder: Path) -> defaultdict[str, list[int]]:
    """Return the megabytes that each running job has claimed, by GPU. Delete the other claims."""
    claims = defaultdict(list)
    for path in folder.iterdir():
        if claim := CLAIM.fullmatch(path.name):
            try:
                with filelock.FileLock(path, timeout=0):
                    path.unlink(missing_ok=True)
            except filelock.Timeout:
                claims[claim["uuid"]].append(int(claim["megabytes"]))
    return claims
