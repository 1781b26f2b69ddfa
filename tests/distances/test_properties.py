"""The theorems and identities of Turinici (2021), on seeded random samples."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsvae.distances import Energy, Sobolev, radon_sobolev, xi

KERNELS = [Energy(), Energy(0.4), Energy(1.7), Sobolev(), Sobolev(0.6), Sobolev(2.5, 3)]
DIM = 3
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
cases = {"seed": st.integers(0, 2**31), "kernel": st.sampled_from(KERNELS)}


def measures(seed, count):
    """Weighted samples of a few points each, as (points, weights)."""
    torch.manual_seed(seed)
    sizes = torch.randint(1, 9, (count,)).tolist()
    return [
        (2 * torch.randn(size, DIM).double(), torch.randn(size).double().softmax(0))
        for size in sizes
    ]


def squared(kernel, a, b):
    y, y_weights = b or (None, None)
    return radon_sobolev(a[0], y, kernel=kernel, x_weights=a[1], y_weights=y_weights).item()


def mix(a, b, t):
    return torch.cat([a[0], b[0]]), torch.cat([(1 - t) * a[1], t * b[1]])


@seeded
@given(**cases, t=st.floats(0, 1), to_normal=st.booleans())
def test_identity_1_and_convexity_along_mixtures(seed, kernel, t, to_normal):
    a, b, target = measures(seed, 3)
    target = None if to_normal else target
    chord = (1 - t) * squared(kernel, a, target) + t * squared(kernel, b, target)
    middle = squared(kernel, mix(a, b, t), target)
    assert middle == pytest.approx(chord - t * (1 - t) * squared(kernel, a, b), abs=1e-9)
    assert middle <= chord + 1e-12


@seeded
@given(**cases, uniform=st.booleans())
def test_equations_2_and_4_reduce_to_dirac_masses(seed, kernel, uniform):
    def mean(a, b):
        return sum(
            (u * v * radon_sobolev(x[None], y[None], kernel=kernel)).item()
            for x, u in zip(*a, strict=True)
            for y, v in zip(*b, strict=True)
        )

    a, b = measures(seed, 2)
    if uniform:
        a, b = ((points, torch.full_like(mass, 1 / len(mass))) for points, mass in (a, b))
    value = radon_sobolev(a[0], b[0], kernel=kernel).item() if uniform else squared(kernel, a, b)
    assert value == pytest.approx(mean(a, b) - mean(a, a) / 2 - mean(b, b) / 2, abs=1e-9)


@seeded
@given(a=st.floats(0, 50), dim=st.integers(1, 12))
def test_equation_18(a, dim):
    def mean_distance(n):
        return xi(a, n).item() + math.exp(math.lgamma((n + 1) / 2) - math.lgamma(n / 2))

    radius = torch.tensor(a, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(xi(radius, dim), radius)
    expected = a * (mean_distance(dim + 2) - mean_distance(dim))
    assert slope.item() == pytest.approx(expected, abs=1e-7)


@seeded
@given(**cases, to_normal=st.booleans())
def test_the_square_root_obeys_the_triangle_inequality(seed, kernel, to_normal):
    a, b, c = measures(seed, 3)
    c = None if to_normal else c
    sides = sorted(math.sqrt(squared(kernel, *pair)) for pair in [(a, b), (a, c), (b, c)])
    assert sides[2] <= sides[0] + sides[1] + 1e-9


@seeded
@given(**cases)
def test_rotations_change_nothing(seed, kernel):
    a, b = measures(seed, 2)
    rotation = torch.linalg.qr(torch.randn(DIM, DIM).double()).Q
    turned_a, turned_b = ((points @ rotation, weights) for points, weights in (a, b))
    assert squared(kernel, turned_a, turned_b) == pytest.approx(squared(kernel, a, b), abs=1e-9)
    assert squared(kernel, turned_a, None) == pytest.approx(squared(kernel, a, None), abs=1e-9)


@pytest.mark.parametrize("to_normal", [False, True])
def test_sliced_definition_10_by_monte_carlo(to_normal):
    torch.manual_seed(0)
    x, y = 1.5 * torch.randn(6, 8).double(), torch.randn(9, 8).double()
    axes = torch.nn.functional.normalize(torch.randn(3000, 8).double())
    grid = torch.linspace(-10, 10, 1001).double()

    def cdf(points):
        return ((axes @ points.T)[:, :, None] <= grid).sum(1) / len(points)

    other = torch.special.ndtr(grid) if to_normal else cdf(y)
    by_direction = torch.trapezoid((cdf(x) - other).double() ** 2, grid)
    closed_form = 0.29103 * radon_sobolev(x, None if to_normal else y)
    assert abs(by_direction.mean() - closed_form) < 4 * by_direction.std() / math.sqrt(len(axes))


def test_sliced_definition_of_h1_by_monte_carlo():
    torch.manual_seed(0)
    points = torch.randn(11, 8).double()
    signs = torch.tensor([1 / 5] * 5 + [-1 / 6] * 6).double()
    projected = torch.nn.functional.normalize(torch.randn(20000, 8).double()) @ points.T
    norms = torch.exp(-(projected[:, :, None] - projected[:, None]).abs()) / 2 @ signs @ signs
    closed_form = radon_sobolev(points[:5], points[5:], kernel=Sobolev())
    assert abs(norms.mean() - closed_form) < 4 * norms.std() / math.sqrt(len(norms))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_unbiased_form_has_mean_zero_on_normal_samples(kernel):
    torch.manual_seed(0)
    weights = torch.rand(10)
    x = torch.randn(400, 10, DIM)
    values = radon_sobolev(x, kernel=kernel, x_weights=weights, unbiased=True)
    assert abs(values.mean()) < 4 * values.std() / math.sqrt(len(values))
