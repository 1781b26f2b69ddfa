"""The distances against mpmath at 30 digits (reference_values.json), SciPy and other libraries."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special
from scipy.spatial.distance import cdist

from rsvae.distances import (
    Energy,
    Sobolev,
    cramer_wold,
    mmd,
    radon_sobolev,
    sigreg,
    sliced_wasserstein,
    xi,
)

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())
TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-7}
DTYPES = pytest.mark.parametrize("dtype", TOLERANCE)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def dirac(kernel, dim, radius, dtype=torch.float64):
    """The distances from a Dirac mass at that radius to one at the origin, and to N(0, I)."""
    x = torch.zeros(1, dim, dtype=dtype)
    x[0, 0] = radius
    return radon_sobolev(x, 0 * x, kernel=kernel).item(), radon_sobolev(x, kernel=kernel).item()


@DTYPES
def test_xi_and_its_two_derivatives(dtype):
    for row in REFERENCE["xi"]:
        a = torch.tensor(row["a"], dtype=dtype, requires_grad=True)
        value = xi(a, row["n"])
        (first,) = torch.autograd.grad(value, a, create_graph=True)
        (second,) = torch.autograd.grad(first, a)
        assert value.item() == pytest.approx(row["value"], rel=TOLERANCE[dtype] / 50)
        assert first.item() == pytest.approx(row["first"], abs=TOLERANCE[dtype])
        assert second.item() == pytest.approx(row["second"], abs=1e-6)


def test_approximations_use_the_constants_of_equations_29_and_30():
    for row in REFERENCE["constants"]:
        n, at_origin = row["n"], row["c0"] + math.sqrt(row["c1"])
        paper, coarse = (xi(3.0, n, kernel=Energy(normal=name)) for name in ("paper", "coarse"))
        assert paper.item() == pytest.approx(row["c0"] + math.sqrt(9 + row["c1"]), abs=1e-9)
        assert coarse.item() == pytest.approx(math.sqrt(9 + n) - math.sqrt(n) + at_origin, abs=1e-9)


def test_beta_family():
    for row in REFERENCE["xi_beta"]:
        expected = (row["a"] ** row["beta"], row["value"])
        assert dirac(Energy(row["beta"]), row["n"], row["a"]) == pytest.approx(expected, abs=1e-8)


@DTYPES
def test_sobolev_family(dtype):
    for row in REFERENCE["h1"] + REFERENCE["sobolev"]:
        kernel = Sobolev(row.get("s", 1), row.get("projection_dim", 1))
        expected = pytest.approx((row["dirac"], row["normal"]), abs=TOLERANCE[dtype])
        assert dirac(kernel, row["n"], row["a"], dtype) == expected


@pytest.mark.parametrize("s", [0.501, 0.75, 1.5, 7, 120])
@pytest.mark.parametrize("radius", [1e-30, 1e-4, 0.7, 20])
def test_sobolev_on_the_line_is_the_matern_kernel(s, radius):
    order = s - 0.5
    k0 = math.exp(special.gammaln(order) - special.gammaln(s)) / math.sqrt(4 * math.pi)
    bessel = special.kv(order, radius)
    log_ratio = order * math.log(radius / 2) + math.log(2 * bessel) - special.gammaln(order)
    expected = -2 * k0 * math.expm1(log_ratio) if math.isfinite(bessel) else 0
    assert dirac(Sobolev(s), 1, radius)[0] == pytest.approx(expected, abs=1e-7)


@DTYPES
@pytest.mark.parametrize("row", REFERENCE["point_sets"], ids=["4x2", "6x8"])
def test_point_sets(row, dtype):
    x = torch.tensor(row["points"], dtype=dtype)
    values = {
        "rs_exact": radon_sobolev(x),
        "rs_exact_unbiased": radon_sobolev(x, unbiased=True),
        "rs_paper": radon_sobolev(x, kernel=Energy(normal="paper")),
        "rs_beta_0.5": radon_sobolev(x, kernel=Energy(0.5)),
        "rs_beta_1.5": radon_sobolev(x, kernel=Energy(1.5)),
        "rs_h1": radon_sobolev(x, kernel=Sobolev()),
        "cw": cramer_wold(x),
    }
    for name, value in values.items():
        assert value.dtype == dtype
        assert value.item() == pytest.approx(row[name], abs=TOLERANCE[dtype]), name


@DTYPES
@pytest.mark.parametrize("beta", [0.05, 1, 1.95])
@pytest.mark.parametrize(("count", "dim"), [(3, 1024), (70, 1024), (600, 1), (1100, 2), (600, 64)])
def test_energy_against_the_poisson_series_of_equation_21(count, dim, beta, dtype):
    from scipy.stats import poisson

    x = normal(count, dim).to(dtype)
    points, terms = x.double().numpy(), np.arange(1500)
    moments = special.poch(dim / 2 + terms, beta / 2)
    shares = poisson.pmf(terms, (points**2).sum(1, keepdims=True) / 2)
    to_normal = 2 ** (beta / 2) * shares @ moments - 2 ** (beta - 1) * moments[0]
    expected = to_normal.mean() - (cdist(points, points) ** beta).mean() / 2
    value = radon_sobolev(x, kernel=Energy(beta)).item()
    assert value == pytest.approx(expected, abs=TOLERANCE[dtype], rel=torch.finfo(dtype).eps)


def test_energy_equals_geomloss_with_its_gradients():
    from geomloss import SamplesLoss

    inputs = [normal(600, 5), normal(530, 5, seed=1) + 0.5]
    inputs += [normal(len(points), seed=2).softmax(0) for points in inputs]
    x, y, x_weights, y_weights = (item.requires_grad_() for item in inputs)
    ours = radon_sobolev(x, y, x_weights=x_weights, y_weights=y_weights)
    peer = SamplesLoss("energy", backend="tensorized")(x_weights, x, y_weights, y)
    # geomloss puts each point at 1e-4 from itself.
    assert ours.item() == pytest.approx(peer.item(), abs=1e-6)
    torch.testing.assert_close(torch.autograd.grad(ours, [x, y]), torch.autograd.grad(peer, [x, y]))


@pytest.mark.end_to_end  # Importing dcor compiles code for 10 s.
@pytest.mark.parametrize("beta", [0.5, 1, 1.5])
@pytest.mark.parametrize("unbiased", [False, True])
def test_energy_is_half_of_dcor(beta, unbiased):
    import dcor

    x, y = normal(40, 3), 2 * normal(25, 3, seed=1)
    statistic = "u_statistic" if unbiased else "v_statistic"
    peer = dcor.energy_distance(x.numpy(), y.numpy(), exponent=beta, estimation_stat=statistic)
    ours = radon_sobolev(x, y, kernel=Energy(beta), unbiased=unbiased)
    assert ours.item() == pytest.approx(peer / 2, abs=1e-10)


@pytest.mark.parametrize(("columns", "statistic", "digits"), [(4, 1.203397, 6), (1, 0.4650295, 7)])
def test_the_normality_statistics_of_r_energy_on_iris(columns, statistic, digits):
    """R's `energy` package whitens by the sample covariance, and reports 2K times the distance."""
    x = torch.tensor(REFERENCE["iris_setosa"]["rows"], dtype=torch.float64)[:, :columns]
    centred = x - x.mean(0)
    root = torch.linalg.cholesky(centred.T @ centred / (len(x) - 1))
    whitened = centred @ root.inverse().T
    assert round(2 * len(x) * radon_sobolev(whitened).item(), digits) == statistic


