"""The mean over directions of a distance between points on a line, with its gradients."""

from collections.abc import Callable

from torch import Tensor

from .operators import Results

# Numbers held at once. On a CPU they stay in a core's cache.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**24


def mean_over_axes(
    on_lines: Callable[..., Results], samples: list[Tensor], axes: Tensor, *, width: int = 1
) -> Results:
    """The mean of a distance over the axes (..., D, N), then its gradient in each of `samples`.

    `on_lines` takes the projections (..., d, K) of each of `samples` on some of the axes, and holds
    `width` numbers for each. It returns the sum of the distance over those axes, then its
    gradient in each of its arguments, or None.
    """
    directions = axes.shape[-2]
    per_axis = width * max(points.shape[:-1].numel() for points in samples)
    total = axes.new_zeros(axes.shape[:-2])
    # Transposed, because BLAS is slower when the short side comes last.
    sums: dict[int, Tensor] = {}
    for some in axes.split(1 + (CPU_CHUNK if axes.is_cpu else GPU_CHUNK) // per_axis, -2):
        value, *forces = on_lines(*(some @ points.mT for points in samples))
        total = total + value
        for index, force in enumerate(forces):
            if force is None:
                continue
            if index in sums:
                sums[index] += some.mT @ force
            else:
                sums[index] = some.mT @ force
    gradients = (sums[i].mT / directions if i in sums else None for i in range(len(samples)))
    return total / directions, *gradients


def projections_size(*samples_and_axes: Tensor) -> int:
    """The numbers in a sample's projections or in the sample, whichever are more."""
    *samples, axes = samples_and_axes
    return max(points.shape[-2] for points in samples) * max(axes.shape[-2:])
