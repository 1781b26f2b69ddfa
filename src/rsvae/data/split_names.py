"""Which of some folders or arrays hold the training images, and which the test images."""

import re
from collections.abc import Collection

from rsvae.data.wording import some_of
from rsvae.util.errors import InputError

TRAIN_WORDS = ("train", "training")
# In the order of preference.
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev")


def words(name: str) -> list[str]:
    """`TrainSet`, `train_set` and `TRAIN-SET2` all have the words train and set."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def part_word(name: str) -> str:
    """The word of the name that says train or test, if any."""
    return next((word for word in words(name) if word in TRAIN_WORDS + TEST_WORDS), "")


def find_split(source: str, names: Collection[str]) -> tuple[str, str] | None:
    """The names of the training and the test images; None if the names are those of classes.

    A split is two names that differ only in saying train or test, which `bullet_train` and
    `test_tube` do not. Without such twins, most of the names must have one of those words.
    """
    if len(names) < 2:
        return None
    trains, tests = _by_remainder(names, TRAIN_WORDS), _by_remainder(names, TEST_WORDS)
    twins = {rest: (trains[rest], tests[rest]) for rest in trains if rest in tests}
    if "" in twins:  # Plain train and test, beside such as train_masks and test_masks.
        return twins[""]
    if len(twins) == 1:
        return twins.popitem()[1]

    for_training, for_testing = _saying(names, TRAIN_WORDS), _saying(names, TEST_WORDS)
    suspects = for_training + for_testing
    mostly_parts = bool(for_training and for_testing) and 2 * len(suspects) > len(names)
    if mostly_parts and not twins:
        best = _saying(for_testing, (part_word(for_testing[0]),))
        if len(for_training) == len(best) == 1:
            return for_training[0], best[0]
    if twins or mostly_parts or "test" in map(str.lower, names):
        shown = some_of(sorted({*suspects, *(name for pair in twins.values() for name in pair)}))
        raise InputError(
            f"{source} has {shown}, and it is not clear which images are for training and which "
            "for testing: name the two `train` and `test`, or rename what is a class"
        )
    return None


def _by_remainder(names: Collection[str], spellings: tuple[str, ...]) -> dict[str, str]:
    """The names that hold one of the spellings, by the letters and digits that are left."""
    found: dict[str, str] = {}
    for spelling in spellings:
        for name in sorted(names):
            if spelling in name.lower() and part_word(name) in (spelling, ""):
                found.setdefault(re.sub(rf"{spelling}|[\W_]", "", name.lower()), name)
    return found


def _saying(names: Collection[str], spellings: tuple[str, ...]) -> list[str]:
    return [name for spelling in spellings for name in names if part_word(name) == spelling]
