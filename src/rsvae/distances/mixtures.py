"""Every Radon-Sobolev kernel as a mixture of Gaussian kernels (Schoenberg, 1938).

With g(r) = ∫ (1 − exp(−t r²)) μ(dt), the distance from a Dirac mass to N(0, I) is an integral of
elementary functions against the same μ. One quadrature thus serves the whole family, with no
hypergeometric series. The trapezoid rule in log t converges exponentially.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# Rates beyond exp(±LOG_RATE) act alike on every length in reach, so the end nodes take their mass.
LOG_RATE = 100
STEP = 0.25
CHUNK = 2**18


@dataclass(frozen=True)
class Mixture:
    """The measure μ, as `masses` at `rates`."""

    rates: Tensor
    masses: Tensor

    def between_points(self, squares: Tensor) -> Tensor:
        """g_δ, as a function of r²."""
        chunks = self._chunks(squares)
        return torch.cat([-torch.expm1(-q * self.rates) @ self.masses for q in chunks])

    def to_normal(self, squares: Tensor, dim: int) -> Tensor:
        """g_N, as a function of a²: E g(|x − Z|) − E g(|Z − Z′|) / 2."""
        t = self.rates
        log_at_origin, decay = -dim / 2 * torch.log1p(2 * t), t / (1 + 2 * t)
        own = -torch.expm1(-dim / 2 * torch.log1p(4 * t)) / 2
        chunks = self._chunks(squares)
        return torch.cat(
            [(-torch.expm1(log_at_origin - q * decay) - own) @ self.masses for q in chunks]
        )

    def _chunks(self, squares: Tensor) -> tuple[Tensor, ...]:
        return tuple(squares[:, None].split(1 + CHUNK // len(self.rates)))


def power_mixture(beta: float) -> Mixture:
    """r^β, for which μ(dt) = h t^(−1−h) dt / Γ(1 − h) with h = β/2."""
    half = beta / 2
    log_rates = _grid(-LOG_RATE, LOG_RATE, STEP)
    masses = STEP * half / math.gamma(1 - half) * torch.exp(-half * log_rates)
    # Both tails are geometric series.
    masses[0] /= -math.expm1(-(1 - half) * STEP)
    masses[-1] /= -math.expm1(-half * STEP)
    return Mixture(log_rates.exp(), masses)


def matern_mixture(s: float, projection_dim: int, dim: int) -> Mixture:
    """The H^s kernel of R^d, averaged over the projections of R^N on d dimensions.

    μ is 2k(0) times the law of B / 4T, where T ~ Gamma(s − d/2) and B ~ Beta(d/2, (N − d)/2) is
    the share of a squared length that a projection keeps.
    """
    shape = s - projection_dim / 2
    log_k0 = math.lgamma(shape) - math.lgamma(s) - projection_dim / 2 * math.log(4 * math.pi)
    step = min(STEP, 0.5 / math.sqrt(shape))  # log T has a width of 1 / √shape.
    log_rates = _grid(-LOG_RATE, LOG_RATE, step)
    density = torch.zeros_like(log_rates)
    for log_share, probability in zip(*_log_shares(projection_dim, dim), strict=True):
        log_t = log_share - math.log(4) - log_rates
        density += probability * torch.exp(shape * log_t - log_t.exp() - math.lgamma(shape))
    masses = 2 * math.exp(log_k0) * step * density
    masses[-1] /= -math.expm1(-shape * step)
    needed = masses > 0
    if not needed.any():
        raise ValueError(f"projection_dim = {projection_dim} makes the kernel underflow float64")
    return Mixture(log_rates[needed].exp(), masses[needed])


def _log_shares(projection_dim: int, dim: int) -> tuple[list[float], list[float]]:
    """Nodes and probabilities for log B. In the logit of B its density has no singular end."""
    if projection_dim == dim:
        return [0.0], [1.0]
    a, b = projection_dim / 2, (dim - projection_dim) / 2
    mode, width = math.log(a / b), math.sqrt(1 / a + 1 / b)
    logits = _grid(mode - 30 / a - 8 * width, mode + 30 / b + 8 * width, min(STEP, width / 2))
    log_shares = torch.nn.functional.logsigmoid(logits)
    return log_shares.tolist(), torch.softmax((a + b) * log_shares - b * logits, dim=0).tolist()


def _grid(start: float, stop: float, step: float) -> Tensor:
    return torch.arange(start, stop, step, dtype=torch.float64, device="cpu")
