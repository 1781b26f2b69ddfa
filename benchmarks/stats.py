"""Times the two-sample test with 999 permutations, against dcor and hyppo. dcor needs 8 GB."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import Work, duration, report, report_ratio, time_in_turns
from rsvae.stats import normality_test, two_sample_test

PERMUTATIONS, DIM = 999, 8
# At 10,000 points the peers would take many minutes, so they are timed on these few permutations.
FEW, MORE = 2, 12


def samples(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns two samples that have `count` points together."""
    x, y = np.random.default_rng(0).normal(size=(2, count // 2, DIM))
    return x, y


def ours(count: int) -> Work:
    return partial(two_sample_test, *samples(count), n_resamples=PERMUTATIONS, rng=0)


def our_normality_test(count: int) -> Work:
    return partial(normality_test, np.vstack(samples(count)), n_resamples=PERMUTATIONS, rng=0)


def dcor_test(count: int, permutations: int) -> Work:
    from dcor.homogeneity import energy_test

    energy_test(*samples(20), num_resamples=1)  # Numba compiles on the first call.
    return partial(energy_test, *samples(count), num_resamples=permutations)


def hyppo_test(count: int, permutations: int) -> Work:
    from hyppo.ksample import Energy

    test = partial(Energy().test, auto=False)  # By default it approximates the null distribution.
    test(*samples(20), reps=1)
    return partial(test, *samples(count), reps=permutations)


def seconds(set_up: partial[Work]) -> float:
    return time_in_turns(set_up, rounds=1)[0][0]


def run() -> None:
    small, large = (seconds(partial(ours, count)) for count in (1000, 10_000))
    work = f"{PERMUTATIONS} permutations of"
    for name, peer in ("dcor", dcor_test), ("hyppo", hyppo_test):
        report_ratio(
            f"{work} 1,000 points", small, name, seconds(partial(peer, 1000, PERMUTATIONS))
        )
        few, more = (seconds(partial(peer, 10_000, number)) for number in (FEW, MORE))
        estimate = few + (more - few) * (PERMUTATIONS - FEW) / (MORE - FEW)
        report_ratio(f"{work} 10,000 points", large, f"{name}, extrapolated", estimate)
    normality = duration(seconds(partial(our_normality_test, 1000)))
    report(f"The normality test of 1,000 points, {PERMUTATIONS} simulations", normality, "", "", "")
