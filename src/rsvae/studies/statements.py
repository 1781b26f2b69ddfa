"""Checks five statements of Xin, "From OT to generative modeling: the VEGAN cookbook" (2018).

The problems are small enough to solve exactly. Each statement yields rows (x, left, right), where
left and right are its two sides. Equation numbers refer to that report.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, special
from scipy.spatial.distance import cdist

Array = NDArray[np.float64]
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


def duality(rng: np.random.Generator) -> Rows:
    """1. The transport cost (equation 1) equals a maximum over 1-Lipschitz functions (2)."""
    count = 8
    differences = (np.eye(count)[:, None] - np.eye(count)).reshape(-1, count)
    for problem in range(PROBLEMS):
        points = rng.normal(size=(count, 2))
        p, q = rng.dirichlet(np.ones(count), size=2)
        metric = cdist(points, points)
        dual = -_minimum(optimize.linprog(q - p, A_ub=differences, b_ub=metric.ravel()))
        yield problem, transport_cost(metric, p, q), dual


def factorisation(rng: np.random.Generator) -> Rows:
    """2. W_c(P_X, P_G) equals the best encoder's cost with Q_Z = P_Z, even if G is many-to-one."""
    for problem in range(PROBLEMS):
        data, outputs = rng.normal(size=(5, 2)), rng.normal(size=(4, 2))
        p_x, p_z = rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(9))
        decoder = rng.integers(4, size=9)
        p_g = np.bincount(decoder, p_z, minlength=4).astype(float)
        direct = transport_cost(cdist(data, outputs, "sqeuclidean"), p_x, p_g)
        # The variables are Q(z | x): each row sums to 1, and their mixture is P_Z.
        constraints = np.vstack([np.kron(np.eye(5), np.ones(9)), np.kron(p_x, np.eye(9))])
        cost = p_x[:, None] * cdist(data, outputs[decoder], "sqeuclidean")
        best = optimize.linprog(cost.ravel(), A_eq=constraints, b_eq=np.r_[np.ones(5), p_z])
        yield problem, direct, _minimum(best)


def relaxation(rng: np.random.Generator) -> Rows:
    """3. The penalised problem (equation 7) rises to W_c as the weight λ = x grows."""
    cost, p_x, p_z = _problem(rng)
    for weight in WEIGHTS:
        relaxed = best_encoder(cost, p_x, p_z, weight, aggregate_js)
        yield weight, relaxed, transport_cost(cost, p_x, p_z)


def decoder_noise(rng: np.random.Generator) -> Rows:
    """4. Decoder noise σ² = x changes the minimiser of W_c, but not of the penalised cost (POT).

    The data is N(0, 1) and the decoder is G(z) = cz. Both sides are the best c².
    """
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


def aae_below_avb(rng: np.random.Generator) -> Rows:
    """5. D_AAE (equation 11) is at most D_AVB (10), when both use the divergence 2·JS."""
    for problem in range(PROBLEMS):
        squares, p_x, p_z = _problem(rng)
        cost = (squares + np.log(2 * np.pi)) / 2  # −log p(x | z), for a decoder of variance 1.
        aae = best_encoder(cost, p_x, p_z, 1, aggregate_js)
        yield problem, aae, best_encoder(cost, p_x, p_z, 1, pointwise_js)


def transport_cost(cost: Array, p: Array, q: Array) -> float:
    """Returns the lowest mean cost over all couplings of p and q (equation 1)."""
    marginals = np.vstack(
        [np.kron(np.eye(len(p)), np.ones(len(q))), np.kron(np.ones(len(p)), np.eye(len(q)))]
    )
    return _minimum(optimize.linprog(cost.ravel(), A_eq=marginals, b_eq=np.concatenate([p, q])))


def best_encoder(cost: Array, p_x: Array, p_z: Array, weight: float, penalty: Divergence) -> float:
    """Returns the minimum over Q(z | x) of mean cost + weight · divergence, a convex problem."""

    def objective(flat: Array) -> tuple[float, Array]:
        encoder = flat.reshape(cost.shape)
        value, slope = penalty(encoder, p_x, p_z)
        total = p_x @ (encoder * cost).sum(1) + weight * value
        return total, (p_x[:, None] * cost + weight * slope).ravel()

    rows_sum_to_1 = optimize.LinearConstraint(np.kron(np.eye(len(p_x)), np.ones(len(p_z))), 1, 1)
    solution = optimize.minimize(
        objective,
        np.tile(p_z, len(p_x)),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(1e-12, 1),
        constraints=rows_sum_to_1,
        options={"maxiter": 2000, "ftol": 1e-10},
    )
    return _minimum(solution)


def aggregate_js(encoder: Array, p_x: Array, p_z: Array) -> tuple[float, Array]:
    """Returns 2·JS(Q_Z, P_Z), and its gradient with respect to the encoder."""
    value, slope = _twice_js(p_x @ encoder, p_z)
    return float(value), p_x[:, None] * slope


def pointwise_js(encoder: Array, p_x: Array, p_z: Array) -> tuple[float, Array]:
    """Returns the mean over x of 2·JS(Q(Z | x), P_Z), and its gradient."""
    values, slopes = _twice_js(encoder, p_z)
    return float(p_x @ values), p_x[:, None] * slopes


def _minimum(solution: optimize.OptimizeResult) -> float:
    if not solution.success:
        raise ArithmeticError(solution.message)
    return float(solution.fun)


def _twice_js(q: Array, p: Array) -> tuple[Array, Array]:
    """Returns 2·JS(q, p) = D_GAN + log 4, and its gradient with respect to q."""
    middle = (p + q) / 2
    return (special.rel_entr(q, middle) + special.rel_entr(p, middle)).sum(-1), np.log(q / middle)


def _problem(rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Returns squared distances between random 1-D points, and the distributions P_X and P_Z."""
    cost = (rng.normal(size=(4, 1)) - rng.normal(size=5)) ** 2
    return cost, rng.dirichlet(np.full(4, 5.0)), rng.dirichlet(np.full(5, 5.0))
