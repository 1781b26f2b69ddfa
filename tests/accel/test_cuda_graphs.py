"""Side streams, with stand-ins for CUDA's, and whole graphs where there is a GPU."""

import weakref
from contextlib import contextmanager, nullcontext

import pytest
import torch
from support import blobs, small

from rsvae.accel import layers
from rsvae.accel.cuda_graphs import EAGER_STEPS, SideStreams, StepGraphs
from rsvae.config import schema
from rsvae.objectives import transport
from rsvae.training.loop import Training

CONFIG = schema.load()
MODELS = [name for name in CONFIG.models if name != "rs_author"]


@pytest.fixture
def waits(monkeypatch):
    """Replaces CUDA streams, and lists each wait as (waiting stream, awaited stream)."""
    waits = []

    class Stream:
        def wait_stream(self, other):
            waits.append((self, other))

    @contextmanager
    def use(stream):
        stack.append(stream)
        yield
        stack.pop()

    stack = [Stream()]
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", use)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stack[-1])
    for module in (layers, transport):
        monkeypatch.setattr(module, "_STREAMS", SideStreams())
    return waits


@pytest.mark.parametrize("name", ["rs", "sw", "wae_gan", "rs_sharp"])
def test_side_streams_change_no_result_and_all_rejoin(waits, name):
    images = torch.tensor(blobs(12))

    def after_a_step():
        training = Training(CONFIG.settings(None, name), images, images, torch.device("cpu"))
        return training.step(images, True), training.snapshot()

    expected = after_a_step()
    assert not waits
    with SideStreams.enable():
        torch.testing.assert_close(after_a_step(), expected)
    # A capture fails unless every branch is joined to the stream that it started from.
    branches = set()
    for waiting, awaited in waits:
        branches ^= {frozenset((waiting, awaited))}
    assert waits
    assert not branches


def test_a_step_is_captured_once_and_its_graph_is_freed_with_the_training(waits, monkeypatch):
    replays = []

    class Graph:
        def replay(self):
            replays.append(weakref.ref(self))

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: nullcontext())
    images = torch.tensor(blobs(12))
    torch.optim.Adam([torch.zeros(1)])  # The first optimiser's imports keep their caller's frames.
    training = Training(CONFIG.settings(None, "rs"), images, images, torch.device("cpu"))
    training.graphs = StepGraphs()
    for _ in range(EAGER_STEPS + 2):
        training.step(images, True)
    first, second = replays
    assert first() is second() is not None
    del training
    assert first() is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 16, 16)], ids=["dense", "conv"])
def test_cuda_graphs_match_eager_steps(monkeypatch, name, shape):
    # Otherwise cuDNN sums gradients in any order, and training magnifies the difference.
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    images, samples = torch.tensor(blobs(250, shape)), []
    for graphs in (False, True):
        settings = CONFIG.settings(None, name, batch_size=32, epochs=6, **small(name))
        training = Training(settings, images, images, torch.device("cuda"), cuda_graphs=graphs)
        list(training.epochs())
        samples.append(training.model.sample(16, generator=torch.manual_seed(0)))
    torch.testing.assert_close(*samples, atol=0.02, rtol=0)
