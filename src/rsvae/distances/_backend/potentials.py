"""Three algorithms for the potential φ(x) = Σ_j w_j g(|x − y_j|²) and its gradient ∇φ(x).

x has shape (..., K, N), y (..., J, N) and the weights (..., J). `y=None` means y = x. Each
algorithm makes one pass over blocks of pairs, so memory is linear in K and J. All assume g(0) = 0,
and give a pair of equal points no gradient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .arguments import sum_dtype

# Maps squared lengths q to the value g(q) and the slope g′(q).
KernelFunction = Callable[[Tensor], tuple[Tensor, Tensor]]
# φ with shape (..., K) in `sum_dtype`, and ∇φ with shape (..., K, N) if it was requested.
Potential = tuple[Tensor, Tensor | None]

# Points per block on a CPU. The pairs of two blocks fit in one core's cache.
BLOCK = 512
# Pairs per block in `by_float64_matmul`.
GPU_BLOCK_PAIRS = 2**24
# Elements per chunk of explicit differences.
CPU_CHUNK, GPU_CHUNK = 2**20, 2**25
# Below this fraction of |x|², the sum |x|² + |y|² − 2x·y has lost two digits to cancellation.
CLOSE = 1e-2
# In float64 two digits remain at this fraction, where float32 points are practically equal.
EQUAL = 2**-44
# Below this many multiplications, oneDNN's overhead is more than it saves.
MIN_ONEDNN_WORK = 2**21
# Below this many columns, BLAS is up to three times faster on the transposed matmul.
MIN_BLAS_COLUMNS = 32
HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")  # The operator is private.


@dataclass(frozen=True)
class Power:
    """The kernel function q^exponent. It is a class so that `by_matmul` can take a shortcut."""

    exponent: float

    def __call__(self, q: Tensor) -> tuple[Tensor, Tensor]:
        ratio = q.pow(self.exponent - 1)
        return q * ratio, self.exponent * ratio

    def ratio_(self, q: Tensor) -> Tensor:
        """Computes g(q) / q in place."""
        if self.exponent == 0.5 or not q.is_cpu:  # Otherwise pow is slower than log and exp.
            return q.pow_(self.exponent - 1)
        return q.log_().mul_(self.exponent - 1).exp_()


def by_differences(
    g: KernelFunction, x: Tensor, y: Tensor | None, weights: Tensor, with_grad: bool
) -> Potential:
    """Computes φ and ∇φ from explicit differences. It is differentiable, and needs no GPU sync."""
    sources, weights = (x if y is None else y).unsqueeze(-3), weights.unsqueeze(-2)
    parts: list[Potential] = []
    for rows in x.split(1 + (CPU_CHUNK if x.is_cpu else GPU_CHUNK) // sources.numel(), -2):
        differences = rows.unsqueeze(-2) - sources
        value, slope = _at_differences(g, differences)
        phi = (value * weights).sum(-1, dtype=sum_dtype(x))
        factor = (2 * slope * weights).unsqueeze(-1)
        parts.append((phi, (differences * factor).sum(-2) if with_grad else None))
    return _concatenate(parts)


def by_matmul(
    g: KernelFunction, x: Tensor, y: Tensor | None, weights: Tensor, with_grad: bool
) -> Potential:
    """Computes φ and ∇φ with matmuls, on a CPU. Close pairs are recomputed from differences."""
    return _by_blocks(g, x, y, weights, with_grad, upcast=False)


def by_float64_matmul(
    g: KernelFunction, x: Tensor, y: Tensor | None, weights: Tensor, with_grad: bool
) -> Potential:
    """Computes φ and ∇φ of float32 points with float64 matmuls, on a GPU.

    The extra precision replaces the search for close pairs, which would need a GPU sync.
    """
    y = None if y is None else y.double()
    phi, grad = _by_blocks(g, x.double(), y, weights.double(), with_grad, upcast=True)
    return phi, None if grad is None else grad.to(x.dtype)


def median(points: Tensor) -> Tensor:
    """Returns each sample's median, with shape (B, 1, N).

    On CUDA, `torch.median` would raise an error under `torch.use_deterministic_algorithms`.
    """
    return points.sort(1).values[:, points.shape[1] // 2, None]


def _by_blocks(
    g: KernelFunction, x: Tensor, y: Tensor | None, weights: Tensor, with_grad: bool, upcast: bool
) -> Potential:
    shape = x.shape
    x, weights = x.reshape(-1, *shape[-2:]), weights.reshape(-1, weights.shape[-1])
    points = x if y is None else y.reshape(-1, *y.shape[-2:])
    # One outlier can move the mean so far that all other points would count as equal.
    centre = median(points) if upcast else points.mean(1, keepdim=True)
    sources = _split(points, centre, weights, upcast)
    targets = sources if y is None else _split(x, centre, x.new_ones(x.shape[:2]), upcast)
    for index, a in enumerate(targets):
        for b in sources[index:] if y is None else sources:
            _add_pairs(g, a, b, both_ways=y is None and a is not b, with_grad=with_grad)
    phi, grad = _concatenate([block.finish(g, with_grad) for block in targets])
    return phi.view(shape[:-1]), None if grad is None else grad.view(shape)


class _Block:
    """Consecutive points of each sample, with shape (samples, points, N), and their sums."""

    def __init__(self, points: Tensor, centre: Tensor, weights: Tensor, upcast: bool) -> None:
        self.points, self.weights, self.upcast = points, weights.unsqueeze(2), upcast
        centred = points - centre
        norms = (centred * centred).sum(2, keepdim=True)
        ones = torch.ones_like(norms)
        # left · right = (−2x, |x|², 1) · (y, 1, |y|²) = |x − y|²
        self.right = torch.cat([centred, ones, norms], 2)
        self.left = torch.cat([centred.mul_(-2), norms, ones], 2)
        self.weighted = self.right * self.weights
        fraction = EQUAL if upcast else CLOSE
        self.threshold = (fraction * norms).clamp_(min=torch.finfo(points.dtype).tiny ** 0.5)
        self.slope_sums = torch.zeros_like(self.right)  # Σ_j g′_ij w_j (y_j, 1, |y_j|²)
        self.phi = points.new_zeros(points.shape[:2], dtype=torch.float64)
        self.close_grad: Tensor | None = None

    def add_close_pairs(
        self, g: KernelFunction, source: "_Block", samples: Tensor, rows: Tensor, columns: Tensor
    ) -> None:
        """Adds the terms of the pairs (self's `rows`, source's `columns`), from differences."""
        if self.close_grad is None:
            self.close_grad = self.points.new_zeros(self.points.shape)
        _, count, dim = self.points.shape
        for sample, i, j in torch.stack([samples, rows, columns]).split(1 + CPU_CHUNK // dim, 1):
            differences = self.points[sample, i].double() - source.points[sample, j]
            value, slope = _at_differences(g, differences)
            weight, flat_rows = source.weights[sample, j, 0], sample * count + i
            grad = differences * (2 * slope * weight).unsqueeze(1)
            self.phi.view(-1).index_add_(0, flat_rows, value * weight)
            self.close_grad.view(-1, dim).index_add_(0, flat_rows, grad.to(weight.dtype))

    def finish(self, g: KernelFunction, with_grad: bool) -> Potential:
        """Returns φ and ∇φ at the block's points. This overwrites the block, to save memory."""
        factor = 2.0
        if isinstance(g, Power):
            # The sums hold g(q) / q in place of g′, and q = left · right, so they also give φ.
            self.phi += self.left.mul_(self.slope_sums).sum(2, dtype=torch.float64)
            factor *= g.exponent
        if not with_grad:
            return self.phi, None
        # Σ_j g′_ij w_j (x_i − y_j)
        grad = self.right.mul_(self.slope_sums[..., -2:-1]).sub_(self.slope_sums)[..., :-2]
        if factor != 1:
            grad *= factor
        if self.close_grad is not None:
            grad += self.close_grad
        return self.phi, grad


