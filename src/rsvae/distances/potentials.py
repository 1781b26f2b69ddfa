"""The potential φ(x) = Σ_j w_j g(|x − y_j|²) of a weighted sample, and its gradient.

Both are computed block by block in one pass, so memory grows with the points, not the pairs.
Every g here vanishes at zero, and equal points exert no force on each other.
"""

import torch
from torch import Tensor

from .profiles import Power, Profile

# Points per block. A block of pairs stays in a core's cache.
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
    sources = _blocks(x if y is None else y, centre, weights)
    targets = sources if y is None else _blocks(x, centre, x.new_ones(len(x)))
    for index, a in enumerate(targets):
        for b in sources[index:] if y is None else sources:
            mirrored = y is None and a is not b
            _add_pairs(profile, a, b, mirrored=mirrored, with_gradient=with_gradient)
    if len(targets) == 1:
        return targets[0].totals(profile)
    potentials, gradients = zip(*(block.totals(profile) for block in targets), strict=True)
    return torch.cat(potentials), torch.cat(gradients)


class _Block:
    """Some of a sample's points, and the sums that they gather from other blocks."""

    def __init__(self, points: Tensor, centre: Tensor, weights: Tensor) -> None:
        self.points, self.weights = points, weights.to(points.dtype)
        # One column for each point: BLAS is four times slower when the short side comes last.
        self.centred = points.T.clone(memory_format=torch.contiguous_format).sub_(centre[:, None])
        norms = (self.centred * self.centred).sum(0, keepdim=True)
        ones = torch.ones_like(norms)
        # (−2x, |x|², 1) · (y, 1, |y|²) = |x − y|²
        self.left = torch.cat([self.centred * -2, norms, ones])
        self.right = torch.cat([self.centred, ones, norms])
        self.weighted = self.right * self.weights
        self.closeness = (CLOSE * norms[0]).clamp_(min=torch.finfo(points.dtype).tiny ** 0.5)
        self.pull = torch.zeros_like(self.right)  # Σ_j g′_ij w_j (y_j, 1, |y_j|²)
        self.potential = points.new_zeros(len(points), dtype=torch.float64)
        self.gradient = torch.zeros_like(self.centred).T

    def add_close_pairs(self, profile: Profile, i: Tensor, source: "_Block", j: Tensor) -> None:
        chunk = 1 + CPU_CHUNK // self.points.shape[1]
        for rows, columns in zip(i.split(chunk), j.split(chunk), strict=True):
            value, force = _exactly(profile, self.points[rows].double() - source.points[columns])
            mass = source.weights[columns]
            self.potential.index_add_(0, rows, value * mass)
            self.gradient.index_add_(0, rows, (force * mass[:, None]).to(mass.dtype))

    def totals(self, profile: Profile) -> tuple[Tensor, Tensor]:
        force = (self.centred * self.pull[-2]).sub_(self.pull[:-2]).T
        if not isinstance(profile, Power):
            return self.potential, self.gradient.add_(force, alpha=2)
        # g(q) = q · (g(q) / q), and q is linear in `right`: the pull already holds the potential.
        self.potential += (self.left * self.pull).sum(0, dtype=torch.float64)
        return self.potential, self.gradient.add_(force, alpha=2 * profile.exponent)


def _blocks(points: Tensor, centre: Tensor, weights: Tensor) -> list[_Block]:
    if len(points) <= BLOCK:
        return [_Block(points, centre, weights)]
    parts = zip(points.split(BLOCK), weights.split(BLOCK), strict=True)
    return [_Block(some, centre, their_weights) for some, their_weights in parts]


def _add_pairs(
    profile: Profile, a: _Block, b: _Block, *, mirrored: bool, with_gradient: bool
) -> None:
    """Add the effect of b on a and, if mirrored, that of a on b."""
    squares = b.right.T @ a.left
    if a is b:
        squares.fill_diagonal_(torch.inf)
    close = None
    if len(crowded := (squares.amin(0) <= a.closeness).nonzero()[:, 0]):
        j, i = (squares.index_select(1, crowded) <= a.closeness[crowded]).nonzero(as_tuple=True)
        close = j, i = j, crowded[i]
        squares[close] = torch.inf
        a.add_close_pairs(profile, i, b, j)
        if mirrored:
            b.add_close_pairs(profile, j, a, i)
    if isinstance(profile, Power):
        slope = profile.ratio_(squares)
    else:
        value, slope = profile(squares)
        for matrix in (value, slope):
            if a is b:
                matrix.fill_diagonal_(0)
            if close is not None:
                matrix[close] = 0
        a.potential += b.weights @ value
        if mirrored:
            b.potential += value @ a.weights
        if not with_gradient:
            return
    a.pull.addmm_(b.weighted, slope)
    if mirrored:
        b.pull.addmm_(a.weighted, slope.T)


def _exactly(profile: Profile, differences: Tensor) -> tuple[Tensor, Tensor]:
    """g(|d|²) and its gradient in d."""
    squares = (differences * differences).sum(-1)
    equal = squares < torch.finfo(squares.dtype).tiny
    value, slope = profile(squares.masked_fill(equal, 1))
    return value.masked_fill(equal, 0), differences * (2 * slope).masked_fill(equal, 0)[..., None]
