"""Which stored value is white, and the bytes that stored values become."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels

Array = NDArray[Any]
SET_WHITE = "set `white` (--white) to the value that means white"


class Depth(NamedTuple):
    """A way of storing pixels."""

    white: float
    """Unless the user or the pixels say otherwise."""
    most: float
    """The largest value that it can hold."""
    upper_bytes: bool = False
    """Whether these are the upper bytes of 16-bit colour, of which Pillow gives no more."""


BYTES = Depth(255, 255)
FLOATS = Depth(1, math.inf)
UPPER_BYTES = Depth(255, 255, upper_bytes=True)


class Levels:
    """The white of each depth in one set of images. One image cannot tell, as it may be dark."""

    def __init__(self, name: str, white: float | None) -> None:
        self.name = name
        self.given = white
        self.brightest: dict[Depth, float] = {}

    def in_doubt(self, depth: Depth) -> bool:
        """Whether the pixels seen so far leave open what white is."""
        return self.given is None and self.brightest.get(depth, 0) <= depth.white / 16

    def see(self, depth: Depth, values: Array) -> None:
        self.brightest[depth] = max(self.brightest.get(depth, 0), float(values.max()))

    def white(self, depth: Depth) -> float:
        if depth.upper_bytes:
            if self.given not in (None, 2**16 - 1):
                raise self._lower_bytes_lost()
            return depth.white
        # So `white: 4095` leaves alone the 8-bit images that are compared with 12-bit ones.
        if self.given is not None and self.given <= depth.most:
            return self.given
        return 1 if self.is_black_and_white(depth) else depth.white

    def is_black_and_white(self, depth: Depth) -> bool:
        return self.brightest.get(depth) == 1

    def refuse_if_dark(self) -> None:
        """Once every image is seen. Bytes may be dark, since reading them loses nothing."""
        for depth in filter(self.in_doubt, self.brightest):
            brightest = self.brightest[depth]
            if depth.upper_bytes:
                raise self._lower_bytes_lost()
            if depth.most > 255 and brightest > 0 and not self.is_black_and_white(depth):
                raise InputError(
                    f"{self.name} uses only 0 to {brightest:g} of the range 0 to "
                    f"{depth.white:g}, and would be nearly black: {SET_WHITE}"
                )

    def _lower_bytes_lost(self) -> InputError:
        return InputError(
            f"{self.name} has 16-bit colour that does not fill the range 0 to 65535, and only its "
            "upper 8 bits can be read: save it with 8 bits, or as an .npy and set `white` (--white)"
        )


def to_bytes(name: str, values: Array, white: float) -> Pixels:
    """Scale 0 to `white` to bytes. A value is out of range if it does not round to one."""
    if values.dtype == np.uint8 and white == 255:
        return values
    precision = np.float32 if values.dtype.kind == "f" else np.float64
    with np.errstate(over="ignore"):
        scaled: Array = np.rint(np.multiply(values, 255 / white, dtype=precision))
    if np.isnan(scaled).any():
        raise InputError(f"{name} holds NaN")
    if scaled.min() < 0 or scaled.max() > 255:
        advice = "shift them so that black is 0" if scaled.min() < 0 else SET_WHITE
        raise InputError(
            f"{name} has {values.dtype.name} pixels from {values.min():g} to {values.max():g}, "
            f"but the range must be 0 to {white:g}: {advice}"
        )
    return scaled.astype(np.uint8)
