"""Replays training steps as CUDA graphs, because kernel launches take most of an eager step."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
Step = Callable[[Tensor, bool, Tensor | None], Tensor]
# Warm-up steps before capture, in which cuBLAS, Adam and the distances allocate their state.
EAGER_STEPS = 3


class Graph(NamedTuple):
    """A captured step, and the tensors that each replay reads and writes."""

    graph: torch.cuda.CUDAGraph
    batch: Tensor
    labels: Tensor | None
    loss: Tensor


class StepGraphs:
    """The CUDA graphs of one training step: one for each batch size and `update_model` flag.

    It keeps no reference to the step. A reference cycle would leave old graphs to the garbage
    collector, which could free them in the middle of a later capture.
    """

    def __init__(self) -> None:
        self.calls: Counter[tuple[int, bool]] = Counter()
        self.graphs: dict[tuple[int, bool], Graph] = {}
        self.stream = torch.cuda.Stream()

    def run(self, step: Step, batch: Tensor, update_model: bool, labels: Tensor | None) -> Tensor:
        """Takes one step and returns its loss, which the next call may overwrite."""
        key = len(batch), update_model
        self.calls[key] += 1
        if self.calls[key] <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream), SideStreams.enable():
                loss = step(batch, update_model, labels)
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss
        if key not in self.graphs:
            graph, static_batch = torch.cuda.CUDAGraph(), batch.clone()
            static_labels = None if labels is None else labels.clone()
            # Capture records the step without running it.
            with torch.cuda.graph(graph, stream=self.stream), SideStreams.enable():
                loss = step(static_batch, update_model, static_labels)
            self.graphs[key] = Graph(graph, static_batch, static_labels, loss)
        graph, static_batch, static_labels, loss = self.graphs[key]
        static_batch.copy_(batch)
        if static_labels is not None and labels is not None:
            static_labels.copy_(labels)
        graph.replay()
        return loss


class SideStreams:
    """Runs independent functions as parallel branches of a graph, since none fills the GPU.

    Each call site needs its own instance, because a stream reuses its memory without waiting.
    """

    # Not a context variable, because autograd runs in threads of its own.
    enabled: ClassVar[bool] = False

    def __init__(self) -> None:
        self.streams: list[torch.cuda.Stream] = []

    @classmethod
    @contextmanager
    def enable(cls) -> Iterator[None]:
        """Turns side streams on for a graph. Eager steps are CPU-bound, so streams slow them."""
        cls.enabled = True
        try:
            yield
        finally:
            cls.enabled = False

    def run(self, first: Callable[[], Result], *others: Callable[[], Result]) -> list[Result]:
        """Returns the functions' results, all ready for use on the current stream."""
        if not self.enabled:
            return [function() for function in (first, *others)]
        self.streams = self.streams or [torch.cuda.Stream() for _ in others]
        main = torch.cuda.current_stream()
        results = []
        for stream, function in zip(self.streams, others, strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                results.append(function())
        results.insert(0, first())
        for stream in self.streams:
            main.wait_stream(stream)
        return results
