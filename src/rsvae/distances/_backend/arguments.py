"""Argument checks, dtype promotion and random draws, which all distances share."""

from numbers import Integral

import torch
from torch import Tensor


def sum_dtype(tensor: Tensor) -> torch.dtype:
    """Returns the dtype of sums on the tensor's device: float64, or float32 on Apple's `mps`."""
    return torch.float32 if tensor.is_mps else torch.float64


def check_sample(name: str, points: Tensor, min_points: int = 1) -> Tensor:
    """Checks that `points` has shape (..., K, N), and returns it in float32 or float64."""
    if not isinstance(points, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(points).__name__}")
    if points.ndim < 2 or points.numel() == 0:
        raise ValueError(
            f"{name} must be a non-empty sample of shape (..., points, dimension), "
            f"not {tuple(points.shape)}"
        )
    if points.is_complex():
        raise TypeError(f"{name} must be real, not {points.dtype}")
    if points.shape[-2] < min_points:
        raise ValueError(f"{name} has a single point, but an unbiased estimate needs at least two")
    return points if points.dtype == torch.float64 else points.float()


def check_pair(x: Tensor, y: Tensor, min_points: int = 1) -> tuple[Tensor, Tensor]:
    """Checks that two samples can be compared, and returns both in the more precise dtype."""
    x, y = check_sample("x", x, min_points), check_sample("y", y, min_points)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"x has dimension {x.shape[-1]} but y has {y.shape[-1]}: they must match")
    if x.device != y.device:
        raise ValueError(f"x is on {x.device} but y is on {y.device}: move both to one device")
    return (x, y) if x.dtype == y.dtype else (x.double(), y.double())


def broadcast_batch(**batches: torch.Size) -> tuple[int, ...]:
    """Broadcasts the arguments' batch shapes, or raises an error that names the arguments."""
    common = [1] * max([len(batch) for batch in batches.values()])
    for batch in batches.values():
        for axis in range(-len(batch), 0):
            if common[axis] == 1:
                common[axis] = batch[axis]
            elif batch[axis] != 1 and batch[axis] != common[axis]:
                shapes = " and ".join(f"{name} {tuple(own)}" for name, own in batches.items())
                raise ValueError(f"the leading dimensions of {shapes} do not broadcast")
    return tuple(common)


def uniform_weights(points: Tensor) -> Tensor:
    """Returns the weight 1 / K for each point, with shape (..., K), in `sum_dtype`."""
    return points.new_full(points.shape[:-1], 1 / points.shape[-2], dtype=sum_dtype(points))


def with_weights(
    name: str, points: Tensor, weights: Tensor | None, min_points: int
) -> tuple[Tensor, Tensor]:
    """Returns the points and their checked, normalised weights, broadcast to one batch shape."""
    if weights is None:
        return points, uniform_weights(points)
    weights = torch.as_tensor(weights, device=points.device, dtype=sum_dtype(points))
    count = points.shape[-2]
    if weights.shape[-1:] != (count,) or weights.numel() == 0:
        raise ValueError(
            f"{name}_weights must have shape (..., {count}), not {tuple(weights.shape)}"
        )
    batch = broadcast_batch(**{name: points.shape[:-2], f"{name}_weights": weights.shape[:-1]})
    in_range = ((weights >= 0) & weights.isfinite()).all(-1)
    # This private function also reduces over vmap's dimensions, so vmap can run the `if` below.
    all_true = getattr(torch, "_is_all_true", torch.all)
    valid = all_true(in_range & ((weights > 0).sum(-1) >= min_points))
    message = f"{name}_weights must be finite and non-negative, with at least {min_points} above 0"
    if torch.compiler.is_compiling() and hasattr(torch, "_assert_async"):
        torch._assert_async(valid, message)  # Branching on `valid` would break the graph.
    elif not valid:
        raise ValueError(message)
    weights = weights / weights.sum(-1, keepdim=True)
    return points.expand(*batch, -1, -1), weights.expand(*batch, -1)


def normal_points(count: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Draws `count` points from N(0, I), with the dimension, dtype and device of `like`.

    The draw is always in float32, so that a seed gives the same points in every dtype.
    """
    shape = (count, like.shape[-1])
    if generator is None:
        return torch.randn(shape, device=like.device, dtype=torch.float32).to(like.dtype)
    drawn = torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)
    return drawn.to(like)


def random_directions(count: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Draws uniform unit vectors, with shape (count, N), in `sum_dtype`."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"directions must be 1, 2, 3..., not {count!r}")
    return torch.nn.functional.normalize(normal_points(count, like, generator).to(sum_dtype(like)))
