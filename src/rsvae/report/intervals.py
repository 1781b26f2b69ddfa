"""Means over seeds, and what their spread allows one to say."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    """Half the width of Student's 95% interval. With one seed it is infinite."""
    count: int = 1

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        """NaN stands for a run that diverged, and is left out."""
        values = [value for value in values if not math.isnan(value)]
        count = len(values)
        if count < 2:
            return cls(values[0] if values else math.nan, math.inf, count)
        error = statistics.stdev(values) / math.sqrt(count)
        return cls(statistics.fmean(values), _quantile(count - 1) * error, count)

    def minus(self, other: "Estimate") -> "Estimate":
        """With Welch's interval, which takes the two spreads as unrelated."""
        difference, both = self.mean - other.mean, (self, other)
        if math.isinf(self.margin + other.margin):
            return Estimate(difference, math.inf)
        variances = [(one.margin / _quantile(one.count - 1)) ** 2 for one in both]
        if not any(variances):
            return Estimate(difference, 0.0)
        shares = (v**2 / (one.count - 1) for v, one in zip(variances, both, strict=True))
        freedom = sum(variances) ** 2 / sum(shares)
        return Estimate(difference, _quantile(freedom) * math.sqrt(sum(variances)))

    def text(self, decimals: int) -> str:
        if math.isnan(self.mean):
            return "diverged"
        margin = f" ± {self.margin:.{decimals}f}" if math.isfinite(self.margin) else ""
        return f"{self.mean:z.{decimals}f}{margin}".replace("-", "−")


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, 0.975))


def winner(estimates: Mapping[str, Estimate], *, lowest: bool = True) -> str | None:
    """The one whose whole interval is better than each other's whole interval."""
    estimates = {name: one for name, one in estimates.items() if not math.isnan(one.mean)}
    if len(estimates) < 2:
        return None
    best = (min if lowest else max)(estimates, key=lambda name: estimates[name].mean)
    lead = estimates[best]
    others = (other for name, other in estimates.items() if name != best)
    clear = all(abs(other.mean - lead.mean) > other.margin + lead.margin for other in others)
    return best if clear else None
