"""The feature networks against pytorch-fid and transformers."""

import json
from functools import partial

import numpy as np
import pytest
import pytorch_fid.inception
import safetensors.torch
import torch
from support import blobs

from rsvae.evaluation import classifier, comparison
from rsvae.evaluation.extraction import Extractor, tf32_marker
from rsvae.evaluation.weights import INCEPTION, same_origin
from rsvae.metrics import frechet_distance
from rsvae.util.errors import InputError
from rsvae.util.files import sha256, write

CPU = torch.device("cpu")


def whole(images):
    return [images], len(images)


@pytest.fixture(scope="module")
def extract(weights):
    return Extractor("inception", weights, CPU)


def test_features_and_fid_match_pytorch_fid(weights, extract, monkeypatch):
    assert INCEPTION.mirrors[0] + INCEPTION.name == pytorch_fid.inception.FID_WEIGHTS_URL
    monkeypatch.setattr(
        pytorch_fid.inception, "load_state_dict_from_url", lambda *_, **__: torch.load(weights)
    )
    images = blobs(10, (3, 32, 40))
    with torch.no_grad():
        peer = pytorch_fid.inception.InceptionV3().eval()(torch.tensor(images) / 255)[0].flatten(1)
    ours = extract(*whole(images)).values
    assert (ours - peer).norm() < 1e-5 * peer.norm()
    assert frechet_distance(*ours.chunk(2)) == pytest.approx(
        frechet_distance(*peer.chunk(2)), rel=1e-3
    )


def test_batch_size_and_colour_copies_change_nothing(extract, monkeypatch):
    grey = blobs(3)
    expected = extract(*whole(grey)).values
    monkeypatch.setattr(extract, "batch_size", 2)
    assert (
        extract(*whole(grey.repeat(3, axis=1))).values - expected
    ).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("fault", ["missing", "cut", "html", "another network"])
def test_bad_weights_say_which_file_to_put_where(weights, tmp_path, fault):
    path = tmp_path / "weights.pth"
    if fault == "another network":
        torch.save(torch.nn.Linear(2, 2).state_dict(), path)
    elif fault != "missing":
        path.write_bytes(weights.read_bytes()[: 10**6] if fault == "cut" else b"<html>")
    with pytest.raises(InputError, match=f"{path} is missing, cut off.*{INCEPTION.name}"):
        Extractor("inception", path, CPU)


def test_the_score_command_records_weights_and_precision(cli, weights, extract, tmp_path):
    np.save(tmp_path / "a.npy", blobs(4))
    record = json.loads(cli("score", tmp_path / "a.npy", tmp_path / "a.npy", "--weights", weights))
    assert record["fid"] == pytest.approx(0, abs=1e-6)
    assert record["precision"] == record["recall"] == 1
    origin = {"network": "inception", "weights_sha256": sha256(weights), "precision": "float32"}
    assert record["features"] == origin | {"tensors_sha256": extract.origin["tensors_sha256"]}


@pytest.mark.end_to_end
def test_the_hash_of_the_tensors_depends_only_on_what_fid_uses(weights, extract, tmp_path):
    def origin_of(state):
        torch.save(state, tmp_path / "other.pth")
        return Extractor("inception", tmp_path / "other.pth", CPU).origin

    items = reversed(torch.load(weights).items())
    state = {name: x for name, x in items if not name.endswith("num_batches_tracked")}
    state["fc.bias"] += 1
    resaved = origin_of(state)
    assert resaved["weights_sha256"] != extract.origin["weights_sha256"]
    assert resaved["tensors_sha256"] == extract.origin["tensors_sha256"]
    state["Mixed_7c.branch_pool.bn.running_var"][0] += 1e-3
    assert origin_of(state)["tensors_sha256"] != resaved["tensors_sha256"]


def test_one_image_is_refused_before_the_network_loads(cli, tmp_path):
    np.save(tmp_path / "one.npy", blobs(1))
    sources = [tmp_path / "one.npy"] * 2
    assert "has 1 of the 4 images" in cli("score", *sources, "--weights", "absent.pth", ok=False)


