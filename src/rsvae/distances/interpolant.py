"""A smooth interpolant of a positive function of a squared length."""

import math
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar, cast

import torch
from torch import Tensor

# A power of two, so that dividing by it is exact in float32.
STEP = 0.25
# log(q) is interpolated in [-REACH, REACH]: lengths from 1e-14 to 1e14.
REACH = 64
# A function that is smooth at zero is interpolated in log(q + exp(SHIFT)), which reaches q = 0.
SHIFT = -8

Arguments = ParamSpec("Arguments")
Built = TypeVar("Built")


def built_once(build: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
    """Cache tensors for all callers: those made in inference mode or torch.func would not last."""

    @wraps(build)
    def as_ordinary_tensors(*arguments: Arguments.args, **options: Arguments.kwargs) -> Built:
        with torch.inference_mode(False), torch._C._DisableFuncTorch():
            return build(*arguments, **options)

    return cast(Callable[Arguments, Built], lru_cache(maxsize=64)(as_ordinary_tensors))


class Interpolant:
    """log f(q) as a piecewise polynomial in log q, continued as a power law.

    Every kernel here is close to a power law at both ends, the cusp at zero included, so in these
    coordinates a low degree gives a small relative error everywhere.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], *, cusp: bool, degree: int) -> None:
        self.shift = 0 if cusp else math.exp(SHIFT)
        self.first = round((-REACH if cusp else SHIFT) / STEP)
        self.last = round(REACH / STEP)
        powers = torch.arange(degree + 1, dtype=torch.float64, device="cpu")
        # Chebyshev-Lobatto nodes include both ends, so neighbouring pieces meet.
        nodes = (1 - torch.cos(math.pi * powers / degree)) / 2
        starts = torch.arange(self.first, self.last, dtype=torch.float64, device="cpu")
        squares = torch.exp((starts[:, None] + nodes) * STEP) - self.shift
        logs = function(squares.flatten()).log().view_as(squares)
        pieces = torch.linalg.solve(nodes[:, None] ** powers, logs.T)
        lines = pieces.new_zeros(degree + 1, 2)
        lines[1] = torch.stack([logs[0, -1] - logs[0, 0], logs[-1, -1] - logs[-1, 0]])
        lines[0] = torch.stack([logs[0, 0] - lines[1, 0], logs[-1, -1]])
        self._coefficients = built_once(torch.cat([lines[:, :1], pieces, lines[:, 1:]], dim=1).to)

    def __call__(self, squares: Tensor) -> tuple[Tensor, Tensor]:
        """f and its derivative."""
        shifted = squares + self.shift if self.shift else squares
        position = shifted.log() / STEP
        start = position.detach().nan_to_num().floor_()
        start.clamp_(self.first if self.shift else self.first - 1, self.last)
        offset = position - start
        piece = start.sub_(self.first - 1).long().reshape(1, -1)
        coefficients = self._coefficients(squares.device, squares.dtype)
        chosen = coefficients.gather(1, piece.expand(len(coefficients), -1))
        *lower, log, slope = chosen.view(len(coefficients), *squares.shape).unbind()
        log = torch.addcmul(log, slope, offset)
        for coefficient in reversed(lower):  # Horner's rule, for the polynomial and its slope.
            slope = torch.addcmul(log, slope, offset)
            log = torch.addcmul(coefficient, log, offset)
        value = log.exp()
        return value, value * slope / (STEP * shifted)
