"""Independent pieces of a step as branches of its CUDA graph, since no one of them fills a card."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, TypeVar

import torch

Result = TypeVar("Result")


class Fork:
    """Each place that forks has its own, because a stream reuses its memory without waiting."""

    # Not a context variable: autograd has threads of its own.
    is_allowed: ClassVar[bool] = False

    def __init__(self) -> None:
        self.streams: list[torch.cuda.Stream] = []

    @classmethod
    @contextmanager
    def allowed(cls) -> Iterator[None]:
        """For a graph and its warm-up. A plain step waits for the host, and would only lose."""
        cls.is_allowed = True
        try:
            yield
        finally:
            cls.is_allowed = False

    def __call__(self, first: Callable[[], Result], *others: Callable[[], Result]) -> list[Result]:
        """Their results, all ready for the current stream."""
        if not self.is_allowed:
            return [work() for work in (first, *others)]
        self.streams = self.streams or [torch.cuda.Stream() for _ in others]
        trunk = torch.cuda.current_stream()
        results = []
        for stream, work in zip(self.streams, others, strict=True):
            stream.wait_stream(trunk)
            with torch.cuda.stream(stream):
                results.append(work())
        results.insert(0, first())
        for stream in self.streams:
            trunk.wait_stream(stream)
        return results
