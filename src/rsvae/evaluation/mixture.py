"""The `gmm` sampler: a Gaussian mixture fitted to the training latents (Ghosh et al., 2020)."""

from collections.abc import Iterable, Iterator

import torch
from sklearn.mixture import GaussianMixture

from rsvae.evaluation.samplers import TRAINING_LATENTS, Latents
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory

COMPONENTS = 10
# With fewer latents for each component, the mixture would only memorise them.
MIN_PER_COMPONENT = 20


def fitted_mixture(
    training: Latents, sizes: Iterable[int], generator: torch.Generator
) -> Iterator[Latents]:
    """Yields a batch of new latents for each of `sizes`. The fit does not depend on the seed.

    For a conditional model, a sample takes a random training latent's label, and a component in
    proportion to that latent's responsibilities. So classes keep their shares and their regions.
    """
    latents = training.values[:TRAINING_LATENTS].double()
    count, dim = latents.shape
    if count < 2:
        raise InputError(f"the gmm sampler needs at least 2 images, not {count}")
    components = max(1, min(COMPONENTS, count // MIN_PER_COMPONENT))
    require_memory(f"a mixture in {dim:,} dimensions", 4 * 8 * components * dim**2)
    mixture = GaussianMixture(components, max_iter=1000, random_state=0).fit(latents.numpy())
    weights, means = torch.from_numpy(mixture.weights_), torch.from_numpy(mixture.means_)
    roots = torch.linalg.cholesky(torch.from_numpy(mixture.covariances_))
    responsibilities = torch.from_numpy(mixture.predict_proba(latents.numpy()))
    # scikit-learn's own samples are sorted by component, so the first ones would all be alike.
    for size in sizes:
        if training.labels is None:
            chosen, labels = weights.multinomial(size, replacement=True, generator=generator), None
        else:
            rows = torch.randint(count, (size,), generator=generator)
            chosen = responsibilities[rows].multinomial(1, generator=generator)[:, 0]
            labels = training.labels[rows]
        drawn = torch.randn(size, dim, generator=generator, dtype=torch.float64)
        for component, (mean, root) in enumerate(zip(means, roots, strict=True)):
            drawn[chosen == component] = mean + drawn[chosen == component] @ root.T
        yield Latents(drawn.float(), labels)
