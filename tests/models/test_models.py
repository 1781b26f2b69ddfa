"""What every model in config.yaml must do, the paper's networks, and a user's own."""

import contextlib

import pandas as pd
import pytest
import torch
from support import blobs, small
from torch import nn

from rsvae import load_run
from rsvae.config import schema
from rsvae.config.settings import Architecture
from rsvae.distances import radon_sobolev
from rsvae.models import conv, dense
from rsvae.models.linear import Linear
from rsvae.models.model import Model
from rsvae.training.loop import Training
from rsvae.training.runs import train
from rsvae.util.errors import InputError
from rsvae.util.loading import load

CONFIG = schema.load()
CPU = torch.device("cpu")
MODELS = pytest.mark.parametrize("name", [name for name in CONFIG.models if name != "rs_author"])


def images(count, shape=(1, 16, 16), seed=0):
    return torch.tensor(blobs(count, shape, seed))


@pytest.mark.end_to_end
@MODELS
def test_it_learns(name):
    data, test = images(256), images(200, seed=1)
    settings = CONFIG.settings(None, name, batch_size=32, epochs=25, **small(name))
    training = Training(settings, data, test, CPU)

    def distances():
        model = training.model.eval()
        samples = model.sample(200, generator=torch.manual_seed(0))
        return training.measure() | {
            "images": radon_sobolev(samples.flatten(1), test.flatten(1) / 255)
        }

    before = distances()
    for _ in range(settings.epochs):
        training.train_epoch()
    after = distances()
    goals = ["images", "reconstruction"] if settings.cost_weight else ["rs"]
    for goal in set(goals) & set(after):
        assert after[goal] < before[goal] / 2, goal


@pytest.mark.end_to_end
@MODELS
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 17, 22)], ids=["dense", "conv"])
def test_it_saves_samples_and_resumes_to_the_same_bits(name, shape, tmp_path):
    data = images(28, shape)
    for folder, epochs in (("whole", 3), ("parts", 2), ("parts", 3)):
        changes = {"batch_size": 8, "epochs": epochs, "schedule": "constant"} | small(name)
        settings = CONFIG.settings(None, name, **changes)
        train(settings, data.numpy(), data[:6].numpy(), tmp_path / folder, device="cpu")
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert (whole / "weights.safetensors").read_bytes() == (
        parts / "weights.safetensors"
    ).read_bytes()
    traces = [pd.read_csv(run / "trace.csv").drop(columns="seconds") for run in (whole, parts)]
    pd.testing.assert_frame_equal(*traces)

    model = load_run(whole)
    samples = model.sample(5)
    assert samples.shape == (5, *shape)
    assert 0 <= samples.min() < samples.max() <= 1
    if settings.encoder == "none":
        with pytest.raises(InputError, match="no encoder"):
            model.encode(data)
    else:
        error = (model.decode(model.encode(data[:6])) - data[:6] / 255).square().sum() / 6
        assert error.item() == pytest.approx(traces[0].reconstruction.iloc[-1], rel=1e-5)


@MODELS
def test_bfloat16_follows_float32(name):
    data, losses = images(32), []
    for precision in ("float32", "bfloat16"):
        training = Training(CONFIG.settings(None, name, precision=precision), data, data, CPU)
        losses.append(training.step(data, True).item())
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05, abs=0.02)


@MODELS
def test_a_loss_stays_on_its_device_and_never_synchronises(name, monkeypatch):
    """The meta device takes a GPU's code paths and holds no values, so reading one would fail."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    settings, data = CONFIG.settings(None, name), torch.empty(100, 3, 16, 16, device="meta")
    objective = load(settings.objective_code)(Model(settings, (3, 16, 16)), settings).to("meta")
    for loss in [*[objective.critic_loss] * settings.has_critic, objective.loss]:
        loss(data).backward()
    assert any(parameter.grad is not None for parameter in objective.model.parameters())


def layer_outputs(network, inputs):
    sizes = []
    for layer in network:
        inputs = layer(inputs)
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            sizes.append(tuple(inputs.shape[1:]))
    return sizes


def test_the_papers_networks():
    mnist = Model(Architecture(), (1, 28, 28))
    assert layer_outputs(mnist.encoder.trunk, torch.zeros(1, 1, 28, 28)) == [(200,)] * 3
    assert layer_outputs(mnist.decoder, torch.zeros(1, 8)) == [(200,)] * 3 + [(784,)]
    first = mnist.encoder.trunk[1]
    assert first.weight.abs().max().item() == pytest.approx((6 / (784 + 200)) ** 0.5, rel=1e-3)
    assert not first.bias.any()

    cifar = Model(Architecture(), (3, 32, 32))
    down = [(3, 31, 31), (32, 15, 15), (32, 14, 14), (32, 13, 13), (128,)]
    assert layer_outputs(cifar.encoder.trunk, torch.zeros(1, 3, 32, 32)) == down
    up = [(128,), (8192,), (32, 16, 16), (32, 16, 16), (32, 33, 33), (3, 32, 32)]
    assert layer_outputs(cifar.decoder, torch.zeros(1, 64)) == up


def test_the_papers_networks_are_built_from_torchs_own_layers():
    plain = (*dense.dense((1, 28, 28), 8), conv.trunk((3, 70, 55)), conv.decoder((3, 70, 55), 64))
    for layer in nn.ModuleList(plain).modules():
        assert type(layer).__module__.startswith("torch.nn.")


@pytest.mark.parametrize(
    "shape", [(1, 16, 128), (3, 128, 17), (1, 49, 51), (3, 97, 64), (3, 128, 128)]
)
def test_networks_fit_any_shape_and_stay_small(shape):
    model = Model(Architecture(), shape)
    assert model.reconstruct(images(2, shape)).shape == (2, *shape)
    assert sum(parameter.numel() for parameter in model.parameters()) < 5e6


@pytest.mark.parametrize("shape", [(1, 15, 16), (3, 64, 513)])
def test_other_sizes_are_refused(shape):
    with pytest.raises(InputError, match="16 to 512 pixels"):
        Model(Architecture(), shape)


OWN_NETWORK = """
import torch
from torch import nn
from torch.nn.utils import parametrizations, spectral_norm

