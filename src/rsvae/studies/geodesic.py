"""Section 2.1 of the paper: the squared distance to a target ν along a geodesic, for W₂ and RS."""

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import cdist

from rsvae.distances import radon_sobolev
from rsvae.studies.statements import Array, transport_cost

TARGET = np.array([[1.0, 0.0], [-1.0, 0.0]])


def points_at(t: float) -> Array:
    """Returns the two points of μ_t on the W₂ geodesic, which moves them."""
    return np.array([[t, 2.0], [-t, -2.0]])


def run() -> pd.DataFrame:
    halves, ends = np.full(2, 0.5), torch.from_numpy(np.vstack([points_at(-1), points_at(1)]))
    rows = []
    for t in np.linspace(-1, 1, 81):
        # The RS geodesic keeps the points of both ends, and shifts weight between them.
        mixture = torch.tensor([1 - t, 1 - t, 1 + t, 1 + t])
        rs = radon_sobolev(ends, torch.from_numpy(TARGET), x_weights=mixture).item()
        w2 = transport_cost(cdist(points_at(t), TARGET, "sqeuclidean"), halves, halves)
        rows.append({"t": t, "w2": w2, "rs": rs})
    return pd.DataFrame(rows)
