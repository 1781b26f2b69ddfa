"""The small experiments against closed forms and POT."""

import numpy as np
import ot
import pytest
import torch

from rsvae.distances import Energy, cramer_wold, radon_sobolev
from rsvae.studies import distance_costs, geodesic, statements


def rows(statement):
    return np.array(list(statement(np.random.default_rng(1)))).T


def test_exact_transport_equals_pot():
    random = np.random.default_rng(0)
    cost, p, q = random.random((5, 7)), random.dirichlet(np.ones(5)), random.dirichlet(np.ones(7))
    assert statements.transport_cost(cost, p, q) == pytest.approx(ot.emd2(p, q, cost))


def test_w2_has_the_papers_kink_and_rs_is_convex():
    table = geodesic.run()
    np.testing.assert_allclose(table.w2, 4 + np.minimum((1 - table.t) ** 2, (1 + table.t) ** 2))
    assert (np.diff(table.rs, 2) > 0).all()


@pytest.mark.parametrize("statement", [statements.duality, statements.factorisation])
def test_statements_1_and_2_are_equalities(statement):
    _, left, right = rows(statement)
    assert left.min() > 0.1
    np.testing.assert_allclose(left, right, atol=1e-8)


def test_statement_3_the_relaxation_rises_to_the_transport_cost():
    _, relaxed, exact = rows(statements.relaxation)
    assert (np.diff(relaxed) > 0).all()
    assert relaxed[0] < 0.9 * exact[0]
    assert 0.99 * exact[-1] < relaxed[-1] <= exact[-1]


def test_statement_4_only_the_exact_minimiser_depends_on_the_noise():
    noise, exact, penalised = rows(statements.decoder_noise)
    np.testing.assert_allclose(exact, np.maximum(1 - noise, 0), atol=1e-4)
    np.testing.assert_allclose(penalised, 1, atol=1e-4)


def test_statement_5_aae_is_below_avb():
    _, aae, avb = rows(statements.aae_below_avb)
    assert (aae < avb).all()


def test_the_best_encoder_equals_a_search_over_a_grid():
    from scipy.spatial.distance import jensenshannon

    cost, half = np.array([[0.0, 1.0], [0.3, 0.5]]), np.full(2, 0.5)
    a, b = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, 501)] * 2))
    mixture = np.c_[a + b, 2 - a - b] / 2
    values = (1 - a + 0.3 * b + 0.5 * (1 - b)) / 2 + 2 * jensenshannon(mixture, [half], axis=1) ** 2
    best = statements.best_encoder(cost, half, half, 1, statements.aggregate_js)
    assert best == pytest.approx(np.nanmin(values), abs=1e-5)


@pytest.mark.parametrize(("dim", "bias"), [(2, -0.0242), (8, -0.0178), (64, -0.0071)])
def test_the_bias_of_equation_20(dim, bias):
    assert distance_costs.mean_bias(Energy(normal="paper"), dim) == pytest.approx(bias, abs=1e-4)


def test_noise_and_bandwidth_are_measured():
    batch = torch.randn(400, 8, generator=torch.manual_seed(0))
    distances = (lambda z: (z * (1 + 0.5 * torch.randn_like(z))).sum(), radon_sobolev, cramer_wold)
    noisy, exact, smoothed = distance_costs.measure([(distance, batch) for distance in distances])
    assert noisy["noise"] == pytest.approx(0.5, rel=0.03)
    assert exact["noise"] == smoothed["noise"] == 0
    assert abs(exact["doubling"]) < 1e-9 < 0.01 < abs(smoothed["doubling"])
