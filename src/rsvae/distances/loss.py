"""The Radon-Sobolev distance to N(0, I) as a module, with support for distributed training."""

import math
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ._backend.arguments import check_sample, sum_dtype
from ._backend.terms import at_norms, mean_across, mean_within
from .kernels import ENERGY, Kernel, check_kernel
from .radon_sobolev import radon_sobolev


class RadonSobolevLoss(nn.Module):
    """A module that returns the scalar `radon_sobolev(x).mean()` for x of shape (..., K, N).

    Args:
        kernel: `Energy(...)` or `Sobolev(...)`.
        unbiased: Leave out each point's pair with itself, as in `radon_sobolev`.
        gather: Treat the points of all ranks in the default process group as one sample. K may
            differ between ranks. Every rank gets the whole sample's value, and also its gradient
            once `DistributedDataParallel` has averaged the gradients.

    >>> RadonSobolevLoss()(torch.zeros(4, 8, 1))  # (√2 − 1) / √π
    tensor(0.2337)
    """

    def __init__(
        self, kernel: Kernel = ENERGY, unbiased: bool = False, gather: bool = False
    ) -> None:
        super().__init__()
        check_kernel(kernel)
        self.kernel, self.unbiased, self.gather = kernel, unbiased, gather

    def forward(self, x: Tensor) -> Tensor:
        if self.gather and distributed.is_initialized() and distributed.get_world_size() > 1:
            return _distributed_loss(x, self.kernel, self.unbiased)
        return radon_sobolev(x, kernel=self.kernel, unbiased=self.unbiased).mean()

    def extra_repr(self) -> str:
        return f"kernel={self.kernel}, unbiased={self.unbiased}, gather={self.gather}"


def _distributed_loss(x: Tensor, kernel: Kernel, unbiased: bool) -> Tensor:
    """Returns the loss of all ranks' points. Each rank computes its own rows of the pair matrix."""
    counts = _gather_counts(x)
    x = check_sample("x", x)
    others, total = _gather_other_points(x.detach(), counts), sum(counts)
    own_weights, other_weights = (
        part.new_full(part.shape[:-1], 1 / total, dtype=sum_dtype(x)) for part in (x, others)
    )
    to_normal = at_norms(kernel.to_normal, x, x.shape[-1]).sum(-1) / total
    within = mean_within(kernel.between_points, x, own_weights)
    across = mean_across(kernel.between_points, x, own_weights, others, other_weights)
    # The other ranks' rows hold the same cross pairs, with the same gradient for our points.
    # Doubling that gradient here, but not the value, avoids sending gradients between ranks.
    rows = within + 2 * across - across.detach()
    if unbiased:
        rows = rows * (total / (total - 1))
    loss: Tensor = _AllReduce.apply((to_normal - rows / 2).mean())
    return loss.to(x.dtype)


def _gather_counts(x: Tensor) -> list[int]:
    """Returns each rank's number of points. A bad shape raises on all ranks, so that none hangs."""
    own = [math.prod(x.shape[:-2]), *x.shape[-2:]] if x.ndim >= 2 else [0, 0, 0]
    shapes = torch.stack(_all_gather(torch.tensor(own, device=x.device))).tolist()
    sizes = {(samples, dim) for samples, _, dim in shapes}
    if len(sizes) > 1 or min(map(min, shapes)) == 0:
        raise ValueError(
            "x must be non-empty on every rank, and may differ only in its number of points, "
            f"but (samples, points, dimension) is {', '.join(str(tuple(s)) for s in shapes)}"
        )
    return [count for _, count, _ in shapes]


def _gather_other_points(x: Tensor, counts: list[int]) -> Tensor:
    padded = nn.functional.pad(x, (0, 0, 0, max(counts) - x.shape[-2]))  # gloo needs equal shapes.
    shards = [part[..., :n, :] for part, n in zip(_all_gather(padded), counts, strict=True)]
    del shards[distributed.get_rank()]
    return torch.cat(shards, -2)


def _all_gather(own: Tensor) -> list[Tensor]:
    gathered = [own.new_empty(own.shape) for _ in range(distributed.get_world_size())]
    distributed.all_gather(gathered, own.contiguous())
    return gathered


class _AllReduce(torch.autograd.Function):
    """Sums a tensor over all ranks.

    The backward pass sums too, which cancels DistributedDataParallel's division by the world size.
    """

    @staticmethod
    def forward(ctx: Any, term: Tensor) -> Tensor:
        total = term.clone()
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # The other ranks' points are detached, so it would be wrong.
            raise RuntimeError("gather=True has no second derivative: use create_graph=False")
        return _AllReduce.forward(ctx, grad_output)
