"""Radon-Sobolev auto-encoders. See `rsvae.distances`, `rsvae.metrics` and `rsvae.load_run`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rsvae.models.saved import load_run
    from rsvae.report.api import load_results

__version__ = "0.2.0"
__all__ = ["load_results", "load_run"]


def __getattr__(name: str) -> object:
    # These are imported on first use, so that the commands and the workflow start without torch.
    if name == "load_run":
        from rsvae.models.saved import load_run

        return load_run
    if name == "load_results":
        from rsvae.report.api import load_results

        return load_results
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
