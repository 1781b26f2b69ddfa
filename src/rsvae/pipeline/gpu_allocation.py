"""The cards of a workstation, shared among the jobs that run at once."""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import filelock
import psutil

from rsvae.util.gpus import Card, given_by_slurm, visible_gpus

SECONDS_BETWEEN_TRIES = 5


def claim_gpu(megabytes: int) -> None:
    """Wait for room, then let this process see only the card with the fewest jobs.

    Call it before CUDA starts. The claim ends with the process.
    """
    folder, told = Path(tempfile.gettempdir(), f"rsvae-cards-{os.getuid()}"), False
    while not given_by_slurm() and (cards := visible_gpus()):
        folder.mkdir(mode=0o700, exist_ok=True)
        with filelock.FileLock(folder / "lock"):
            if card := _least_used(cards, megabytes, folder):
                (folder / f"{os.getpid()}.claim").write_text(f"{card.uuid} {megabytes}")
                os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid
                return
        if not told:
            print(f"Waiting for {megabytes:,} MB on a GPU", file=sys.stderr)
        told = True
        time.sleep(SECONDS_BETWEEN_TRIES)


def _least_used(cards: list[Card], megabytes: int, folder: Path) -> Card | None:
    jobs, claimed = Counter[str](), Counter[str]()
    for claim in folder.glob("*.claim"):
        if not psutil.pid_exists(int(claim.stem)):
            claim.unlink()
            continue
        uuid, amount = claim.read_text().split()
        jobs[uuid] += 1
        claimed[uuid] += int(amount)

    # A job that has just started holds a claim, but no memory yet.
    def room(card: Card) -> int:
        return min(card.free_megabytes, card.megabytes - claimed[card.uuid])

    fitting = [card for card in cards if room(card) >= megabytes]
    if not fitting and not any(jobs[card.uuid] for card in cards):
        fitting = cards  # No job of ours will free anything, and the need is only a guess.
    return min(fitting, key=lambda card: (jobs[card.uuid], -room(card)), default=None)
