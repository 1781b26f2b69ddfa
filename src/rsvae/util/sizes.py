"""The limits on the sizes of images and test sets."""

from rsvae.util.errors import InputError

Shape = tuple[int, int, int]
# The largest test set that a random split makes or a trace uses. The distances are O(n²).
MAX_TEST_IMAGES = 10_000
MIN_SIDE, MAX_SIDE = 16, 512


def check_sides(height: int, width: int) -> None:
    """Raises an error unless some network supports images of this size."""
    if not MIN_SIDE <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise InputError(
            f"the images are {width}×{height}, and the networks take sides of {MIN_SIDE} to "
            f"{MAX_SIDE} pixels: set `size` (--size)"
        )


def is_like_mnist(shape: Shape) -> bool:
    """Returns whether the images are grey, with at most 32 × 32 pixels."""
    channels, height, width = shape
    return channels == 1 and height * width <= 32 * 32
