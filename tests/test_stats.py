"""The statistical tests against R's `energy`, dcor and SciPy, and their level by simulation."""

import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from sklearn.datasets import load_iris
from support import REPOSITORY

from rsvae import stats
from rsvae.distances import Energy, Sobolev, radon_sobolev
from rsvae.stats import normality_test, two_sample_test

SETOSA = load_iris(as_frame=True).data[:50]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.to_numpy()[::-1],
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: torch.tensor(frame.to_numpy(), requires_grad=True),
        lambda frame: frame.to_numpy() @ normal(4, 4) * [1e-9, 1, 1, 1e9] + [0, 1e4, 0, 0],
    ],
    ids=["frame", "nullable", "array", "lists", "tensor", "affine"],
)
def test_setosa_has_the_statistic_of_r_energy(convert):
    result = normality_test(convert(SETOSA), n_resamples=9, rng=0)
    assert round(result.statistic, 6) == 1.203397
    assert result.null_distribution.shape == (9,)


def test_one_column_has_the_statistic_of_r_energy():
    assert round(normality_test(SETOSA.iloc[:, 0], n_resamples=1).statistic, 7) == 0.4650295


def assert_uniform(pvalues):
    """With 19 resamples, each of the 20 possible p-values must be equally likely."""
    counts = np.bincount(np.rint(20 * np.array(pvalues)).astype(int), minlength=21)[1:]
    assert scipy.stats.binomtest(counts[0], len(pvalues), 0.05).pvalue > 0.01
    assert scipy.stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(
    "options", [{}, {"standard": True}, {"kernel": Sobolev()}], ids=["fitted", "standard", "h1"]
)
def test_the_normality_test_has_its_level(options):
    samples = normal(300, 12, 3)
    if not options.get("standard"):
        samples = samples @ normal(3, 3, seed=1) + 5
    test = partial(normality_test, n_resamples=19, rng=np.random.default_rng(2), **options)
    assert_uniform([test(x).pvalue for x in samples])


def test_the_two_sample_test_has_its_level():
    test = partial(two_sample_test, n_resamples=19, rng=np.random.default_rng(2))
    assert_uniform([test(x[:7], x[7:]).pvalue for x in np.exp(normal(600, 20, 3))])


def test_the_tests_reject_what_they_should():
    options = {"n_resamples": 99, "rng": 0}
    uniform, shifted = np.random.default_rng(0).uniform(size=(200, 3)), normal(100, 3) + 0.5
    assert normality_test(uniform, **options).pvalue == 0.01
    assert normality_test(shifted, **options).pvalue > 0.05
    assert normality_test(shifted, standard=True, **options).pvalue == 0.01
    assert two_sample_test(shifted, normal(80, 3, seed=1), **options).pvalue == 0.01


@pytest.mark.parametrize("kernel", [Energy(), Energy(0.1), Sobolev(2, 2)], ids=repr)
def test_blocks_of_pairs_sum_to_the_distance(monkeypatch, kernel):
    monkeypatch.setattr(stats, "BLOCK", 16)
    x, y = normal(40, 2).round() + 1e6, normal(25, 2, seed=1).round() + 1e6
    distance = radon_sobolev(torch.tensor(x), torch.tensor(y), kernel=kernel).item()
    statistic = two_sample_test(x, y, kernel=kernel, n_resamples=1).statistic
    assert statistic == pytest.approx(2 * 40 * 25 / 65 * distance, rel=1e-10)


def test_tied_data_has_the_pvalue_of_all_permutations(monkeypatch):
    monkeypatch.setattr(stats, "PERMUTATIONS_AT_ONCE", 3000)
    x, y = [0.1, 0.1, 0.3, 0.7], [0.3, 0.7, 0.7, 0.7]
    exact = scipy.stats.permutation_test(
        (x, y), lambda a, b: 2 * scipy.stats.energy_distance(a, b) ** 2, alternative="greater"
    )
    ours = two_sample_test(x, y, n_resamples=20_000, rng=0)
    assert ours.statistic == pytest.approx(exact.statistic)
    assert ours.pvalue == pytest.approx(exact.pvalue, abs=0.01)
    assert set(ours.null_distribution.round(9)) == set(exact.null_distribution.round(9))
    assert two_sample_test([1, 1], [1, 1]).pvalue == 1