def _split(points: Tensor, centre: Tensor, weights: Tensor, upcast: bool) -> list[_Block]:
    size = 1 + math.isqrt(GPU_BLOCK_PAIRS // len(points)) if upcast else BLOCK
    if points.shape[1] <= size:
        return [_Block(points, centre, weights, upcast)]
    parts = zip(points.split(size, 1), weights.split(size, 1), strict=True)
    return [_Block(part, centre, part_weights, upcast) for part, part_weights in parts]


def _add_pairs(g: KernelFunction, a: _Block, b: _Block, both_ways: bool, with_grad: bool) -> None:
    """Adds the terms of b's points to a's sums and, if `both_ways`, those of a's points to b's."""
    squares = _matmul(a.left, b.right.mT)
    if a is b:
        squares.diagonal(0, 1, 2).fill_(torch.inf)
    skipped: Tensor | tuple[Tensor, Tensor, Tensor] | None
    if a.upcast:
        skipped = squares <= a.threshold
    elif skipped := _close_pairs(squares, a.threshold):
        samples, i, j = skipped
        a.add_close_pairs(g, b, samples, i, j)
        if both_ways:
            b.add_close_pairs(g, a, samples, j, i)
    if skipped is not None:
        squares[skipped] = torch.inf
    if isinstance(g, Power):
        slope = g.ratio_(squares)  # This is 0 at the infinite entries.
    else:
        value, slope = g(squares)
        for matrix in (value, slope):
            if a is b:
                matrix.diagonal(0, 1, 2).zero_()
            if skipped is not None:
                matrix[skipped] = 0
        a.phi += _matmul(value, b.weights).squeeze(2)
        if both_ways:
            b.phi += _matmul(value.mT, a.weights).squeeze(2)
        if not with_grad:
            return
    a.slope_sums += _matmul(slope, b.weighted)
    if both_ways:
        b.slope_sums += _matmul(slope.mT, a.weighted)


def _close_pairs(squares: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """Returns the sample, row and column of each entry that is at most its row's threshold."""
    has_close = squares.amin(2, keepdim=True) <= threshold
    if not has_close.any():
        return None
    samples, rows, _ = has_close.nonzero(as_tuple=True)
    which, columns = (squares[samples, rows] <= threshold[samples, rows]).nonzero(as_tuple=True)
    return samples[which], rows[which], columns


def _at_differences(g: KernelFunction, differences: Tensor) -> tuple[Tensor, Tensor]:
    """Returns g and g′ at the squared length of each difference, or zeros for equal points."""
    squares = (differences * differences).sum(-1)
    equal = squares < torch.finfo(squares.dtype).tiny
    value, slope = g(squares.masked_fill(equal, 1))
    return value.masked_fill(equal, 0), slope.masked_fill(equal, 0)


def _concatenate(parts: list[Potential]) -> Potential:
    if len(parts) == 1:
        return parts[0]
    grads = [grad for _, grad in parts if grad is not None]
    return torch.cat([phi for phi, _ in parts], -1), torch.cat(grads, -2) if grads else None


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """Returns a @ b for shapes (B, I, J) and (B, J, L), ignoring autocast."""
    (samples, rows, inner), columns = a.shape, b.shape[2]
    if HAS_ONEDNN and a.dtype == torch.float32 and rows * inner * columns >= MIN_ONEDNN_WORK:
        if samples == 1:
            return _onednn_matmul(a[0], b[0]).unsqueeze(0)
        return torch.stack([_onednn_matmul(*matrices) for matrices in zip(a, b, strict=True)])
    if columns < min(MIN_BLAS_COLUMNS, rows):
        return _matmul(b.mT, a.mT).mT
    return torch.bmm(a, b, out=a.new_empty(samples, rows, columns))  # Autocast skips `out=`.


def _onednn_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Returns a @ b from oneDNN's linear layer, which is twice as fast as MKL on AMD processors."""
    if not a.is_contiguous():  # oneDNN would copy `a`, which is the larger matrix.
        return _onednn_matmul(b.T.contiguous(), a.T).T
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return result
