"""Each objective against a known answer."""

import math

import pytest
import torch
from support import blobs
from torch import distributions, nn

from rsvae import distances
from rsvae.config import schema
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives.wgan import gradient_penalty
from rsvae.util.loading import load

CONFIG = schema.load()
IMAGES = torch.tensor(blobs(64)) / 255


def objective_of(name, **changes):
    torch.manual_seed(0)
    settings = CONFIG.settings(None, name, **changes)
    return load(settings.objective_code)(Model(settings, (1, 16, 16)), settings)


def train_critic(objective, draw, steps, rate=1e-3):
    optimiser = torch.optim.Adam(objective.critic.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        objective.critic_loss(draw()).backward()
        optimiser.step()
        schedule.step()


def test_costs_against_torch_distributions():
    logits = torch.randn(IMAGES.shape, generator=torch.manual_seed(0))
    means = logits.sigmoid()
    expected = {
        "squared": (means - IMAGES) ** 2,
        "absolute": (means - IMAGES).abs(),
        "bernoulli": -distributions.Bernoulli(means, validate_args=False).log_prob(IMAGES),
        "gaussian": -distributions.Normal(means, 0.3).log_prob(IMAGES),
    }
    for name, by_pixel in expected.items():
        settings = Settings(cost=name, decoder_variance=0.09)
        cost = load(settings.cost_code)(logits, IMAGES, settings)
        assert cost.item() == pytest.approx(by_pixel.sum().item() / 64, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "weight", "distance"),
    [
        ("rs", 100, lambda z: distances.radon_sobolev(z, kernel=distances.Energy(normal="paper"))),
        ("rs_exact", 100, distances.radon_sobolev),
        ("rs_h1", 100, lambda z: distances.radon_sobolev(z, kernel=distances.Sobolev(1))),
        ("reconstruction_only", 0, distances.radon_sobolev),
        ("sw", 100, distances.sliced_wasserstein),
        ("cw", 100, distances.cramer_wold),
        ("wae_mmd", 200, distances.mmd),
    ],
)
def test_transport_is_error_plus_weighted_distance(name, weight, distance):
    objective = objective_of(name)
    error = (objective.model.reconstruct(IMAGES) - IMAGES).square().sum() / 64
    torch.manual_seed(1)
    expected = error + weight * distance(objective.model.encode(IMAGES))
    torch.manual_seed(1)
    assert objective.loss(IMAGES).item() == pytest.approx(expected.item(), rel=1e-5)


def test_sigreg_is_a_penalty_with_its_option():
    objective = objective_of("rs", penalty={"name": "sigreg", "directions": 7}, cost_weight=0)
    torch.manual_seed(1)
    expected = 100 * distances.sigreg(objective.codes(IMAGES), directions=7)
    torch.manual_seed(1)
    assert objective.loss(IMAGES).item() == pytest.approx(expected.item(), rel=1e-5)


def test_aae_with_a_gaussian_decoder_is_wae_gan_at_twice_the_variance():
    aae = objective_of("aae", cost="gaussian", decoder_variance=0.3)
    wae = objective_of("wae_gan", weight=0.6)
    of_aae, of_wae = (
        torch.autograd.grad(o.loss(IMAGES), [*o.model.parameters()]) for o in (aae, wae)
    )
    torch.testing.assert_close([0.6 * gradient for gradient in of_aae], list(of_wae))


@pytest.mark.parametrize("encoder", ["gaussian", "implicit"])
def test_stochastic_encoders_sample_in_training_and_are_deterministic_in_encode(encoder):
    objective = objective_of("rs", encoder=encoder)
    assert not torch.equal(objective.codes(IMAGES), objective.codes(IMAGES))
    assert torch.equal(objective.model.encode(IMAGES), objective.model.encode(IMAGES))


