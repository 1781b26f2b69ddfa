"""The training loop: batches, the schedule, the moving average, snapshots and divergence."""

import pickle

import pytest
import torch
from support import blobs

from rsvae.config.settings import Settings
from rsvae.training.loop import Training
from rsvae.training.state import Diverged

DATA = torch.tensor(blobs(40))
CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("count", "batch_size", "sizes"),
    [
        (60_000, 469, {468, 469}),
        (50_000, 391, {390, 391}),
        (9, 8, {4, 5}),
        (5, 2, {2, 3}),
        (4, 99, {4}),
    ],
)
def test_an_epoch_is_cut_into_nearly_equal_batches(count, batch_size, sizes):
    images = torch.zeros(1, 1, 16, 16, dtype=torch.uint8).expand(count, -1, -1, -1)
    training, seen = Training(Settings(batch_size=batch_size), images, DATA, CPU), []
    training.step = lambda batch, *_: seen.append(len(batch)) or 0
    training.train_epoch()
    assert (set(seen), sum(seen)) == (sizes, count)
    assert count < 100 or len(seen) == 128


def test_tracing_never_changes_training():
    settings = Settings(penalty="sliced_wasserstein", encoder="gaussian", epochs=3)
    traced = Training(settings, DATA, DATA, CPU)
    list(traced.epochs())
    plain = Training(settings, DATA, DATA, CPU)
    for _ in range(3):
        plain.train_epoch()
    torch.testing.assert_close(traced.snapshot(), plain.snapshot(), atol=0, rtol=0)


def test_the_schedule_and_the_average_follow_torchs_own():
    training = Training(Settings(schedule="cosine", average=0.6, epochs=4), DATA, DATA, CPU)
    peer = torch.optim.SGD([torch.zeros(1)], 1e-3)
    schedule, history = torch.optim.lr_scheduler.CosineAnnealingLR(peer, 4), []
    for _ in training.epochs():
        rate = training.optimizers["model"].param_groups[0]["lr"]
        assert rate == pytest.approx(schedule.get_last_lr()[0])
        history.append(training.objective.model.encoder.head.weight.detach().clone())
        peer.step()
        schedule.step()
    fractions = torch.tensor([0.6**3, 0.6**2, 0.6, 1])
    expected = torch.einsum("i,ijk", fractions / fractions.sum(), torch.stack(history))
    torch.testing.assert_close(training.model.encoder.head.weight, expected)


def test_snapshots_keep_the_names_that_released_checkpoints_use():
    training = Training(
        Settings(network="conv", image_penalty="critic", average=0.9), DATA, DATA, CPU
    )
    training.train_epoch()
    assert training.snapshot().keys() >= {
        "module/averaged_steps",
        "module/objective.model.encoder.trunk.9.weight",
        "module/objective.model.encoder.head.bias",
        "module/objective.critic.6.weight",
        *(f"module/average.decoder.{index}.weight" for index in (0, 2, 5, 7, 9, 11)),
        "model/23/exp_avg_sq",
        "critic/0/step",
    }
    # Adam's state is stored by position, so the order of the parameters must not change.
    first, last = (training.snapshot()[f"model/{index}/exp_avg"] for index in (0, 23))
    assert (first.shape, last.shape) == ((128, 8), (8,))


def test_divergence_names_its_epoch_even_across_processes():
    training = Training(Settings(), DATA, DATA, CPU)
    training.train_epoch()
    training.model.encoder.head.bias.data.fill_(float("nan"))
    with pytest.raises(Diverged, match="in epoch 2") as caught:
        training.train_epoch()
    assert (training.epoch, pickle.loads(pickle.dumps(caught.value)).epoch) == (1, 2)