class Decoder(nn.Sequential):
    def forward(self, latents):
        x = super().forward(latents)
        return ({end}).reshape(-1, 1, 16, 16)

def network(shape, latent_dim):
    trunk = nn.Sequential(nn.Flatten(), {layers}, nn.ReLU())
    return trunk, Decoder(nn.Linear(latent_dim, 64), nn.ReLU(), nn.Linear(64, 256))
"""


def own_network(tmp_path, layers="nn.Linear(256, 64)", end="x"):
    (tmp_path / "own.py").write_text(OWN_NETWORK.format(layers=layers, end=end))
    return f"{tmp_path}/own.py:network"


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["gan", "wgan"])
@pytest.mark.parametrize(
    "layers",
    [
        "nn.Linear(256, 64), nn.BatchNorm1d(64)",
        "spectral_norm(nn.Linear(256, 64))",
        "parametrizations.spectral_norm(nn.Linear(256, 64))",
    ],
)
def test_a_normalised_trunk_works_as_a_critic(tmp_path, name, layers):
    data, changes = images(256), {"batch_size": 32, "learning_rate": 0.003, "critic_steps": 1}
    settings = CONFIG.settings(None, name, network=own_network(tmp_path, layers), **changes)
    training = Training(settings, data, data, CPU)

    def distance():
        return radon_sobolev(training.model.sample(200).flatten(1), data.flatten(1) / 255)

    before = distance()
    for _ in range(20):
        training.train_epoch()
    assert distance() < before / 3


@pytest.mark.parametrize(
    "end", ["x.sigmoid()", "torch.tanh(x)", "(x.tanh() + 1) / 2", "x.clamp(0, 1)"]
)
def test_an_activation_within_the_decoders_forward_is_refused(tmp_path, end):
    with pytest.raises(InputError, match="end in logits"):
        Model(Architecture(network=own_network(tmp_path, end=end)), (1, 16, 16))


def test_logits_that_are_capped_softly_are_accepted(tmp_path):
    model = Model(
        Architecture(network=own_network(tmp_path, end="9 * (x / 9).tanh()")), (1, 16, 16)
    )
    assert model.sample(9).min() < 0.5


def test_a_users_dense_layers_get_the_fast_path(tmp_path):
    model = Model(Architecture(network=own_network(tmp_path)), (1, 16, 16))
    assert {type(layer) for layer in model.modules() if isinstance(layer, nn.Linear)} == {Linear}


@pytest.mark.parametrize("name", ["rs_sharp", "gan", "avb"])
def test_a_network_with_conv3d_trains_and_loads(tmp_path, name):
    layers = "nn.Unflatten(1, (1, 4, 8, 8)), nn.Conv3d(1, 2, 2), nn.BatchNorm3d(2), nn.Flatten()"
    network, data = own_network(tmp_path, layers), blobs(16)
    settings = CONFIG.settings(None, name, network=network, batch_size=8, epochs=1)
    training = Training(settings, torch.tensor(data), torch.tensor(data), CPU)
    kernels = [weight for weight in training.objective.parameters() if weight.ndim == 5]
    before = [kernel.detach().clone() for kernel in kernels]
    training.train_epoch()
    assert kernels
    assert not any(map(torch.equal, kernels, before))

    train(settings, data, data, tmp_path / "run", device="cpu")
    loaded = load_run(tmp_path / "run", network=network)
    torch.testing.assert_close(loaded.state_dict(), training.model.state_dict())
