"""What every distance does with its arguments: check them, choose a precision, draw noise."""

import torch
from torch import Tensor


def checked(name: str, points: Tensor, like: Tensor | None = None, *, least: int = 1) -> Tensor:
    """`points` in float32 at least, if it is a sample that can be compared with `like`."""
    if not isinstance(points, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(points).__name__}")
    if points.ndim != 2 or points.numel() == 0:
        raise ValueError(
            f"{name} must be a non-empty sample of shape (points, dimension), "
            f"not {tuple(points.shape)}"
        )
    if points.is_complex():
        raise TypeError(f"{name} must be real, not {points.dtype}")
    if len(points) < least:
        raise ValueError(f"{name} has a single point, and an unbiased estimate needs two")
    if like is not None and points.shape[1] != like.shape[1]:
        raise ValueError(f"x has dimension {like.shape[1]} but {name} has {points.shape[1]}")
    if like is not None and points.device != like.device:
        raise ValueError(f"x is on {like.device} but {name} is on {points.device}")
    return points.to(torch.promote_types(points.dtype, torch.float32))


def checked_pair(x: Tensor, y: Tensor, *, least: int = 1) -> tuple[Tensor, Tensor]:
    """Two checked samples, in the wider of their precisions."""
    x = checked("x", x, least=least)
    y = checked("y", y, x, least=least)
    dtype = torch.promote_types(x.dtype, y.dtype)
    return x.to(dtype), y.to(dtype)


def masses(points: Tensor, weights: Tensor | None = None, name: str = "", least: int = 1) -> Tensor:
    """The mass of each point, in float64, with a sum of one."""
    if weights is None:
        return points.new_full((len(points),), 1 / len(points), dtype=torch.float64)
    weights = torch.as_tensor(weights, device=points.device, dtype=torch.float64)
    if weights.shape != (len(points),):
        raise ValueError(f"{name} must have shape ({len(points)},), not {tuple(weights.shape)}")
    valid = ((weights >= 0) & weights.isfinite()).all() & ((weights > 0).sum() >= least)
    message = f"{name} must be finite and not negative, with at least {least} above zero"
    if torch.compiler.is_compiling():
        torch._assert_async(valid, message)  # A compiled graph cannot branch on values.
    elif not valid:
        raise ValueError(message)
    return weights / weights.sum()


def normal_points(count: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """A sample of N(0, I) beside `like`. One seed gives the same points in every precision."""
    shape = (count, like.shape[1])
    if generator is None:
        return torch.randn(shape, device=like.device, dtype=torch.float32).to(like.dtype)
    drawn = torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)
    return drawn.to(like)
