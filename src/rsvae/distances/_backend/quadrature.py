"""Computes the kernel functions that have no simple closed form, and interpolates them.

Every Radon-Sobolev kernel is a mixture of Gaussian kernels (Schoenberg, 1938):
g_δ(r) = ∫ (1 − exp(−t r²)) μ(dt). Then g_N is an integral of elementary functions against the same
μ, so no hypergeometric series is needed. The trapezoid rule in log t converges exponentially.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar, cast

import torch
from torch import Tensor

# The spacing of the nodes in log t, and the width of a polynomial piece in log q. It is a power of
# two, so that dividing by it is exact in float32.
STEP = 0.25
# The nodes cover |log t| ≤ 100. Rates beyond that have the same effect on every interpolated
# length, so their mass is added to the end nodes.
MAX_LOG_RATE = 100
# The pieces cover |log q| ≤ 64, which is lengths from 1e-14 to 1e14.
MAX_LOG_SQUARE = 64
# A function that is smooth at 0 is interpolated in log(q + exp(LOG_SHIFT)), which includes q = 0.
LOG_SHIFT = -8
# Elements per chunk of the (lengths, rates) matrix.
CHUNK = 2**18

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Mixture:
    """The measure μ, discretised as `masses` at the nodes t = `rates`."""

    rates: Tensor
    masses: Tensor

    def between_points(self, squares: Tensor) -> Tensor:
        """Returns g_δ(r) for each r² in `squares`."""
        chunks = self._chunks(squares)
        return torch.cat([-torch.expm1(-q * self.rates) @ self.masses for q in chunks])

    def to_normal(self, squares: Tensor, dim: int) -> Tensor:
        """Returns g_N(a) = E g_δ(|x − Z|) − ½ E g_δ(|Z − Z′|) for each a² = |x|² in `squares`.

        E exp(−t|x − Z|²) = (1 + 2t)^(−N/2) exp(−t a² / (1 + 2t)), and
        E exp(−t|Z − Z′|²) = (1 + 4t)^(−N/2).
        """
        t = self.rates
        log_at_origin, decay = -dim / 2 * torch.log1p(2 * t), t / (1 + 2 * t)
        within = -torch.expm1(-dim / 2 * torch.log1p(4 * t)) / 2
        chunks = self._chunks(squares)
        return torch.cat(
            [(-torch.expm1(log_at_origin - q * decay) - within) @ self.masses for q in chunks]
        )

    def _chunks(self, squares: Tensor) -> tuple[Tensor, ...]:
        return tuple(squares[:, None].split(1 + CHUNK // len(self.rates)))


def power_mixture(beta: float) -> Mixture:
    """Returns the mixture for r^β, which is μ(dt) = h t^(−1−h) dt / Γ(1 − h) with h = β/2."""
    h = beta / 2
    log_rates = _grid(-MAX_LOG_RATE, MAX_LOG_RATE, STEP)
    masses = STEP * h / math.gamma(1 - h) * torch.exp(-h * log_rates)
    # Both tails are geometric series.
    masses[0] /= -math.expm1(-(1 - h) * STEP)
    masses[-1] /= -math.expm1(-h * STEP)
    return Mixture(log_rates.exp(), masses)


def matern_mixture(s: float, projection_dim: int, dim: int) -> Mixture:
    """Returns the mixture for the H^s kernel, averaged over projections from N to d dimensions.

    μ is 2k(0) times the distribution of B / (4T), where T ~ Gamma(s − d/2), and
    B ~ Beta(d/2, (N − d)/2) is the fraction of a squared length that a projection keeps.
    """
    shape = s - projection_dim / 2
    log_k0 = math.lgamma(shape) - math.lgamma(s) - projection_dim / 2 * math.log(4 * math.pi)
    step = min(STEP, 0.5 / math.sqrt(shape))  # log T has a width of 1 / √shape.
    log_rates = _grid(-MAX_LOG_RATE, MAX_LOG_RATE, step)
    density = torch.zeros_like(log_rates)
    for log_b, probability in zip(*_beta_nodes(projection_dim, dim), strict=True):
        log_t = log_b - math.log(4) - log_rates
        density += probability * torch.exp(shape * log_t - log_t.exp() - math.lgamma(shape))
    masses = 2 * math.exp(log_k0) * step * density
    masses[-1] /= -math.expm1(-shape * step)
    positive = masses > 0
    if not positive.any():
        raise ValueError(f"projection_dim = {projection_dim} underflows float64: use a smaller one")
    return Mixture(log_rates[positive].exp(), masses[positive])


def _beta_nodes(projection_dim: int, dim: int) -> tuple[list[float], list[float]]:
    """Returns values of log B and their probabilities, on a grid in logit(B).

    The density of B can be infinite at 0 and 1, but that of logit(B) is smooth.
    """
    if projection_dim == dim:
        return [0.0], [1.0]
    a, b = projection_dim / 2, (dim - projection_dim) / 2
    mode, width = math.log(a / b), math.sqrt(1 / a + 1 / b)
    logits = _grid(mode - 30 / a - 8 * width, mode + 30 / b + 8 * width, min(STEP, width / 2))
    logs = torch.nn.functional.logsigmoid(logits)
    return logs.tolist(), torch.softmax((a + b) * logs - b * logits, dim=0).tolist()


def _grid(start: float, stop: float, step: float) -> Tensor:
    return torch.arange(start, stop, step, dtype=torch.float64, device="cpu")


def cached(build: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Caches a function that builds tensors, and runs it outside inference mode and torch.func.

    Tensors created under either could not be reused by later callers.
    """
    outside_torch_func = getattr(torch._C, "_DisableFuncTorch", nullcontext)  # It is private.

    @wraps(build)
    def build_reusable(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with torch.inference_mode(False), outside_torch_func():
            return build(*args, **kwargs)

    return cast(Callable[Arguments, Result], lru_cache(maxsize=64)(build_reusable))


class Interpolant:
    """Interpolates a positive function f(q): log f is a piecewise polynomial in log q.

    Beyond the first and last piece, f is extended as a power law. Every kernel is close to a power
    law at both ends, even with a `cusp` at q = 0, so a low degree gives a small relative error.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], *, cusp: bool, degree: int) -> None:
        self.shift = 0 if cusp else math.exp(LOG_SHIFT)
        self.first = round((-MAX_LOG_SQUARE if cusp else LOG_SHIFT) / STEP)
        self.last = round(MAX_LOG_SQUARE / STEP)
        powers = _grid(0, degree + 1, 1)
        # Chebyshev-Lobatto nodes include both ends of a piece, so neighbouring pieces meet.
        nodes = (1 - torch.cos(math.pi * powers / degree)) / 2
        squares = torch.exp((_grid(self.first, self.last, 1)[:, None] + nodes) * STEP) - self.shift
        logs = function(squares.flatten()).log().view_as(squares)
        pieces = torch.linalg.solve(nodes[:, None] ** powers, logs.T)
        tails = pieces.new_zeros(degree + 1, 2)
        tails[1] = torch.stack([logs[0, -1] - logs[0, 0], logs[-1, -1] - logs[-1, 0]])
        tails[0] = torch.stack([logs[0, 0] - tails[1, 0], logs[-1, -1]])
        self._coefficients = cached(torch.cat([tails[:, :1], pieces, tails[:, 1:]], dim=1).to)

    def __call__(self, squares: Tensor) -> tuple[Tensor, Tensor]:
        """Returns f(q) and f′(q) for each q in `squares`."""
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
