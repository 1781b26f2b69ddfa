"""The Radon-Sobolev distance to N(0, I) as a module, for one process or for several."""

import math
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .kernels import ENERGY, Kernel, check_kernel
from .pairs import mean_across, mean_within
from .radial import radial
from .radon_sobolev import radon_sobolev
from .samples import checked


class RadonSobolevLoss(nn.Module):
    """The mean of `radon_sobolev(x)` over the leading dimensions of x (..., K, N): a scalar.

    With `gather`, a sample is the points of all processes in the default process group, which
    may hold different numbers of them. Every process gets the value of the whole sample, and the
    gradient that DistributedDataParallel averages is that of the whole sample.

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
            return _over_all_processes(x, self.kernel, self.unbiased)
        return radon_sobolev(x, kernel=self.kernel, unbiased=self.unbiased).mean()

    def extra_repr(self) -> str:
        return f"kernel={self.kernel}, unbiased={self.unbiased}, gather={self.gather}"


def _over_all_processes(x: Tensor, kernel: Kernel, unbiased: bool) -> Tensor:
    """Each process adds up the terms of its own points: their rows of the matrix of pairs."""
    counts = _counts(x)
    x = checked("x", x)
    others, total = _other_points(x.detach(), counts), sum(counts)
    own_masses, other_masses = (
        part.new_full(part.shape[:-1], 1 / total, dtype=torch.float64) for part in (x, others)
    )
    to_normal = radial(kernel.to_normal, x, x.shape[-1]).sum(-1) / total
    within = mean_within(kernel.between_points, x, own_masses)
    across = mean_across(kernel.between_points, x, own_masses, others, other_masses)
    # The others' rows hold the same pairs, and pull on our points as much as our rows do.
    # Counting that pull here saves sending their gradients back.
    rows = within + 2 * across - across.detach()
    if unbiased:
        rows = rows * (total / (total - 1))
    loss: Tensor = _SumOverProcesses.apply((to_normal - rows / 2).mean())
    return loss.to(x.dtype)


def _counts(x: Tensor) -> list[int]:
    """How many points each process holds. A bad shape stops all, so that none waits for another."""
    own = [math.prod(x.shape[:-2]), *x.shape[-2:]] if x.ndim >= 2 else [0, 0, 0]
    shapes = torch.stack(_from_all(torch.tensor(own, device=x.device))).tolist()
    sizes = {(samples, dim) for samples, _, dim in shapes}
    if len(sizes) > 1 or min(map(min, shapes)) == 0:
        raise ValueError(
            "x must be non-empty in every process, and differ only in its number of points, "
            f"but (samples, points, dimension) is {', '.join(str(tuple(s)) for s in shapes)}"
        )
    return [count for _, count, _ in shapes]


def _other_points(x: Tensor, counts: list[int]) -> Tensor:
    padded = nn.functional.pad(x, (0, 0, 0, max(counts) - x.shape[-2]))  # gloo needs equal shapes.
    shards = [shard[..., :count, :] for shard, count in zip(_from_all(padded), counts, strict=True)]
    del shards[distributed.get_rank()]
    return torch.cat(shards, -2)


def _from_all(own: Tensor) -> list[Tensor]:
    gathered = [own.new_empty(own.shape) for _ in range(distributed.get_world_size())]
    distributed.all_gather(gathered, own.contiguous())
    return gathered


def _summed(own: Tensor) -> Tensor:
    total = own.clone()
    distributed.all_reduce(total)
    return total


class _SumOverProcesses(torch.autograd.Function):
    """Every process uses the sum, so each term's gradient is the sum of theirs.

    That cancels DistributedDataParallel's division by the number of processes.
    """

    @staticmethod
    def forward(ctx: Any, term: Tensor) -> Tensor:
        return _summed(term)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # The others' points are constants, so it would be wrong.
            raise RuntimeError("gather=True has no second derivative: use create_graph=False")
        return _summed(outer)
