"""The loss term that compares generated and real images. test_models.py trains with it."""

import pytest
import torch
from support import blobs
from torch.nn import functional

from rsvae.config import schema
from rsvae.models.model import Model
from rsvae.objectives.patches import patch_distance, random_patches
from rsvae.util.errors import InputError
from rsvae.util.loading import load

CONFIG = schema.load()


def test_patches_are_those_of_unfold_and_come_from_every_position():
    torch.manual_seed(0)
    images = torch.rand(2, 3, 5, 6)
    every = functional.unfold(images, 3).mT.unflatten(2, (3, 9)).mT.reshape(-1, 27)
    same = (random_patches(images, 3)[:, None] == every).all(2)
    assert (same.sum(1) == 1).all()
    assert same.sum(0).min() > 512 / len(every) / 3


def test_the_distance_is_large_for_blur_and_small_for_another_sample():
    torch.manual_seed(0)
    sharp = (torch.tensor(blobs(128)) > 100).float()
    blurred = functional.avg_pool2d(sharp[64:], 3, stride=1, padding=1)
    alike, unlike = (
        torch.stack([patch_distance(other, sharp[:64]) for _ in range(8)]).mean()
        for other in (sharp[64:], blurred)
    )
    assert alike.abs() < unlike / 5


@pytest.mark.parametrize("name", ["rs_patch", "rs_sharp"])
def test_the_term_follows_its_ramp_and_gives_the_encoder_no_gradient(name):
    images, losses, gradients = torch.tensor(blobs(80)) / 255, [], []
    for changes, epoch in (({"image_penalty": "none"}, 1), ({}, 1), ({}, 4), ({}, 9)):
        torch.manual_seed(0)
        settings = CONFIG.settings(None, name, image_ramp=4, **changes)
        objective = load(settings.objective_code)(Model(settings, (1, 16, 16)), settings)
        objective.begin_epoch(epoch)
        loss = objective.loss(images)
        losses.append(loss.item())
        gradients.append(torch.autograd.grad(loss, objective.model.encoder.head.weight)[0])
    plain, first, whole, later = losses
    assert later == whole > plain
    assert first - plain == pytest.approx((whole - plain) / 4, rel=1e-3)
    torch.testing.assert_close(gradients[0], gradients[2])


@pytest.mark.parametrize(
    ("model", "changes", "cause"),
    [
        ("vae", {"image_penalty": "patches"}, "needs objective: transport"),
        ("wae_gan", {"image_penalty": "critic"}, "a penalty with no critic"),
        ("rs_patch", {"patch_weight": 1}, "needs image_penalty: critic"),
    ],
)
def test_incompatible_settings_are_refused(model, changes, cause):
    with pytest.raises(InputError, match=cause):
        CONFIG.settings(None, model, **changes)


def test_a_spectral_critic_has_layers_of_norm_one():
    settings = CONFIG.settings(None, "rs_sharp", critic_norm="spectral", critic_width=4)
    torch.manual_seed(0)
    critic = load(settings.objective_code)(Model(settings, (3, 16, 18)), settings).critic
    norms = [torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() for layer in critic[::2]]
    assert norms == pytest.approx([1] * 4, abs=0.05)
