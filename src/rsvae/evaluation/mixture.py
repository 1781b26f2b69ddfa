"""The sampler `gmm`: a Gaussian mixture that is fitted to the codes (Ghosh et al., 2020)."""

from collections.abc import Iterator

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor

from rsvae.evaluation.samplers import TRAINING_LATENTS
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory

COMPONENTS = 10
# With few codes for each component, the mixture would only replay them.
MIN_CODES_EACH = 20


def fitted_mixture(codes: Tensor, sizes: list[int], generator: torch.Generator) -> Iterator[Tensor]:
    """The fit depends on the codes alone, so every seed draws from the same mixture."""
    codes = codes[:TRAINING_LATENTS].double()
    count, dim = codes.shape
    if count < 2:
        raise InputError("a mixture needs the codes of at least 2 images")
    components = max(1, min(COMPONENTS, count // MIN_CODES_EACH))
    require_memory(f"a mixture in {dim:,} dimensions", 4 * 8 * components * dim**2)
    mixture = GaussianMixture(components, max_iter=1000, random_state=0).fit(codes.numpy())
    shares, means = torch.from_numpy(mixture.weights_), torch.from_numpy(mixture.means_)
    roots = torch.linalg.cholesky(torch.from_numpy(mixture.covariances_))
    # scikit-learn's own draws come sorted by component, so the first ones would all be alike.
    for size in sizes:
        chosen = torch.multinomial(shares, size, replacement=True, generator=generator)
        drawn = torch.randn(size, dim, generator=generator, dtype=torch.float64)
        for component, (mean, root) in enumerate(zip(means, roots, strict=True)):
            drawn[chosen == component] = mean + drawn[chosen == component] @ root.T
        yield drawn.float()