@pytest.mark.end_to_end
def test_dinov2_from_a_folder_equals_transformers_own_pipeline(tmp_path):
    from PIL import Image
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    torch.manual_seed(0)
    peer = Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2))
    peer.eval().save_pretrained(tmp_path)
    prepare = BitImageProcessor(image_mean=IMAGENET_DEFAULT_MEAN, image_std=IMAGENET_DEFAULT_STD)
    images = blobs(3, (3, 32, 32))
    pixels = prepare([Image.fromarray(x.transpose(1, 2, 0)) for x in images], return_tensors="pt")
    ours = Extractor("dinov2", tmp_path, CPU)(*whole(images)).values
    # The peer rounds to 8 bits after resizing.
    torch.testing.assert_close(ours, peer(**pixels).pooler_output, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("unlabelled", "task"), [(0, "labels"), (200, "labels"), (400, "rotations")]
)
def test_the_classifier_learns_and_its_features_separate_distributions(tmp_path, unlabelled, task):
    images = blobs(600)
    images[:, :, :3] = 255  # A horizon, so that a rotation is visible.
    left = torch.tensor(images[..., :8].sum((1, 2, 3)) > images[..., 8:].sum((1, 2, 3))).long()
    labels = torch.where(torch.arange(600) < unlabelled, -1, left)
    record = classifier.train(images, labels, tmp_path / "c.safetensors", CPU)
    assert record["task"] == task
    assert record["training_accuracy"] > 0.9
    extract = Extractor("classifier", tmp_path / "c.safetensors", CPU)
    a, b, dim = (extract(*whole(x)).values for x in (images[:300], images[300:], images[300:] // 2))
    assert frechet_distance(a, dim) > 10 * frechet_distance(a, b)
    halved = Extractor("classifier", tmp_path / "c.safetensors", CPU, "bfloat16")(
        *whole(images[:300])
    )
    assert halved.origin["precision"] == "bfloat16"
    assert 0 < (halved.values - a).norm() < 0.05 * a.norm()


@pytest.fixture
def small_network(tmp_path):
    torch.manual_seed(0)
    safetensors.torch.save_file(classifier.Classifier().state_dict(), tmp_path / "small")
    return tmp_path / "small"


@pytest.mark.parametrize("precision", ["float32", "tf32"])
def test_tf32_is_on_only_while_it_is_recorded(small_network, monkeypatch, precision):
    assert Extractor("classifier", small_network, CPU, "tf32").origin["precision"] == "float32"
    monkeypatch.setattr("rsvae.util.runtime.actual_precision", lambda precision, _: precision)
    extract, seen = Extractor("classifier", small_network, CPU, precision), []

    def flags():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32

    extract.network.register_forward_hook(lambda *_: seen.append(flags()))
    before, origin = flags(), extract(*whole(blobs(2))).origin
    assert (seen, flags()) == ([(precision == "tf32",) * 2], before)
    assert origin["precision"] == precision
    assert same_origin(origin, origin | {"precision": "float32"})
    assert not same_origin(origin, origin | {"precision": "float16"})


def test_the_command_uses_tf32_only_after_the_check(small_network, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "H100")
    monkeypatch.setattr(comparison, "Extractor", lambda *arguments: arguments[3])

    def used(precision):
        gpu = torch.device("cuda")
        return comparison.Network("classifier", str(small_network), [], gpu, precision).extractor

    assert used(None) == "float32"
    write(tf32_marker("classifier", "H100"), "")
    assert (used(None), used("float32")) == ("tf32", "float32")


def test_float16_is_nearer_to_float32_than_bfloat16_is(small_network):
    exact, half, brain = (
        Extractor("classifier", small_network, CPU, precision)(*whole(blobs(8))).values
        for precision in ("float32", "float16", "bfloat16")
    )
    assert 0 < 3 * (half - exact).norm() < (brain - exact).norm()


@pytest.mark.end_to_end
def test_the_compiled_inception_is_one_graph_with_the_same_features(weights, extract, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    compiled = Extractor("inception", weights, CPU, compiled=True)(*whole(blobs(2))).values
    expected = extract(*whole(blobs(2))).values
    assert (compiled - expected).norm() < 1e-5 * expected.norm()
