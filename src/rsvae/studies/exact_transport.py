"""Optimal transport between finite laws, by linear programming."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

Array = NDArray[np.float64]


def transport_cost(cost: Array, p: Array, q: Array) -> float:
    """The least mean cost over all couplings of p and q: Kantorovich's problem (1)."""
    marginals = np.vstack(
        [np.kron(np.eye(len(p)), np.ones(len(q))), np.kron(np.ones(len(p)), np.eye(len(q)))]
    )
    return minimum(cost.ravel(), equal=(marginals, np.concatenate([p, q])))


def minimum(
    objective: Array,
    *,
    equal: tuple[Array, Array] | tuple[None, None] = (None, None),
    at_most: tuple[Array, Array] | tuple[None, None] = (None, None),
) -> float:
    """The value of a linear programme in variables that are not negative."""
    solution = linprog(objective, A_ub=at_most[0], b_ub=at_most[1], A_eq=equal[0], b_eq=equal[1])
    if not solution.success or solution.fun is None:
        raise ArithmeticError(solution.message)
    return float(solution.fun)
