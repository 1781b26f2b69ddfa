"""`image_penalty: features`, against its formulas in plain torch. test_models.py trains with it."""

import copy

import pytest
import torch
from scipy.spatial.distance import pdist
from support import blobs, small

from rsvae.config import schema
from rsvae.distances import Energy, radon_sobolev
from rsvae.training.loop import Training
from rsvae.util.errors import InputError

CONFIG = schema.load()


def new_training(images, labels=None, **changes):
    changes = small("rs_large") | {"precision": "float32"} | changes
    settings, cpu = CONFIG.settings(None, "rs_large", **changes), torch.device("cpu")
    return Training(settings, images, images, cpu, labels=labels, test_labels=labels)


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


def test_a_step_has_the_gradients_of_the_formulas():
    pixels = torch.tensor(blobs(80, (3, 16, 16)))
    training, images = new_training(pixels, critic_augment=[]), pixels / 255
    model, critic = copy.deepcopy((training.objective.model, training.objective.critic))
    torch.manual_seed(0)
    training.step(pixels, True)

    torch.manual_seed(0)
    latents = model.encoder(images)
    decoded = model.decoder(torch.cat([latents, torch.randn(64, 128)])).sigmoid()
    reconstructions, samples = decoded[:80], decoded[80:]
    real, fake = critic(torch.cat([images[:64], samples.detach()])).chunk(2)
    spreads = torch.pdist(real).square().clamp(max=4), torch.pdist(fake).square().clamp(min=0.25)
    ((-spreads[0] / 2).exp().mean() - (-spreads[1] / 2).exp().mean()).backward()
    expected = gradient(critic)
    assert (gradient(training.objective.critic) - expected).norm() < 1e-4 * expected.norm()
    torch.optim.Adam(critic.parameters(), 6e-4, (0.5, 0.999)).step()

    fake, real = critic(samples), real.detach()
    distance = torch.cdist(fake, real).mean() - torch.pdist(fake).mean() / 2
    error = (reconstructions - images).square().sum() / 80
    (push,) = torch.autograd.grad(distance, samples)
    (pull,) = torch.autograd.grad(error, reconstructions, retain_graph=True)
    penalty = 1000 * radon_sobolev(latents, kernel=Energy(beta=0.2), unbiased=True)
    (error + penalty + (samples * push * 5 * pull.norm() / push.norm()).sum()).backward()
    expected = gradient(model)
    assert (gradient(training.objective.model) - expected).norm() < 1e-3 * expected.norm()
    logged = (distance - pdist(real).mean() / 2).item()
    assert training.losses.means()["loss_image"] == pytest.approx(logged, rel=1e-3)


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 22), (1, 16, 512), (3, 131, 130)])
def test_every_pixel_reaches_the_critics_features_at_any_size(shape):
    pixels = torch.tensor(blobs(2, shape))
    training = new_training(pixels)
    images = (pixels / 255).requires_grad_()
    features = training.objective.critic(images)
    assert features.shape == (2, 16)
    assert torch.autograd.grad(features.sum(), images)[0].ne(0).all()
    assert training.step(pixels, True).isfinite()


def test_a_conditional_critic_learns_features_that_depend_on_the_label():
    pixels, labels = torch.tensor(blobs(70)), torch.arange(70) % 2
    training = new_training(pixels, labels, conditional=True)
    training.step(pixels, True, labels)
    critic = training.objective.critic.eval()
    assert not critic(pixels / 255, labels).equal(critic(pixels / 255, 1 - labels))
    assert "loss_label" in training.losses.means()


def test_only_cifar10_is_flipped_and_the_length_ignores_the_experiments_epochs():
    config = schema.load(texts=["epochs=3"])
    for dataset in (None, "mnist", "fashion_mnist", "cifar10"):
        settings = config.settings(dataset, "rs_large")
        assert settings.epochs * settings.steps_per_epoch == 50_000
        assert [part.name for part in settings.augment] == ["flip"] * (dataset == "cifar10")


def test_critic_augment_is_refused_without_that_critic():
    with pytest.raises(InputError, match="critic_augment needs image_penalty: features"):
        CONFIG.settings(None, "rs_sharp", critic_augment="flip")
