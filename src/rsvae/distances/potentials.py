"""The potential φ(x) = Σ_j w_j g(|x − y_j|²) of a weighted sample, and its gradient.

Both are computed block by block in one pass, so memory grows with the points, not the pairs.
Every g here vanishes at zero, and equal points exert no force on each other.

x has shape (..., K, N), y (..., J, N) and the weights (..., J). `y=None` means x itself.
"""

import math

import torch
from torch import Tensor

from .products import product
from .profiles import Power, Profile

# Points per block. A block of pairs stays in a core's cache.
BLOCK = 512
# Numbers held at once when differences are formed explicitly.
CPU_CHUNK, GPU_CHUNK = 2**20, 2**25
# |x|² + |y|² − 2x·y has lost two digits once it falls below this share of |x|².
CLOSE = 1e-2
# In float64 it keeps two digits down to this share, at which float32 points are all but equal.
EQUAL = 2**-44
# Pairs held at once in float64.
WIDE_CHUNK = 2**24

Field = tuple[Tensor, Tensor | None]


def by_differences(
    profile: Profile, x: Tensor, y: Tensor | None, weights: Tensor, with_gradient: bool
) -> Field:
    """φ and ∇φ from the definition. Differentiable, and never makes a GPU wait for the host."""
    sources, weights = (x if y is None else y).unsqueeze(-3), weights.unsqueeze(-2)
    fields: list[Field] = []
    for rows in x.split(1 + (CPU_CHUNK if x.is_cpu else GPU_CHUNK) // sources.numel(), -2):
        differences = rows.unsqueeze(-2) - sources
        value, slope = _at_differences(profile, differences)
        potential = (value * weights).sum(-1, dtype=torch.float64)
        force = (2 * slope * weights).unsqueeze(-1)
        fields.append((potential, (differences * force).sum(-2) if with_gradient else None))
    return _joined(fields)


def by_products(
    profile: Profile, x: Tensor, y: Tensor | None, weights: Tensor, with_gradient: bool
) -> Field:
    """φ and ∇φ from matrix products, but for close pairs, which the host looks for."""
    return _by_blocks(profile, x, y, weights, with_gradient, wide=False)


def by_wide_products(
    profile: Profile, x: Tensor, y: Tensor | None, weights: Tensor, with_gradient: bool
) -> Field:
    """φ and ∇φ of float32 points from products in float64, so that no pair needs the host."""
    sources = None if y is None else y.double()
    potential, gradient = _by_blocks(
        profile, x.double(), sources, weights.double(), with_gradient, wide=True
    )
    return potential, None if gradient is None else gradient.to(x.dtype)


def _by_blocks(
    profile: Profile,
    x: Tensor,
    y: Tensor | None,
    weights: Tensor,
    with_gradient: bool,
    *,
    wide: bool,
) -> Field:
    shape = x.shape
    x, weights = x.reshape(-1, *shape[-2:]), weights.reshape(-1, weights.shape[-1])
    y = None if y is None else y.reshape(-1, *y.shape[-2:])
    points = x if y is None else y
    # One outlier can move the mean so far that all the other points would seem equal.
    centre = points.median(1, keepdim=True).values if wide else points.mean(1, keepdim=True)
    sources = _blocks(points, centre, weights, wide)
    targets = sources if y is None else _blocks(x, centre, x.new_ones(x.shape[:2]), wide)
    for index, a in enumerate(targets):
        for b in sources[index:] if y is None else sources:
            mirrored = y is None and a is not b
            _add_pairs(profile, a, b, mirrored=mirrored, with_gradient=with_gradient)
    potential, gradient = _joined([block.totals(profile, with_gradient) for block in targets])
    return potential.view(shape[:-1]), None if gradient is None else gradient.view(shape)


class _Block:
    """Some points of each sample, and the sums that they gather from other blocks."""

    def __init__(self, points: Tensor, centre: Tensor, weights: Tensor, wide: bool) -> None:
        self.points, self.weights, self.wide = points, weights.unsqueeze(2), wide
        centred = points - centre
        norms = (centred * centred).sum(2, keepdim=True)
        ones = torch.ones_like(norms)
        # (−2x, |x|², 1) · (y, 1, |y|²) = |x − y|²
        self.right = torch.cat([centred, ones, norms], 2)
        self.left = torch.cat([centred.mul_(-2), norms, ones], 2)
        self.weighted = self.right * self.weights
        share = EQUAL if wide else CLOSE
        self.closeness = (share * norms).clamp_(min=torch.finfo(points.dtype).tiny ** 0.5)
        self.pull = torch.zeros_like(self.right)  # Σ_j g′_ij w_j (y_j, 1, |y_j|²)
        self.potential = points.new_zeros(points.shape[:2], dtype=torch.float64)
        self.close_gradient: Tensor | None = None

    def add_close_pairs(
        self, profile: Profile, source: "_Block", samples: Tensor, own: Tensor, theirs: Tensor
    ) -> None:
        """Add the effect of the source's points `theirs` on the points `own`, pair by pair."""
        if self.close_gradient is None:
            self.close_gradient = self.points.new_zeros(self.points.shape)
        _, count, dim = self.points.shape
        for sample, i, j in torch.stack([samples, own, theirs]).split(1 + CPU_CHUNK // dim, 1):
            differences = self.points[sample, i].double() - source.points[sample, j]
            value, slope = _at_differences(profile, differences)
            mass, rows = source.weights[sample, j, 0], sample * count + i
            force = differences * (2 * slope * mass).unsqueeze(1)
            self.potential.view(-1).index_add_(0, rows, value * mass)
            self.close_gradient.view(-1, dim).index_add_(0, rows, force.to(mass.dtype))

    def totals(self, profile: Profile, with_gradient: bool) -> Field:
        """φ and ∇φ at these points. It overwrites the block, to save memory."""
        factor = 2.0
        if isinstance(profile, Power):
            # g(q) = q · (g(q) / q), and q is linear in `right`: the pull holds the potential.
            self.potential += self.left.mul_(self.pull).sum(2, dtype=torch.float64)
            factor *= profile.exponent
        if not with_gradient:
            return self.potential, None
        # Σ_j g′_ij w_j (x_i − y_j)
        gradient = self.right.mul_(self.pull[..., -2:-1]).sub_(self.pull)[..., :-2]
        if factor != 1:
            gradient *= factor
        if self.close_gradient is not None:
            gradient += self.close_gradient
        return self.potential, gradient


def _blocks(points: Tensor, centre: Tensor, weights: Tensor, wide: bool) -> list[_Block]:
    size = 1 + math.isqrt(WIDE_CHUNK // len(points)) if wide else BLOCK
    if points.shape[1] <= size:
        return [_Block(points, centre, weights, wide)]
    parts = zip(points.split(size, 1), weights.split(size, 1), strict=True)
    return [_Block(some, centre, their_weights, wide) for some, their_weights in parts]


def _add_pairs(
    profile: Profile, a: _Block, b: _Block, *, mirrored: bool, with_gradient: bool
) -> None:
    """Add the effect of b on a and, if mirrored, that of a on b."""
    squares = product(a.left, b.right.mT)
    if a is b:
        squares.diagonal(0, 1, 2).fill_(torch.inf)
    left_out: Tensor | tuple[Tensor, Tensor, Tensor] | None
    if a.wide:
        left_out = squares <= a.closeness
    elif left_out := _close_pairs(squares, a.closeness):
        samples, i, j = left_out
        a.add_close_pairs(profile, b, samples, i, j)
        if mirrored:
            b.add_close_pairs(profile, a, samples, j, i)
    if left_out is not None:
        squares[left_out] = torch.inf
    if isinstance(profile, Power):
        slope = profile.ratio_(squares)
    else:
        value, slope = profile(squares)
        for matrix in (value, slope):
            if a is b:
                matrix.diagonal(0, 1, 2).zero_()
            if left_out is not None:
                matrix[left_out] = 0
        a.potential += product(value, b.weights).squeeze(2)
        if mirrored:
            b.potential += product(value.mT, a.weights).squeeze(2)
        if not with_gradient:
            return
    a.pull += product(slope, b.weighted)
    if mirrored:
        b.pull += product(slope.mT, a.weighted)


def _close_pairs(squares: Tensor, closeness: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """The sample, row and column of each square that is within its row's closeness."""
    crowded = squares.amin(2, keepdim=True) <= closeness
    if not crowded.any():
        return None
    samples, rows, _ = crowded.nonzero(as_tuple=True)
    which, columns = (squares[samples, rows] <= closeness[samples, rows]).nonzero(as_tuple=True)
    return samples[which], rows[which], columns


def _at_differences(profile: Profile, differences: Tensor) -> tuple[Tensor, Tensor]:
    """g and g′ at |d|², both zero for equal points."""
    squares = (differences * differences).sum(-1)
    equal = squares < torch.finfo(squares.dtype).tiny
    value, slope = profile(squares.masked_fill(equal, 1))
    return value.masked_fill(equal, 0), slope.masked_fill(equal, 0)


def _joined(fields: list[Field]) -> Field:
    """The fields at consecutive parts of a sample, as one."""
    if len(fields) == 1:
        return fields[0]
    potential = torch.cat([potential for potential, _ in fields], -1)
    gradients = [gradient for _, gradient in fields if gradient is not None]
    return potential, torch.cat(gradients, -2) if gradients else None
