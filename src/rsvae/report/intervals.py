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

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        values = list(values)
        count = len(values)
        if count == 1:
            return cls(values[0], math.inf)
        error = statistics.stdev(values) / math.sqrt(count)
        return cls(statistics.fmean(values), float(stdtrit(count - 1, 0.975)) * error)

    def text(self, decimals: int) -> str:
        margin = f" ± {self.margin:.{decimals}f}" if math.isfinite(self.margin) else ""
        return f"{self.mean:z.{decimals}f}{margin}".replace("-", "−")


def winner(estimates: Mapping[str, Estimate], *, lowest: bool = True) -> str | None:
    """The one whose whole interval is better than each other's whole interval."""
    if len(estimates) < 2:
        return None
    best = (min if lowest else max)(estimates, key=lambda name: estimates[name].mean)
    lead = estimates[best]
    others = (other for name, other in estimates.items() if name != best)
    clear = all(abs(other.mean - lead.mean) > other.margin + lead.margin for other in others)
    return best if clear else None
