"""Phrases that figures, tables and the paper share."""

from collections.abc import Iterable

from rsvae.experiment import Experiment, Run


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def length(experiment: Experiment, runs: list[Run]) -> str:
    """As in "100 or 500 epochs"."""
    *shorter, longest = sorted({experiment.settings(run).epochs for run in runs})
    return listed([*shorter, counted(longest, "epoch")], "or")
