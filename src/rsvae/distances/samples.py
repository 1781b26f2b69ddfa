"""What every distance does with its arguments: check them, choose a precision, draw noise."""

from numbers import Integral

import torch
from torch import Tensor


def checked(name: str, points: Tensor, *, least: int = 1) -> Tensor:
    """`points` in float32 at least, if it holds samples of `least` points or more."""
    if not isinstance(points, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(points).__name__}")
    if points.ndim < 2 or points.numel() == 0:
        raise ValueError(
            f"{name} must be a non-empty sample of shape (..., points, dimension), "
            f"not {tuple(points.shape)}"
        )
    if points.is_complex():
        raise TypeError(f"{name} must be real, not {points.dtype}")
    if points.shape[-2] < least:
        raise ValueError(f"{name} has a single point, and an unbiased estimate needs two")
    return points.to(torch.promote_types(points.dtype, torch.float32))


def checked_pair(x: Tensor, y: Tensor, *, least: int = 1) -> tuple[Tensor, Tensor]:
    """Two checked samples that can be compared, in the wider of their precisions."""
    x, y = checked("x", x, least=least), checked("y", y, least=least)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"x has dimension {x.shape[-1]} but y has {y.shape[-1]}")
    if x.device != y.device:
        raise ValueError(f"x is on {x.device} but y is on {y.device}")
    dtype = torch.promote_types(x.dtype, y.dtype)
    return x.to(dtype), y.to(dtype)


def common_batch(**batches: torch.Size) -> tuple[int, ...]:
    """The shape that the named arguments' leading dimensions broadcast to."""
    common = [1] * max([len(batch) for batch in batches.values()])
    for batch in batches.values():
        for axis in range(-len(batch), 0):
            if common[axis] == 1:
                common[axis] = batch[axis]
            elif batch[axis] != 1 and batch[axis] != common[axis]:
                shapes = " and ".join(f"{name} {tuple(own)}" for name, own in batches.items())
                raise ValueError(f"the leading dimensions of {shapes} do not broadcast")
    return tuple(common)


def uniform_masses(points: Tensor) -> Tensor:
    """The same mass for each point, in float64, with a sum of one in each sample."""
    return points.new_full(points.shape[:-1], 1 / points.shape[-2], dtype=torch.float64)


def weighted(
    name: str, points: Tensor, weights: Tensor | None, least: int
) -> tuple[Tensor, Tensor]:
    """The points and their masses, with one batch shape. A sample's masses have a sum of one."""
    if weights is None:
        return points, uniform_masses(points)
    weights = torch.as_tensor(weights, device=points.device, dtype=torch.float64)
    count = points.shape[-2]
    if weights.shape[-1:] != (count,) or weights.numel() == 0:
        raise ValueError(
            f"{name}_weights must have shape (..., {count}), not {tuple(weights.shape)}"
        )
    batch = common_batch(**{name: points.shape[:-2], f"{name}_weights": weights.shape[:-1]})
    in_range = ((weights >= 0) & weights.isfinite()).all(-1)
    # Unlike all(), this looks across the dimensions that vmap hides, so it can be branched on.
    valid = torch._is_all_true(in_range & ((weights > 0).sum(-1) >= least))
    message = f"{name}_weights must be finite and not negative, with at least {least} above zero"
    if torch.compiler.is_compiling():
        torch._assert_async(valid, message)  # A compiled graph cannot branch on values.
    elif not valid:
        raise ValueError(message)
    masses = weights / weights.sum(-1, keepdim=True)
    return points.expand(*batch, -1, -1), masses.expand(*batch, -1)


def normal_points(count: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """One sample of N(0, I) beside `like`. A seed gives the same points in every precision."""
    shape = (count, like.shape[-1])
    if generator is None:
        return torch.randn(shape, device=like.device, dtype=torch.float32).to(like.dtype)
    drawn = torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)
    return drawn.to(like)


def random_axes(directions: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Unit vectors in float64: the rows of a normal matrix, each divided by its length."""
    if not isinstance(directions, Integral) or directions < 1:
        raise ValueError(f"directions must be 1, 2, 3..., not {directions!r}")
    return torch.nn.functional.normalize(normal_points(directions, like, generator).double())
