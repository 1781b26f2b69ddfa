"""Conditional models: samples have the class that was asked for."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from support import blobs

from rsvae.config import schema
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import Transport
from rsvae.training.loop import Training
from rsvae.util.errors import InputError

CONFIG, CPU, SHAPE = schema.load(), torch.device("cpu"), (1, 16, 16)
# Class 1, a quarter of the images, is class 0 with black and white swapped.
LABELS = (torch.arange(128) % 4 == 0).long()
DATA = torch.where(
    LABELS.view(-1, 1, 1, 1) == 1, 255 - torch.tensor(blobs(128)), torch.tensor(blobs(128))
)


def training_of(name, **changes):
    settings = CONFIG.settings(None, name, conditional=True, batch_size=32, **changes)
    return Training(settings, DATA, DATA, CPU, labels=LABELS, test_labels=LABELS)


@pytest.mark.parametrize("name", ["rs", "vae"])
def test_samples_have_their_class_and_by_default_the_training_shares(name):
    training = training_of(name, epochs=20)
    list(training.epochs())

    def share_of_bright(labels):
        samples = training.model.sample(1000, labels, generator=torch.manual_seed(0))
        return (samples.mean((1, 2, 3)) > 0.5).float().mean().item()

    assert [*map(share_of_bright, (0, 1, None))] == pytest.approx([0, 1, 0.25], abs=0.05)


@pytest.mark.parametrize("name", ["wae_gan", "rs_sharp", "avb", "gan", "wgan"])
def test_every_embedding_of_the_model_and_its_critic_is_trained(name):
    training = training_of(name)
    training.step(DATA[:80], True, LABELS[:80])
    named = [(key, w) for key, w in training.objective.named_parameters() if "embedding" in key]
    assert len(named) == (3 if name == "avb" else 2)
    assert all(weight.grad.abs().sum(1).all() for _, weight in named)


def test_the_label_term_is_half_the_gini_covariance():
    objective = Transport(Model(Settings(), SHAPE), Settings())
    objective.labels = torch.arange(60) % 3
    latents = torch.randn(60, 8, generator=torch.manual_seed(0)) + objective.labels[:, None]
    within = np.mean([pdist(latents[k::3]).mean() for k in range(3)])
    expected = (pdist(latents).mean() - within) / 2
    assert objective.label_term(latents).item() == pytest.approx(expected, rel=1e-4)
    objective.labels, equal = torch.arange(60), torch.zeros(60, 8, requires_grad=True)
    assert objective.label_term(latents) == 0
    assert torch.autograd.grad(objective.label_term(equal), equal)[0].isfinite().all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "pass labels"),
        (2, "got the label 2"),
        ([0, -1, 0], "label -1"),
        ([0, 1], "3 of them"),
        (0.5, "float"),
    ],
)
def test_wrong_labels_are_refused(labels, message):
    model = Model(Settings(conditional=True), SHAPE, torch.tensor([0.5, 0.5]))
    with pytest.raises(InputError, match=message):
        model.encode(DATA[:3], labels=labels)


def test_a_plain_model_refuses_labels():
    with pytest.raises(InputError, match="takes no labels"):
        Model(Settings(), SHAPE).sample(1, labels=0)


def test_a_users_network_takes_labels_unless_it_ignores_latent_dim(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\ndef net(shape, n, fixed=None):\n"
        "    return nn.Flatten(), nn.Sequential(nn.Linear(fixed or n, 256), nn.Unflatten(1, shape))"
    )
    network = {"name": f"{tmp_path}/net.py:net"}
    assert training_of("rs", network=network).model.sample(2, 1).shape == (2, *SHAPE)
    with pytest.raises(InputError, match="includes the label's embedding"):
        training_of("rs", network=network | {"fixed": 8})
