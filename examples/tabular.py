"""Algorithm A1 on a table of numbers: python examples/tabular.py table.csv generated.csv

It reads a CSV file with a header, and writes as many new rows from the learnt distribution.
"""

import sys

import pandas as pd
import torch
from torch import nn

from rsvae.distances import radon_sobolev

# Set LATENT_DIM to about the number of independent factors in your data. A larger WEIGHT brings
# the latents closer to N(0, I), at the price of a larger reconstruction error.
LATENT_DIM, WEIGHT, STEPS, BATCH_SIZE = 2, 10, 600, 256


def mlp(inputs, outputs):
    """Returns a small network with a linear output, because table values are not in [0, 1]."""
    hidden = nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


def fit(rows):
    """Trains on standardised rows (n, columns), and returns the decoder."""
    encoder, decoder = mlp(rows.shape[1], LATENT_DIM), mlp(LATENT_DIM, rows.shape[1])
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
    for _ in range(STEPS):
        x = rows[torch.randperm(len(rows))[:BATCH_SIZE]]
        z = encoder(x)
        reconstruction = (decoder(z) - x).square().sum(1).mean()
        distance = radon_sobolev(z)
        optimiser.zero_grad()
        (reconstruction + WEIGHT * distance).backward()
        optimiser.step()
    return decoder


if __name__ == "__main__":
    torch.manual_seed(0)
    table = pd.read_csv(sys.argv[1], dtype=float)
    if len(table) < 2 or table.isna().any(axis=None):
        sys.exit(f"{sys.argv[1]} must have at least two rows, and no empty cell")
    mean, std = table.mean(), table.std()
    standardised = (table - mean) / std.replace(0, 1)
    decoder = fit(torch.tensor(standardised.to_numpy(), dtype=torch.float32))
    with torch.no_grad():
        rows = decoder(torch.randn(len(table), LATENT_DIM)).numpy()
    (pd.DataFrame(rows, columns=table.columns) * std + mean).to_csv(sys.argv[2], index=False)
