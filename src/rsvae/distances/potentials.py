"""The potential φ(x) = Σ_j w_j g(|x − y_j|²) of a weighted sample, and its gradient.

Both are computed block by block in one pass, so memory grows with the points, not the pairs.
Every g here vanishes at zero, and equal points exert no force on each other.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .profiles import Profile

# Points per block. A block of pairs and its two temporaries stay near a core's cache.
BLOCK = 512
# Numbers held at once when differences are formed explicitly.
CPU_CHUNK, GPU_CHUNK = 2**20, 2**25
# |x|² + |y|² − 2x·y has lost two digits once it falls below this share of |x|².
CLOSE = 1e-2


def by_differences(
    profile: Profile, x: Tensor, y: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """φ and ∇φ from the definition. Differentiable, and never makes a GPU wait for the host."""
    potentials, gradients = [], []
    weights = weights.to(x.dtype)
    for rows in x.split(1 + (CPU_CHUNK if x.is_cpu else GPU_CHUNK) // y.numel()):
        value, gradient = _exactly(profile, rows[:, None] - y)
        potentials.append((value * weights).sum(1, dtype=torch.float64))
        gradients.append((gradient * weights[:, None]).sum(1))
    return torch.cat(potentials), torch.cat(gradients)


def by_products(
    profile: Profile, x: Tensor, y: Tensor | None, weights: Tensor, with_gradient: bool
) -> tuple[Tensor, Tensor]:
    """φ and ∇φ from matrix products, but for close pairs. `y=None` means x itself."""
    centre = (x if y is None else y).mean(0)
    potential = x.new_zeros(len(x), dtype=torch.float64)
    gradient = torch.zeros_like(x, memory_format=torch.contiguous_format)
    sources = _blocks(x if y is None else y, centre, weights)
    targets = sources if y is None else _blocks(x, centre, potential)
    # Row i gathers Σ_j g′_ij w_j (y_j, 1), from which ∇φ follows.
    pull = x.new_zeros(len(x) if with_gradient else 0, x.shape[1] + 1)

    def add_close_pairs(to: _Block, i: Tensor, source: _Block, j: Tensor) -> None:
        chunk = 1 + CPU_CHUNK // x.shape[1]
        for rows, columns in zip(i.split(chunk), j.split(chunk), strict=True):
            value, force = _exactly(profile, to.points[rows].double() - source.points[columns])
            mass = source.weights[columns]
            potential[to.span].index_add_(0, rows, value * mass)
            gradient[to.span].index_add_(0, rows, (force * mass[:, None]).to(x.dtype))

    for index, a in enumerate(targets):
        for b in sources[index:] if y is None else sources:
            mirrored = y is None and a is not b
            squares = a.as_row @ b.as_column.T
            if a is b:
                squares.fill_diagonal_(torch.finfo(x.dtype).max)
            close = None
            if (squares.amin(1) <= a.closeness).any():
                close = (squares <= a.closeness[:, None]).nonzero(as_tuple=True)
                squares[close] = 1
                add_close_pairs(a, close[0], b, close[1])
                if mirrored:
                    add_close_pairs(b, close[1], a, close[0])
            value, slope = profile(squares)
            for matrix in (value, slope):
                if a is b:
                    matrix.fill_diagonal_(0)
                if close is not None:
                    matrix[close] = 0
            potential[a.span] += value @ b.weights
            if mirrored:
                potential[b.span] += a.weights @ value
            if with_gradient:
                pull[a.span].addmm_(slope, b.weighted)
                if mirrored:
                    pull[b.span].addmm_(slope.T, a.weighted)
    if with_gradient:
        gradient.addcmul_(x - centre, pull[:, -1:], value=2).sub_(pull[:, :-1], alpha=2)
    return potential, gradient


@dataclass(frozen=True)
class _Block:
    span: slice
    points: Tensor
    weights: Tensor
    as_row: Tensor  # (−2x, |x|², 1) and
    as_column: Tensor  # (y, 1, |y|²) have the product |x − y|².
    weighted: Tensor
    closeness: Tensor


def _blocks(points: Tensor, centre: Tensor, weights: Tensor) -> list[_Block]:
    centred, weights = points - centre, weights.to(points.dtype)
    norms = (centred * centred).sum(1, keepdim=True)
    ones = torch.ones_like(norms)
    as_row = torch.cat([centred * -2, norms, ones], dim=1)
    as_column = torch.cat([centred, ones, norms], dim=1)
    weighted = as_column[:, :-1] * weights[:, None]
    closeness = (CLOSE * norms[:, 0]).clamp_(min=torch.finfo(points.dtype).tiny ** 0.5)
    fields = (points, weights, as_row, as_column, weighted, closeness)
    spans = (slice(start, start + BLOCK) for start in range(0, len(points), BLOCK))
    return [_Block(span, *(field[span] for field in fields)) for span in spans]


def _exactly(profile: Profile, differences: Tensor) -> tuple[Tensor, Tensor]:
    """g(|d|²) and its gradient in d."""
    squares = (differences * differences).sum(-1)
    equal = squares < torch.finfo(squares.dtype).tiny
    value, slope = profile(squares.masked_fill(equal, 1))
    return value.masked_fill(equal, 0), differences * (2 * slope).masked_fill(equal, 0)[..., None]
