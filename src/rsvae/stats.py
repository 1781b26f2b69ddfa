"""Statistical tests that use the Radon-Sobolev distance. They need torch and NumPy.

A sample is an array, a data frame or a tensor with one row for each observation, or a 1-D sequence
of numbers. The tests compute in float64 on the CPU. With the default kernel they are the energy
tests of Székely and Rizzo, and their statistics are on the scale of R's `energy` package.
"""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rsvae.distances import radon_sobolev
from rsvae.distances._backend import terms
from rsvae.distances.kernels import ENERGY, Kernel, check_kernel

__all__ = ["Result", "normality_test", "two_sample_test"]

# The two-sample test holds the pairs of this many rows at a time, and this many permutations.
BLOCK, PERMUTATIONS_AT_ONCE = 512, 2048
# The normality test draws about this many numbers at a time.
DRAWS_AT_ONCE = 2**20
# Standardised columns count as dependent below this ratio of their smallest and largest singular
# values. It is above float32's rounding error, which would otherwise hide an exact dependence.
SINGULAR = 1e-6
# Statistics that differ by less than this fraction of the largest one are ties.
TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Result:
    """The result of a test, with the attributes of SciPy's `permutation_test`.

    Args:
        statistic: The statistic of the data. A large value is evidence against the null hypothesis.
        pvalue: (1 + the number of simulated statistics at least as large) / (1 + `n_resamples`).
        null_distribution: The simulated statistics, with shape (n_resamples,).
    """

    statistic: float
    pvalue: float
    null_distribution: NDArray[np.float64] = field(repr=False)


def normality_test(
    x: ArrayLike | Tensor,
    *,
    kernel: Kernel = ENERGY,
    standard: bool = False,
    n_resamples: int = 999,
    rng: int | np.random.Generator | None = None,
) -> Result:
    """Tests whether the rows of x come from a normal distribution, of any mean and covariance.

    The statistic is 2K times `radon_sobolev` of x, whitened by its own mean and covariance.
    Whitening lowers the distance, so each simulated normal sample is whitened too.

    Args:
        x: K observations of N variables, with K ≥ N + 2.
        kernel: `Energy(...)` or `Sobolev(...)`.
        standard: Test against N(0, I) itself. Nothing is whitened, and any K is allowed.
        n_resamples: The number of simulated normal samples.
        rng: A seed or a NumPy `Generator`.

    >>> uniform = np.random.default_rng(0).uniform(size=(200, 2))
    >>> normality_test(uniform, n_resamples=99, rng=1).pvalue
    0.01
    """
    _check_options(kernel, n_resamples)
    points, generator = _as_sample("x", x), np.random.default_rng(rng)
    count, dim = points.shape
    if not standard:
        points = _standardise(points)

    def statistic(samples: Tensor) -> Tensor:
        if not standard:
            # Q is the whitened sample up to a scale and a rotation, which the distance ignores.
            centred = samples - samples.mean(-2, keepdim=True)
            samples = torch.linalg.qr(centred).Q * (count - 1) ** 0.5
        return 2 * count * radon_sobolev(samples, kernel=kernel)

    statistics = [statistic(points[None])]
    for size in _chunk_sizes(n_resamples, 1 + DRAWS_AT_ONCE // points.numel()):
        statistics.append(statistic(torch.from_numpy(generator.normal(size=(size, count, dim)))))
    return _result(torch.cat(statistics))


def two_sample_test(
    x: ArrayLike | Tensor,
    y: ArrayLike | Tensor,
    *,
    kernel: Kernel = ENERGY,
    n_resamples: int = 999,
    rng: int | np.random.Generator | None = None,
) -> Result:
    """Tests whether the rows of x and of y come from the same distribution, by permutation.

    The statistic is 2KJ / (K + J) times `radon_sobolev(x, y)`.

    Args:
        x: K observations of N variables, with K ≥ 2.
        y: J observations of the same variables in the same order, with J ≥ 2.
        kernel: `Energy(...)` or `Sobolev(...)`.
        n_resamples: The number of random permutations.
        rng: A seed or a NumPy `Generator`.

    >>> two_sample_test([0, 0], [3, 3]).statistic
    6.0
    """
    _check_options(kernel, n_resamples)
    first, second = _as_sample("x", x, min_rows=2), _as_sample("y", y, min_rows=2)
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"x has {first.shape[1]} columns but y has {second.shape[1]}: pass the same variables"
        )
    x_names, y_names = (list(getattr(sample, "columns", [])) for sample in (x, y))
    if x_names and y_names and x_names != y_names:
        raise ValueError(
            f"x has the columns {x_names} but y has {y_names}: give them the same names and order"
        )
    points, generator = torch.cat([first, second]), np.random.default_rng(rng)
    in_x = np.arange(len(points)) < len(first)
    statistics: list[Tensor] = []
    for size in _chunk_sizes(1 + n_resamples, PERMUTATIONS_AT_ONCE):
        splits = generator.permuted(np.tile(in_x, (size, 1)), axis=1)
        if not statistics:
            splits[0] = in_x
        statistics.append(_split_statistics(points, torch.from_numpy(splits), kernel))
    return _result(torch.cat(statistics))


