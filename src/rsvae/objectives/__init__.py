"""The training losses. The paper's is in `transport.py`. Subclass these two for your own."""

from rsvae.objectives.objective import Objective
from rsvae.objectives.transport import Transport

__all__ = ["Objective", "Transport"]
