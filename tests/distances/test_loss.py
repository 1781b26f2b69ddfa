"""`RadonSobolevLoss` as a module, and in three real processes on gloo."""

import copy
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from support import run
from torch import distributed, nn
from torch.testing import assert_close

from rsvae.distances import Energy, RadonSobolevLoss, Sobolev, radon_sobolev
from rsvae.distances._backend import potentials

PROCESSES = 3
# The leading dimensions, the points in each process, and the options.
CASES = {
    "equal": ((), [40, 40, 40], {}),
    "unequal": ((), [530, 1, 69], {}),
    "views": ((2, 3), [7, 20, 11], {"unbiased": True}),
    "sobolev": ((2,), [1, 1, 5], {"kernel": Sobolev(1.5), "unbiased": True}),
    "paper": ((), [9, 2, 4], {"kernel": Energy(normal="paper")}),
}


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda loss: pickle.loads(pickle.dumps(loss)),
        lambda loss: torch.compile(loss, fullgraph=True, backend="aot_eager"),
    ],
    ids=["copied", "pickled", "compiled"],
)
def test_the_module_is_the_mean_distance_of_the_views(duplicate):
    options = {"kernel": Sobolev(2), "unbiased": True}
    x = torch.randn(4, 30, 5, generator=torch.manual_seed(0), requires_grad=True)
    loss = RadonSobolevLoss(**options, gather=True)  # There is no process group to gather from.
    loss(x)
    value = duplicate(loss)(x)
    expected = sum(radon_sobolev(view, **options) for view in x) / len(x)
    assert_close(value, expected)
    assert_close(torch.autograd.grad(value, x), torch.autograd.grad(expected, x))


def encoder_and_data(case):
    batch, counts, _ = CASES[case]
    torch.manual_seed(0)
    data = torch.randn(*batch, sum(counts), 6, dtype=torch.float64)
    data[..., -1, :] = data[..., 0, :]  # Equal points in different processes.
    return nn.Linear(6, 4, dtype=torch.float64), data


def one_step(encoder, loss, data, factor=1):
    value = loss(encoder(data))
    (factor * value).backward()
    return value.detach(), [parameter.grad for parameter in encoder.parameters()]


def distributed_step(case, rank, *, factor=1, compiled=False):
    _, counts, options = CASES[case]
    encoder, data = encoder_and_data(case)
    loss = RadonSobolevLoss(**options, gather=True)
    if compiled:
        loss = torch.compile(loss, backend="aot_eager")
    shard = data.split(counts, -2)[rank]
    return one_step(nn.parallel.DistributedDataParallel(encoder), loss, shard, factor)


def error_of(call):
    with pytest.raises((ValueError, RuntimeError)) as caught:
        call()
    return str(caught.value)


def run_rank(folder, rank):
    store = distributed.FileStore(str(folder / "store"), PROCESSES)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=PROCESSES, timeout=timedelta(seconds=120)
    )
    results = {case: distributed_step(case, rank) for case in CASES}
    results["compiled"] = distributed_step("views", rank, compiled=True)
    results["scaled"] = distributed_step("views", rank, factor=rank)
    with mock.patch.object(potentials, "by_matmul", wraps=potentials.by_matmul) as spy:
        distributed_step("unequal", rank)
    results["pairs"] = sum(len(call.args[1]) * len(call.args[3]) for call in spy.call_args_list)
    loss, x = RadonSobolevLoss(gather=True), torch.randn(5, 3, requires_grad=True)
    results["alone"] = RadonSobolevLoss()(x[rank:]).detach(), radon_sobolev(x[rank:].detach())
    results["dimensions"] = error_of(lambda: loss(x[:, rank:]))
    results["empty"] = error_of(lambda: loss(x[:rank]))
    results["second"] = error_of(lambda: torch.autograd.grad(loss(x), x, create_graph=True))
    torch.save(results, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """The results of each rank."""
    folder = tmp_path_factory.mktemp("gloo")
    env = {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with ThreadPoolExecutor(PROCESSES) as pool:
        start = partial(run, sys.executable, __file__, folder, env=env)
        list(pool.map(start, range(PROCESSES)))
    return [torch.load(folder / f"{rank}.pt") for rank in range(PROCESSES)]


def whole_batch_step(case):
    encoder, data = encoder_and_data(case)
    return one_step(encoder, lambda latents: radon_sobolev(latents, **CASES[case][2]).mean(), data)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.end_to_end
def test_value_and_averaged_gradient_match_the_whole_batch(ranks, case):
    assert_close([own[case] for own in ranks], [whole_batch_step(case)] * 3, rtol=0, atol=1e-12)


@pytest.mark.parametrize("variant", ["compiled", "scaled"])
@pytest.mark.end_to_end
def test_compiling_or_scaling_each_ranks_loss_keeps_the_gradient(ranks, variant):
    assert_close([own[variant] for own in ranks], [whole_batch_step("views")] * 3)


@pytest.mark.end_to_end
def test_each_process_computes_only_its_own_rows(ranks):
    counts = CASES["unequal"][1]
    assert [own["pairs"] for own in ranks] == [count * sum(counts) for count in counts]


@pytest.mark.end_to_end
def test_without_gather_each_rank_uses_only_its_own_points(ranks):
    for own in ranks:
        assert_close(*own["alone"])


@pytest.mark.end_to_end
def test_every_rank_raises_the_same_error(ranks):
    for own in ranks:
        assert "(1, 5, 3), (1, 5, 2), (1, 5, 1)" in own["dimensions"]
        assert "(1, 0, 3), (1, 1, 3), (1, 2, 3)" in own["empty"]
        assert "no second derivative" in own["second"]


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]), int(sys.argv[2]))
