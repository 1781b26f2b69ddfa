"""Decides which stored value is white, and scales stored values to 8 bits."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels

Array = NDArray[Any]
SET_WHITE = "set `white` (--white) to the value that means white"
# Pixels count as nearly black up to this fraction of white.
DARK = 1 / 16
# About this many evenly spaced images of a set are checked for a scale that an outlier has set.
SAMPLED_IMAGES = 100


class Depth(NamedTuple):
    """A way of storing pixels, with its default white and the largest value that it can hold."""

    white: float
    max_value: float
    truncated: bool = False
    """True for 16-bit colour, of which Pillow reads only the upper 8 bits."""


BYTES = Depth(255, 255)
FLOATS = Depth(1, math.inf)
TRUNCATED = Depth(255, 255, truncated=True)


class PixelRange:
    """Finds the white of each depth from a whole set, because any one image may just be dark."""

    def __init__(self, name: str, white: float | None) -> None:
        self.name, self.given_white = name, white
        self.brightest: dict[Depth, float] = {}
        self.peaks: dict[Depth, list[float]] = defaultdict(list)
        self.medians: dict[Depth, list[float]] = defaultdict(list)

    def is_undecided(self, depth: Depth) -> bool:
        """Returns whether white is still unknown: none was given, and all so far was dark."""
        return self.given_white is None and self.brightest.get(depth, 0) <= DARK * depth.white

    def update(self, depth: Depth, values: Array) -> None:
        self.brightest[depth] = max(self.brightest.get(depth, 0), float(values.max()))

    def sample(self, depth: Depth, image: Array) -> None:
        """Records the peak and the median of one image's positive values, for `check`."""
        if len(positive := np.sort(image[image > 0])):
            # The fourth brightest value, so that a hot pixel's three channels do not count.
            self.peaks[depth].append(float(positive[-4:][0]))
            self.medians[depth].append(float(positive[len(positive) // 2]))

    def white(self, depth: Depth) -> float:
        if depth.truncated:
            if self.given_white not in (None, 2**16 - 1):
                raise self._truncation_error()
            return depth.white
        # So `white: 4095` does not darken 8-bit images that are compared with 12-bit ones.
        if self.given_white is not None and self.given_white <= depth.max_value:
            return self.given_white
        return 1 if self.brightest.get(depth) == 1 else depth.white

    def check(self) -> None:
        """Refuses a set that would be nearly black in 8 bits. A dark 8-bit set loses nothing."""
        for depth in filter(self.is_undecided, self.brightest):
            if depth.truncated:
                raise self._truncation_error()
            if depth.max_value > 255 and (brightest := self.brightest[depth]) not in (0, 1):
                raise InputError(
                    f"{self.name} uses only 0 to {brightest:g} of the range 0 to "
                    f"{depth.white:g}, and would be nearly black: {SET_WHITE}"
                )
        for depth, peaks in self.peaks.items():
            white, peak = self.white(depth), np.median(peaks)
            is_dark = peak <= DARK * white and (depth == FLOATS or white > 255)
            # A given white allows dark images, unless most of their values would round to zero.
            is_erased = np.median(self.medians[depth]) * 255 / white < 0.5
            if is_dark and (self.given_white is None or is_erased):
                raise InputError(
                    f"a typical image of {self.name} uses only 0 to {peak:g} of the range 0 to "
                    f"{white:g}, and would be nearly black: clip any outliers, and {SET_WHITE}"
                )

    def _truncation_error(self) -> InputError:
        return InputError(
            f"{self.name} has 16-bit colour that does not fill the range 0 to 65535, and only its "
            "upper 8 bits can be read: save it with 8 bits, or as an .npy and set `white` (--white)"
        )


def to_bytes(name: str, values: Array, white: float) -> Pixels:
    """Scales values from 0..white to 0..255, and refuses any that rounds to outside that range."""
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
