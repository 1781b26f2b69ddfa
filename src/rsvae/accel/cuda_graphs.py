"""Replay whole training steps as CUDA graphs, since launching small kernels takes most of one."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from rsvae.accel.streams import Fork

Step = Callable[[Tensor, bool], Tensor]
# Real steps, in which cuBLAS, Adam and the distances' tables allocate what they keep.
EAGER_STEPS = 3


class GraphedStep:
    """`step`, captured once for each batch size and each set of players."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.calls: Counter[tuple[int, bool]] = Counter()
        self.graphs: dict[tuple[int, bool], tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self.stream = torch.cuda.Stream()

    def __call__(self, batch: Tensor, with_model: bool) -> Tensor:
        """The loss, which the next call may overwrite."""
        kind = len(batch), with_model
        self.calls[kind] += 1
        if self.calls[kind] <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream), Fork.allowed():
                loss = self.step(batch, with_model)
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss
        if kind not in self.graphs:
            graph, slot = torch.cuda.CUDAGraph(), batch.clone()
            # Records the step, and runs nothing.
            with torch.cuda.graph(graph, stream=self.stream), Fork.allowed():
                self.graphs[kind] = graph, slot, self.step(slot, with_model)
        graph, slot, loss = self.graphs[kind]
        slot.copy_(batch)
        graph.replay()
        return loss
