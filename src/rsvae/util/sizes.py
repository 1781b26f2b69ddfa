"""The sizes of images and test sets that the protocol is defined for."""

from rsvae.util.errors import InputError

Shape = tuple[int, int, int]
# The most that a split sets aside or a trace uses, since the distances take quadratic time.
MAX_TEST_IMAGES = 10_000


def check_sides(height: int, width: int) -> None:
    if not 16 <= min(height, width) <= max(height, width) <= 128:
        raise InputError(
            f"the images are {width}×{height}, and the networks take sides of 16 to 128 pixels: "
            "set `size` (--size)"
        )


def is_like_mnist(shape: Shape) -> bool:
    channels, height, width = shape
    return channels == 1 and height * width <= 32 * 32
