"""Section 2.1: the distance to a target ν along the geodesics of W₂ and of RS."""

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import cdist

from rsvae.distances import radon_sobolev
from rsvae.studies.exact_transport import Array, transport_cost

TARGET = np.array([[1.0, 0.0], [-1.0, 0.0]])


def moved(t: float) -> Array:
    """The two masses of μ_t."""
    return np.array([[t, 2.0], [-t, -2.0]])


def run() -> pd.DataFrame:
    halves, ends = np.full(2, 0.5), torch.from_numpy(np.vstack([moved(-1), moved(1)]))
    rows = []
    for t in np.linspace(-1, 1, 81):
        mixture = torch.tensor([1 - t, 1 - t, 1 + t, 1 + t])
        rs = radon_sobolev(ends, torch.from_numpy(TARGET), x_weights=mixture).item()
        w2 = transport_cost(cdist(moved(t), TARGET, "sqeuclidean"), halves, halves)
        rows.append({"t": t, "w2": w2, "rs": rs})
    return pd.DataFrame(rows)
