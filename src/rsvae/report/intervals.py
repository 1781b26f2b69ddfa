"""Means over seeds with their 95% confidence intervals."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` seeds, with a 95% interval."""

    mean: float
    margin: float
    """Half the width of Student's interval. It is infinite for one seed."""
    count: int = 1
    bounds: tuple[float, float] | None = None
    """An interval that replaces Student's, for a score whose interval is not symmetric."""
    p_value: float = math.nan
    """For a difference, the two-sided p-value of Welch's test. It needs seeds that vary."""

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        """Return the mean of the seeds' values. NaN stands for a diverged run, and is left out."""
        values = [value for value in values if not math.isnan(value)]
        count = len(values)
        if count < 2:
            return cls(values[0] if values else math.nan, math.inf, count)
        error = statistics.stdev(values) / math.sqrt(count)
        return cls(statistics.fmean(values), _quantile(count - 1) * error, count)

    @property
    def interval(self) -> tuple[float, float]:
        return self.bounds or (self.mean - self.margin, self.mean + self.margin)

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference of two means with Welch's interval, for unequal variances."""
        difference, both = self.mean - other.mean, (self, other)
        if math.isinf(self.margin + other.margin):
            return Estimate(difference, math.inf)
        variances = [(one.margin / _quantile(one.count - 1)) ** 2 for one in both]
        if not any(variances):
            return Estimate(difference, 0.0)
        shares = (v**2 / (one.count - 1) for v, one in zip(variances, both, strict=True))
        freedom = sum(variances) ** 2 / sum(shares)
        error = math.sqrt(sum(variances))
        p_value = 2 * float(stdtr(freedom, -abs(difference) / error))
        return Estimate(difference, _quantile(freedom) * error, p_value=p_value)

    def text(self, decimals: int) -> str:
        """Format as "24.6 ± 0.6", "0.02 [−0.04, 0.08]", "24.6" for one seed, or "diverged"."""
        if math.isnan(self.mean):
            return "diverged"
        text = f"{self.mean:z.{decimals}f}"
        if self.bounds:
            text += f" [{self.bounds[0]:z.{decimals}f}, {self.bounds[1]:z.{decimals}f}]"
        elif math.isfinite(self.margin):
            text += f" ± {self.margin:.{decimals}f}"
        return text.replace("-", "−")


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, 0.975))


def winner(estimates: Mapping[str, Estimate], *, lowest: bool = True) -> str | None:
    """Return the name of the best estimate if its interval overlaps no other, and else None."""
    estimates = {name: one for name, one in estimates.items() if not math.isnan(one.mean)}
    if len(estimates) < 2:
        return None
    best = (min if lowest else max)(estimates, key=lambda name: estimates[name].mean)
    lead = estimates[best]
    others = (other for name, other in estimates.items() if name != best)
    clear = all(abs(other.mean - lead.mean) > other.margin + lead.margin for other in others)
    return best if clear else None
