"""The mean over directions of a distance between points on a line, with its gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from .operators import Results

# Numbers held at once. On a CPU they stay in a core's cache.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**24


def mean_over_axes(
    on_lines: Callable[..., Results], samples: list[Tensor], axes: Tensor, *, width: int = 1
) -> Results:
    """The mean of a distance over the axes (..., D, N), then its gradient in each of `samples`.

    `on_lines` takes the projections (B, d, K) of each of `samples` on some of the axes, and holds
    `width` numbers for each. It returns the sum of the distance over those axes, then its
    gradient in each of its arguments, or None.
    """
    batch, directions = axes.shape[:-2], axes.shape[-2]
    longest = max(points.shape[-2] for points in samples)
    lines = 1 + (CPU_CHUNK if axes.is_cpu else GPU_CHUNK) // (width * longest)
    together = max(1, lines // directions)
    split = [part.reshape(-1, *part.shape[-2:]).split(together) for part in (axes, *samples)]
    groups = [_sum_over_axes(on_lines, lines, *group) for group in zip(*split, strict=True)]
    values, *gradients = zip(*groups, strict=True)
    return torch.cat(values).view(batch) / directions, *(
        None if parts[0] is None else torch.cat(parts).reshape(points.shape) / directions
        for parts, points in zip(gradients, samples, strict=True)
    )


def _sum_over_axes(
    on_lines: Callable[..., Results], lines: int, axes: Tensor, *samples: Tensor
) -> Results:
    total = axes.new_zeros(len(axes))
    # Transposed, because BLAS is slower when the short side comes last.
    gradients: dict[int, Tensor] = {}
    for some in axes.split(lines, 1):
        value, *forces = on_lines(*(some @ points.mT for points in samples))
        total = total + value
        for index, force in enumerate(forces):
            if force is not None:
                part = some.mT @ force
                gradients[index] = gradients[index] + part if index in gradients else part
    return total, *(gradients[i].mT if i in gradients else None for i in range(len(samples)))