def _split_statistics(points: Tensor, in_x: Tensor, kernel: Kernel) -> Tensor:
    """Returns the two-sample statistic for each row of `in_x`, a mask of shape (splits, K + J).

    It is −sᵀDs / (KJ(K + J)), where D holds g_δ of all pairs, and s is J for a point of x and −K
    for a point of y. So one matmul with each block of D serves all the splits.
    """
    total, k = len(points), int(in_x[0].sum())
    g = terms.build(kernel.between_points, *points.shape)
    blocks = list(zip(points.split(BLOCK), in_x.split(BLOCK, 1), strict=True))
    sums = points.new_zeros(len(in_x))
    for index, (rows, row_mask) in enumerate(blocks):
        row_signs = row_mask.double().mul_(total).sub_(k)
        for columns, column_mask in blocks[index:]:
            lengths = torch.cdist(rows, columns, compute_mode="donot_use_mm_for_euclid_dist")
            pairs = g(lengths.square())[0].masked_fill_(lengths == 0, 0)
            products = (row_signs @ pairs).mul_(column_mask.double().mul_(total).sub_(k))
            sums.sub_(products.sum(1), alpha=1 if columns is rows else 2)
    return sums / (k * (total - k) * total)


def _result(statistics: Tensor) -> Result:
    """Builds the result from the observed statistic, followed by the simulated ones."""
    if not statistics.isfinite().all():
        raise ValueError("the distances overflow float64: rescale the data")
    at_least = statistics >= statistics[0] - TIE * statistics.abs().max()
    return Result(statistics[0].item(), int(at_least.sum()) / len(at_least), statistics[1:].numpy())


def _standardise(points: Tensor) -> Tensor:
    """Centres and scales each column, or raises an error if the sample cannot be whitened."""
    count, dim = points.shape
    if count < dim + 2:  # Whitening turns any N + 1 points into the same simplex.
        raise ValueError(
            f"x has {count} rows, but {dim} columns need at least {dim + 2}: "
            "use fewer columns, or pass standard=True to test against N(0, I)"
        )
    if constant := (points == points[0]).all(0).nonzero().flatten().tolist():
        raise ValueError(f"x has a singular covariance: drop its constant columns, {constant}")
    points = (points - points.mean(0)) / points.std(0)
    if (rank := int(torch.linalg.matrix_rank(points, rtol=SINGULAR))) < dim:
        raise ValueError(
            f"x has a singular covariance, of rank {rank} for {dim} columns: "
            "drop the columns that are combinations of others"
        )
    return points


def _as_sample(name: str, values: ArrayLike | Tensor, min_rows: int = 1) -> Tensor:
    """Checks a sample, and returns it as a float64 CPU tensor of shape (rows, columns)."""
    if isinstance(values, Tensor):
        values = values.detach().cpu().to(torch.promote_types(values.dtype, torch.float64)).numpy()
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        points = torch.from_numpy(np.ma.filled(array.astype(np.float64, order="C"), np.nan))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold only real numbers, with none missing: {error}") from None
    if points.ndim not in (1, 2) or len(points) < min_rows or points.numel() == 0:
        raise ValueError(
            f"{name} must have shape (rows, columns) with at least {min_rows} rows, "
            f"not {tuple(points.shape)}"
        )
    points = points.reshape(len(points), -1)
    if bad_rows := (~points.isfinite()).any(1).nonzero().flatten().tolist():
        raise ValueError(
            f"{name} has NaN or infinity in {len(bad_rows)} of its rows, first in row "
            f"{bad_rows[0]}: drop or fill those rows"
        )
    return points


def _check_options(kernel: Kernel, n_resamples: int) -> None:
    check_kernel(kernel)
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise ValueError(f"n_resamples must be 1, 2, 3..., not {n_resamples!r}")


def _chunk_sizes(total: int, size: int) -> list[int]:
    return [min(size, total - start) for start in range(0, total, size)]