@pytest.mark.end_to_end  # Importing dcor compiles code for 10 s.
@pytest.mark.parametrize("beta", [0.5, 1])
def test_the_two_sample_test_equals_dcors(beta):
    import dcor

    x, y = normal(40, 3), normal(25, 3, seed=1) + 0.2
    peer = dcor.homogeneity.energy_test(x, y, exponent=beta, num_resamples=2000, random_state=0)
    ours = two_sample_test(x, y, kernel=Energy(beta), n_resamples=2000, rng=0)
    assert ours.statistic == pytest.approx(peer.statistic, rel=1e-10)
    assert ours.pvalue == pytest.approx(peer.pvalue, abs=0.05)


@pytest.mark.parametrize("test", [normality_test, partial(two_sample_test, normal(9, 2, seed=1))])
def test_a_seed_equals_its_generator_and_the_data_stays_unchanged(test):
    x = normal(9, 2)
    seeded, generated, other = (
        test(x, n_resamples=9, rng=rng).null_distribution.tolist()
        for rng in (3, np.random.default_rng(3), 4)
    )
    assert seeded == generated != other
    assert (x == normal(9, 2)).all()


X = normal(8, 2)
DEPENDENT = np.c_[X, X.sum(1)].astype(np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: normality_test(np.r_[X, [[0, np.nan]]]), "^x has NaN .* first in row 8"),
        (lambda: two_sample_test(X, np.r_[X, [[0, np.inf]]]), "^y has NaN or infinity"),
        (lambda: normality_test(np.ma.masked_greater(X, 1)), "^x has NaN"),
        (lambda: normality_test(pd.Series([1, 2, None, 5], dtype="Int64")), "^x has NaN"),
        (lambda: normality_test(SETOSA.assign(species="setosa")), "^x must hold only real"),
        (lambda: normality_test(X * 1j), "^x must hold only real"),
        (lambda: normality_test(X[:3]), "3 rows, but 2 columns need at least 4"),
        (lambda: two_sample_test(X, X[:1]), "^y must have .* at least 2 rows"),
        (lambda: normality_test(X[None]), r"not \(1, 8, 2\)"),
        (lambda: normality_test([]), "^x must have shape"),
        (lambda: normality_test(np.c_[X, np.full(8, 0.1)]), r"constant columns, \[2\]"),
        (lambda: normality_test(DEPENDENT), "singular covariance, of rank 2 for 3"),
        (lambda: two_sample_test(X, DEPENDENT), "x has 2 columns but y has 3"),
        (lambda: two_sample_test(SETOSA, SETOSA.iloc[:, ::-1]), "same names and order"),
        (lambda: two_sample_test(1e200 * X, X), "rescale"),
        (lambda: normality_test(X, n_resamples=0), "^n_resamples"),
        (lambda: two_sample_test(X, X, kernel="energy"), "^kernel"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.end_to_end
def test_10000_points_need_little_memory():
    """All their pairs would take 800 MB."""
    program = """
import resource, torch
from rsvae.stats import normality_test, two_sample_test
x = torch.randn(10_000, 4)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
two_sample_test(x[:5000], x[5000:], n_resamples=9), normality_test(x, n_resamples=1)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    megabytes = subprocess.check_output([sys.executable, "-c", program])
    assert int(megabytes) < (200 if sys.platform == "linux" else 200 * 1024)


def test_the_example_in_the_docs_gives_the_values_in_its_comments():
    (code,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/stats.md").read_text(), re.S)
    names = {}
    exec(re.sub(r"^(.*)  # (.*)$", r"assert round(\1, 6) == \2", code, flags=re.M), names)
    assert len(names["setosa"]) == 50
