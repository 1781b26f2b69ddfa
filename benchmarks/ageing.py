"""Times trained models against fresh ones, because subnormal floats can slow down long runs."""

import math
from functools import partial

from benchmarks.timing import Work, report_ratio, time_in_turns
from benchmarks.training import training_of

# Adam's first moment for a dead unit is subnormal after some 800 steps.
STEPS, TIMED_IMAGES = 1200, 3000


def after(steps: int, name: str) -> Work:
    training = training_of(name)
    training.images = training.images[:TIMED_IMAGES]
    for _ in range(math.ceil(steps * training.settings.batch_size / TIMED_IMAGES)):
        training.train_epoch()
    return training.train_epoch


def run() -> None:
    for name in ("rs", "wae_gan", "vae", "avb", "gan", "wgan"):
        set_ups = partial(after, STEPS, name), partial(after, 1, name)
        (trained, _), (fresh, _) = time_in_turns(*set_ups, rounds=7)
        report_ratio(
            f"`{name}` after {STEPS} steps, {TIMED_IMAGES} images", trained, "fresh", fresh
        )
