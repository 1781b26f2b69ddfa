"""Times competing implementations, each in its own process so that they share no settings."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import torch

Work = Callable[[], Any]
_work: list[Work] = []


def time_in_turns(
    *set_ups: Callable[[], Work], rounds: int, repeats: int = 1
) -> list[tuple[float, Any]]:
    """Returns the median seconds and the last result of the work that each set-up returns.

    Rounds alternate between them, because the speed of a shared machine drifts.
    """
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in set_ups]
        starts = [pool.submit(_set_up, one) for pool, one in zip(pools, set_ups, strict=True)]
        for start in starts:
            start.result()
        laps = [[pool.submit(_lap, repeats).result() for pool in pools] for _ in range(rounds)]
    return [
        (statistics.median(seconds for seconds, _ in own), own[-1][1])
        for own in zip(*laps, strict=True)
    ]


def clock() -> Callable[[], float]:
    """Returns the CPU clock for one thread, as other jobs disturb it less, else the wall clock."""
    alone = torch.get_num_threads() == 1 and not torch.cuda.is_available()
    return time.process_time if alone else time.perf_counter


def seconds_of(work: Work) -> tuple[float, Any]:
    now = clock()
    began = now()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return now() - began, result


def report(work: str, ours: str, peer: str, theirs: str, outcome: str) -> None:
    print(f"| {work} | {ours} | {peer} | {theirs} | {outcome} |", flush=True)


def report_ratio(work: str, ours: float, peer: str, theirs: float) -> None:
    report(work, duration(ours), peer, duration(theirs), f"{theirs / ours:.1f}×")


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _set_up(set_up: Callable[[], Work]) -> None:
    _work.append(set_up())


def _lap(repeats: int) -> tuple[float, Any]:
    laps = [seconds_of(_work[0]) for _ in range(repeats)]
    return statistics.median(seconds for seconds, _ in laps), laps[-1][1]
