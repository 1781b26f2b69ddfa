"""Phrases that figures, tables and the paper share."""

from collections.abc import Iterable

from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.report import results


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def length(experiment: Experiment, runs: list[Run]) -> str:
    """As in "100 or 500 epochs"."""
    *shorter, longest = sorted({experiment.settings(run).epochs for run in runs})
    return listed([*shorter, counted(longest, "epoch")], "or")


def seeds(experiment: Experiment, runs: list[Run]) -> str:
    """As in "3", or "3 (1 diverged)"."""
    diverged = len(runs) - len(results.finished(experiment, runs))
    return f"{len(runs)} ({diverged} diverged)" if 0 < diverged < len(runs) else str(len(runs))


def run_label(experiment: Experiment, run: Run) -> str:
    label = experiment.model_label(run.model)
    return f"{label} (diverged)" if results.diverged_epoch(experiment, run) else label
