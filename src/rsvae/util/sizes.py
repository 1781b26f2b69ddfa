"""The limits on the sizes of images and test sets."""

from rsvae.util.errors import InputError

Shape = tuple[int, int, int]
# The largest test set that a random split makes or a trace uses. The distances are O(n²).
MAX_TEST_IMAGES = 10_000


def check_sides(height: int, width: int) -> None:
    """Raises an error unless the networks support images of this size."""
    if not 16 <= min(height, width) <= max(height, width) <= 128:
        raise InputError(
            f"the images are {width}×{height}, and the networks take sides of 16 to 128 pixels: "
            "set `size` (--size)"
        )


def is_like_mnist(shape: Shape) -> bool:
    """Returns whether the images are grey, with at most 32 × 32 pixels."""
    channels, height, width = shape
    return channels == 1 and height * width <= 32 * 32
