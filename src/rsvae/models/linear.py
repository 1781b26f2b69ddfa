"""`Linear`, a faster drop-in replacement for `torch.nn.Linear` in any network."""

from rsvae.accel.layers import Linear

__all__ = ["Linear"]
