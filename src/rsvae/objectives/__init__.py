"""The training losses. The paper's is in `transport.py`. For your own, subclass one of these."""

from rsvae.objectives.objective import Objective
from rsvae.objectives.transport import Transport

__all__ = ["Objective", "Transport"]
