"""Radon-Sobolev auto-encoders. See `rsvae.train`, `rsvae.distances` and `rsvae.metrics`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rsvae.models.saved import load_run
    from rsvae.report.api import load_results
    from rsvae.training.api import train

__version__ = "0.2.0"
__all__ = ["load_results", "load_run", "train"]
_MODULES = {"load_results": "report.api", "load_run": "models.saved", "train": "training.api"}


def __getattr__(name: str) -> object:
    # These are imported on first use, so that the commands and the workflow start without torch.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"rsvae.{_MODULES[name]}"), name)
