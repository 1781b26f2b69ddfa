"""The five statements of the cookbook report, on problems small enough to solve exactly.

Each gives rows (x, left, right), where left and right are the two sides of the statement.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.spatial.distance import cdist

from rsvae.studies.exact_transport import Array, minimum, transport_cost

Rows = Iterator[tuple[float, float, float]]
Divergence = Callable[[Array, Array, Array], tuple[float, Array]]
PROBLEMS = 12
WEIGHTS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


def run() -> pd.DataFrame:
    statements = (duality, factorisation, relaxation, decoder_noise, aae_below_avb)
    rows = [
        (statement.__name__, *row)
        for statement in statements
        for row in statement(np.random.default_rng(0))
    ]
    return pd.DataFrame(rows, columns=["statement", "x", "left", "right"])


def duality(random: np.random.Generator) -> Rows:
    """1. The primal (1) against the dual (2), a maximum over 1-Lipschitz functions."""
    count = 8
    differences = (np.eye(count)[:, None] - np.eye(count)).reshape(-1, count)
    for problem in range(PROBLEMS):
        points = random.normal(size=(count, 2))
        p, q = random.dirichlet(np.ones(count), size=2)
        metric = cdist(points, points)
        dual = -minimum(q - p, at_most=(differences, metric.ravel()))
        yield problem, transport_cost(metric, p, q), dual


def factorisation(random: np.random.Generator) -> Rows:
    """2. W_c(P_X, P_G) against the best encoder with Q_Z = P_Z, for a G that merges codes."""
    for problem in range(PROBLEMS):
        data, outputs = random.normal(size=(5, 2)), random.normal(size=(4, 2))
        p_x, p_z = random.dirichlet(np.ones(5)), random.dirichlet(np.ones(9))
        decoder = random.integers(4, size=9)
        p_g = np.bincount(decoder, p_z, minlength=4).astype(float)
        direct = transport_cost(cdist(data, outputs, "sqeuclidean"), p_x, p_g)
        # The variables are Q(z | x): each row is a law, and their mixture is P_Z.
        constraints = np.vstack([np.kron(np.eye(5), np.ones(9)), np.kron(p_x, np.eye(9))])
        cost = p_x[:, None] * cdist(data, outputs[decoder], "sqeuclidean")
        yield problem, direct, minimum(cost.ravel(), equal=(constraints, np.r_[np.ones(5), p_z]))


def relaxation(random: np.random.Generator) -> Rows:
    """3. The relaxation (7) against W_c, by λ."""
    cost, p_x, p_z = _problem(random)
    for weight in WEIGHTS:
        relaxed = best_encoder(cost, p_x, p_z, weight, of_the_mixture)
        yield weight, relaxed, transport_cost(cost, p_x, p_z)


def decoder_noise(random: np.random.Generator) -> Rows:
    """4. For data N(0, 1) and G(z) = cz, the c² that minimise W_c and POT, by σ²."""
    # On the line the monotone coupling is optimal, so W₂² compares quantiles.
    quantiles = special.ndtri((np.arange(4000) + 0.5) / 4000)

    def squared_w2(variance: float) -> float:
        return float(np.mean((quantiles - np.sqrt(variance) * quantiles) ** 2))

    def best(objective: Callable[[float, float], float], noise: float) -> float:
        found = optimize.minimize_scalar(objective, bounds=(0, 3), args=(noise,), method="bounded")
        return float(found.x)

    for noise in np.linspace(0, 1.5, 13):
        # P_G is N(0, c² + σ²). In POT the noise is independent of X, and only adds σ² to the cost.
        exact = best(lambda c2, s2: squared_w2(c2 + s2), noise)
        yield noise, exact, best(lambda c2, s2: squared_w2(c2) + s2, noise)


def aae_below_avb(random: np.random.Generator) -> Rows:
    """5. D_AAE (11) against D_AVB (10), both with the divergence 2·JS."""
    for problem in range(PROBLEMS):
        squares, p_x, p_z = _problem(random)
        cost = (squares + np.log(2 * np.pi)) / 2  # −log p(x | z), for a decoder of variance 1.
        aae, avb = (best_encoder(cost, p_x, p_z, 1, kind) for kind in (of_the_mixture, of_each))
        yield problem, aae, avb


def best_encoder(cost: Array, p_x: Array, p_z: Array, weight: float, kind: Divergence) -> float:
    """The least mean cost plus weighted divergence over all Q(z | x). The problem is convex."""

    def objective(flat: Array) -> tuple[float, Array]:
        encoder = flat.reshape(cost.shape)
        value, slope = kind(encoder, p_x, p_z)
        total = p_x @ (encoder * cost).sum(1) + weight * value
        return total, (p_x[:, None] * cost + weight * slope).ravel()

    rows_are_laws = optimize.LinearConstraint(np.kron(np.eye(len(p_x)), np.ones(len(p_z))), 1, 1)
    solution = optimize.minimize(
        objective,
        np.tile(p_z, len(p_x)),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(1e-12, 1),
        constraints=rows_are_laws,
        options={"maxiter": 2000, "ftol": 1e-10},
    )
    if not solution.success:
        raise ArithmeticError(solution.message)
    return float(solution.fun)


def of_the_mixture(encoder: Array, p_x: Array, p_z: Array) -> tuple[float, Array]:
    """2·JS(Q_Z, P_Z), and its gradient in the encoder."""
    value, slope = _twice_js(p_x @ encoder, p_z)
    return float(value), p_x[:, None] * slope


def of_each(encoder: Array, p_x: Array, p_z: Array) -> tuple[float, Array]:
    """The mean over x of 2·JS(Q(Z | x), P_Z), and its gradient in the encoder."""
    values, slopes = _twice_js(encoder, p_z)
    return float(p_x @ values), p_x[:, None] * slopes


def _twice_js(q: Array, p: Array) -> tuple[Array, Array]:
    """D_GAN + log 4, which is zero between equal laws."""
    middle = (p + q) / 2
    return (special.rel_entr(q, middle) + special.rel_entr(p, middle)).sum(-1), np.log(q / middle)


def _problem(random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Squared costs between points of the line, and the laws of the data and the codes."""
    cost = (random.normal(size=(4, 1)) - random.normal(size=5)) ** 2
    return cost, random.dirichlet(np.full(4, 5.0)), random.dirichlet(np.full(5, 5.0))