@pytest.mark.parametrize("sizes", [(300, 300), (300, 170), (1, 7)])
def test_sliced_wasserstein_is_the_square_of_pot(sizes):
    import ot

    x = normal(sizes[0], 4).requires_grad_()
    y = (normal(sizes[1], 4, seed=1) + 1).requires_grad_()
    axes = torch.randn(600, 4, generator=torch.Generator().manual_seed(3)).double()
    axes /= axes.norm(dim=1, keepdim=True)
    peer = ot.sliced_wasserstein_distance(x, y, projections=axes.T) ** 2
    ours = sliced_wasserstein(x, y, directions=600, generator=torch.Generator().manual_seed(3))
    assert ours.item() == pytest.approx(peer.item(), abs=1e-10)
    torch.testing.assert_close(torch.autograd.grad(ours, [x, y]), torch.autograd.grad(peer, [x, y]))


def test_mmd_equals_its_definition():
    def kernel(a, b):
        return sum(c / (c + cdist(a, b) ** 2) for c in 6 * np.array([0.1, 0.2, 0.5, 1, 2, 5, 10]))

    x, y = normal(90, 3), 2 * normal(80, 3, seed=1)
    own = [kernel(points, points)[~np.eye(len(points), dtype=bool)].mean() for points in (x, y)]
    assert mmd(x, y).item() == pytest.approx(sum(own) - 2 * kernel(x, y).mean(), abs=1e-10)


@DTYPES
@pytest.mark.parametrize(("count", "dim"), [(1, 3), (300, 1), (700, 16), (40, 1024)])
def test_sigreg_equals_its_definition(count, dim, dtype):
    x = (1.1 * normal(count, dim) + 0.1).to(dtype).requires_grad_()
    axes = torch.randn(100, dim, generator=torch.Generator().manual_seed(3)).double()
    projections = x.double() @ (axes / axes.norm(dim=1, keepdim=True)).T
    t = torch.linspace(0, 3, 17, dtype=torch.float64)
    empirical, gaussian = torch.exp(1j * t * projections[..., None]).mean(0), torch.exp(-t * t / 2)
    expected = count * 2 * torch.trapezoid((empirical - gaussian).abs() ** 2 * gaussian, t).mean()
    ours = sigreg(x, directions=100, generator=torch.Generator().manual_seed(3))
    assert ours.item() == pytest.approx(expected.item(), abs=TOLERANCE[dtype])
    torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(expected, x))


def test_sigreg_on_the_line_is_near_the_closed_form_of_epps_and_pulley():
    x = 0.5 * normal(200, 1) + 1
    pairs, singles = np.exp(-(cdist(x, x) ** 2) / 2).mean(), np.exp(-(x.numpy() ** 2) / 4).mean()
    integral = math.sqrt(2 * math.pi) * (pairs - math.sqrt(2) * singles + 1 / math.sqrt(3))
    assert sigreg(x, directions=1).item() == pytest.approx(len(x) * integral, rel=1e-3)


@pytest.mark.parametrize("count", [4, 64])
def test_sigreg_of_normal_samples_has_the_same_mean_at_every_size(count):
    values = sigreg(normal(4000, count, 1), directions=1)
    assert abs(values.mean() - 1.05) < 4 * values.std() / math.sqrt(len(values))
