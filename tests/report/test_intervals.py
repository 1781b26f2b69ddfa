"""Intervals over seeds, against SciPy's."""

import pytest
import scipy.stats

from rsvae.report.intervals import Estimate, winner


def test_a_mean_has_students_interval():
    values = [28.0, 31.5, 29.25]
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.95)
    estimate = Estimate.of(values)
    assert (estimate.mean, estimate.margin) == pytest.approx(((low + high) / 2, (high - low) / 2))


@pytest.mark.parametrize(
    ("a", "b", "best"), [([1, 1.1], [5, 5.1], "a"), ([1, 2], [5, 6], None), ([1], [5], None)]
)
def test_a_winner_needs_intervals_that_do_not_overlap(a, b, best):
    assert winner({"a": Estimate.of(a), "b": Estimate.of(b)}) == best


def test_a_difference_has_welchs_interval():
    first, second = [28.0, 31.5, 29.25], [24.0, 24.4, 23.1, 25.0]
    low, high = scipy.stats.ttest_ind(first, second, equal_var=False).confidence_interval(0.95)
    gap = Estimate.of(first).minus(Estimate.of(second))
    assert (gap.mean, gap.margin) == pytest.approx(((low + high) / 2, (high - low) / 2))
