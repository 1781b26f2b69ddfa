"""Algorithm A1 of the paper in plain torch: python examples/algorithm_a1.py mnist 500"""

import math
import sys

import torch
from torch import nn


def mlp(inputs, outputs):
    """Returns the encoder or the decoder of appendix B: three ReLU layers of 200 units."""
    hidden = [layer for n in (inputs, 200, 200) for layer in (nn.Linear(n, 200), nn.ReLU())]
    network = nn.Sequential(*hidden, nn.Linear(200, outputs))
    for layer in network[::2]:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return network


def latent_loss(z):
    """Returns the squared Radon-Sobolev distance from latents (K, N) to N(0, I): equation 22."""
    k, n = z.shape
    gamma_ratio = math.exp(math.lgamma((n + 1) / 2) - math.lgamma(n / 2))
    xi, xi_second = (math.sqrt(2) - 1) * gamma_ratio, math.sqrt(2) * gamma_ratio / n  # 28 and 27
    c0, c1 = xi - 1 / xi_second, 1 / xi_second**2  # Equation 29
    return c0 + (z.square().sum(1) + c1).sqrt().mean() - torch.pdist(z).sum() / k**2


def train_epoch(encoder, decoder, optimiser, images, batch_size=469, weight=100):
    """Takes one step on each batch of images (n, pixels) in [0, 1]. Returns the last two losses."""
    for indices in torch.randperm(len(images)).tensor_split(math.ceil(len(images) / batch_size)):
        x = images[indices]
        z = encoder(x)
        distance = latent_loss(z)
        reconstruction = (decoder(z).sigmoid() - x).square().sum(1).mean()
        optimiser.zero_grad()
        (reconstruction + weight * distance).backward()
        optimiser.step()
    return reconstruction.item(), distance.item()


if __name__ == "__main__":
    from rsvae.data import load_images  # Only to read the images.

    images = load_images(sys.argv[1]).flatten(1) / 255
    encoder, decoder = mlp(images.shape[1], 8), mlp(8, images.shape[1])
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-3)
    for epoch in range(1, int(sys.argv[2]) + 1):
        reconstruction, distance = train_epoch(encoder, decoder, optimiser, images)
        print(f"epoch {epoch}: reconstruction {reconstruction:.2f}, distance {distance:.4f}")