def test_the_vaes_kl_term():
    vae = objective_of("vae", cost_weight=0)
    draws = vae.codes(IMAGES[:1].expand(4000, -1, -1, -1))
    mean, log_variance = vae.model.encoder.moments(IMAGES)
    posterior = distributions.Normal(mean, (log_variance / 2).exp())
    torch.testing.assert_close(draws.std(0), posterior.stddev[0], rtol=0.05, atol=0)
    expected = distributions.kl_divergence(posterior, distributions.Normal(0, 1)).sum(1).mean()
    assert vae.loss(IMAGES).item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.end_to_end
def test_avbs_critic_finds_the_log_ratio_of_two_normals():
    avb = objective_of("avb", latent_dim=2, cost_weight=0)

    def draw():
        return torch.randint(2, (128, 1, 1, 1)).float().expand(-1, 1, 16, 16) / 4

    def posterior(images):
        return distributions.Normal(4 * images[:, 0, 0, :2] - 0.5, 0.7)

    avb.codes = lambda images: posterior(images).sample()
    train_critic(avb, draw, 500, rate=3e-4)
    images, prior = torch.cat([draw() for _ in range(8)]), distributions.Normal(0, 1)
    latents = avb.codes(images)
    truth = (posterior(images).log_prob(latents) - prior.log_prob(latents)).sum(1)
    assert (avb.critic(images, latents) - truth).abs().mean() < 0.15
    divergence = distributions.kl_divergence(posterior(images), prior).sum(1).mean()
    assert avb.loss(images).item() == pytest.approx(divergence.item(), abs=0.1)


@pytest.mark.end_to_end
def test_the_latent_critic_finds_the_log_ratio_and_its_penalty_pulls_to_the_prior():
    wae = objective_of("wae_gan", latent_dim=2)
    wae.codes = lambda images: torch.randn(len(images), 2) + torch.tensor([1.0, 0])
    train_critic(wae, lambda: IMAGES, 200, rate=3e-4)
    latents = wae.codes(torch.empty(500)).requires_grad_()
    assert (wae.critic(latents)[:, 0] - (0.5 - latents[:, 0])).abs().mean() < 0.2
    assert torch.autograd.grad(wae.penalty(latents), latents)[0].sum(0)[0] > 0.3


def shades(values):
    return values[:, None, None, None].expand(-1, 1, 16, 16)


@pytest.mark.end_to_end
def test_the_gans_critic_reaches_the_jensen_shannon_divergence():
    gan = objective_of("gan")
    # Two images, white with probability 0.8 in the data and 0.2 in the model.
    gan.generated = lambda images: shades((torch.rand(len(images)) < 0.2).float())
    train_critic(gan, lambda: shades((torch.rand(128) < 0.8).float()), 200)
    js = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
    data = shades((torch.rand(8000) < 0.8).float())
    assert -gan.critic_loss(data).item() == pytest.approx(2 * js - math.log(4), abs=0.03)
    assert gan.loss(data).item() == pytest.approx(
        -0.2 * math.log(0.8) - 0.8 * math.log(0.2), abs=0.08
    )


@pytest.mark.end_to_end
def test_the_wgans_critic_measures_w1_of_a_shifted_sample():
    wgan, shift = objective_of("wgan"), 0.05
    w1 = shift * 16  # Each of 256 pixels moves by that much.
    wgan.generated = lambda images: IMAGES[torch.randperm(64)] + shift
    train_critic(wgan, lambda: IMAGES, 300)
    gap = wgan.critic(IMAGES).mean() + wgan.loss(IMAGES)
    # The penalty is soft, so the best slope is 1 + W₁ / 2λ.
    assert gap.item() == pytest.approx(w1 * (1 + w1 / 20), rel=0.1)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_penalty_of_a_linear_critic(compiled):
    critic = nn.Linear(2, 1, bias=False)
    critic.weight.data = torch.tensor([[3.0, 4.0]])

    def loss(points):
        return 1 * gradient_penalty(critic, 2 * points)

    penalty = (torch.compile(loss, backend="aot_eager") if compiled else loss)(torch.randn(5, 2))
    penalty.backward()
    assert penalty.item() == pytest.approx(16)
    assert critic.weight.grad[0].tolist() == pytest.approx([4.8, 6.4])
