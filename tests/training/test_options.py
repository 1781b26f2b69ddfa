"""The training options beyond the paper's protocol, each against plain torch or a closed form."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from support import blobs, small

from rsvae import load_run
from rsvae.config import schema
from rsvae.config.settings import Settings
from rsvae.objectives import augmentations
from rsvae.training import batches, checkpoints, graph_checks, runs
from rsvae.training.loop import Training
from rsvae.util import pixels
from rsvae.util.errors import InputError

IMAGES, LABELS = blobs(24), np.arange(24) % 3
DATA, CPU = torch.tensor(IMAGES), torch.device("cpu")
OWN = """
import torch
from torch import nn
from rsvae.objectives import Objective, Transport

class Guided(Transport):
    def __init__(self, model, settings, strength):
        super().__init__(model, settings)
        self.head, self.strength = nn.Linear(model.latent_dim, 3), strength
        self.register_buffer("calls", torch.zeros(()))

    def begin_epoch(self, epoch):
        self.calls += 1

    def loss(self, images):
        error = nn.functional.cross_entropy(self.head(self.codes(images)), self.labels)
        return super().loss(images) + self.log("class", self.calls * self.strength * error)

class Denoising(Transport):
    def codes(self, images):
        return super().codes(images + 0.3 * torch.randn_like(images))

class Clustering(Transport):
    def begin_epoch(self, epoch):  # As in k-means, the number of draws depends on the weights.
        torch.rand(int(self.model.encoder.head.weight.abs().sum() * 100))

class Annealed(Transport):
    def begin_epoch(self, epoch):
        self.fraction = epoch / self.settings.epochs

class Vector(Objective):
    def loss(self, images):
        return self.codes(images).sum(1)

def noise(images, scale=0.1):
    return images + scale * torch.rand_like(images)

def crop(images):
    return images[..., 1:]
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"{tmp_path}/own.py"


def fit(run, settings, images=IMAGES, labels=LABELS, **options):
    settings = Settings(**{"epochs": 2, "batch_size": 8} | settings)
    schema.check_user_functions(settings)
    labels = {"labels": labels, "test_labels": LABELS}
    runs.train(settings, images, IMAGES, run, device="cpu", **labels, **options)
    return results(options.get("out", run))


def results(run):
    trace = pd.read_csv(run / "trace.csv").drop(columns="seconds").to_csv()
    return (run / "weights.safetensors").read_bytes(), trace


def interrupt(monkeypatch, run, settings, after_steps):
    """Trains with a checkpoint after each step, until an error ends the given step."""
    step, taken = Training.step, []

    def failing(*arguments):
        taken.append(step(*arguments))
        if len(taken) > after_steps:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Training, "step", failing)
        with pytest.raises(KeyboardInterrupt):
            fit(run, settings, checkpoint_seconds=0)


@pytest.mark.end_to_end
def test_everything_at_once_resumes_inside_an_epoch_to_the_same_bits(tmp_path, monkeypatch, own):
    settings = {
        "objective": {"name": f"{own}:Guided", "strength": 2},
        "network": {"name": "resnet", "width": 2},
        "augment": ["flip", {"name": "shift", "pixels": 1}, f"{own}:noise"],
        "optimizer": {"name": "AdamW", "weight_decay": 0.1},
        **{"warmup_epochs": 1.9, "clip_norm": 1, "conditional": True, "average": 0.9},
    }
    interrupt(monkeypatch, tmp_path / "b", settings, after_steps=4)
    (saved,) = checkpoints.saved(tmp_path / "b", "*")
    assert "random/cpu" in safetensors.torch.load_file(saved)
    assert fit(tmp_path / "b", settings) == fit(tmp_path / "a", settings)
    trace = pd.read_csv(tmp_path / "a/trace.csv")
    terms = ["loss_class", "loss_label", "loss_penalty", "loss_reconstruction"]
    assert [*trace.columns[-5:]] == ["loss", *terms]
    assert [*trace[terms].sum(axis=1)] == pytest.approx([*trace.loss], rel=1e-5)


def test_rs_large_resumes_inside_an_epoch_of_several_passes(tmp_path, monkeypatch):
    changes = small("rs_large") | {"steps_per_epoch": 5, "epochs": 2, "batch_size": 12}
    settings = schema.load().settings(None, "rs_large", conditional=True, **changes).model_dump()
    interrupt(monkeypatch, tmp_path / "parts", settings, after_steps=8)
    for name in ("whole", "parts"):
        fit(tmp_path / name, settings)
    assert results(tmp_path / "whole") == results(tmp_path / "parts")


@pytest.mark.parametrize("steps", [2, 3, 7])
def test_steps_per_epoch_takes_whole_passes_and_then_a_part_of_one(steps):
    shuffled = batches.shuffle(24, Settings(batch_size=8, steps_per_epoch=steps), CPU)
    assert [len(batch) for batch in shuffled] == [8] * steps
    uses = torch.cat(shuffled).bincount(minlength=24)
    assert (uses.min(), uses.max()) == (steps // 3, -(-steps // 3))


def test_begin_epoch_cannot_change_the_order_of_a_resumed_epoch(tmp_path, monkeypatch, own):
    settings = {"objective": f"{own}:Clustering"}
    interrupt(monkeypatch, tmp_path / "b", settings, after_steps=4)
    assert fit(tmp_path / "b", settings) == fit(tmp_path / "a", settings)


def test_a_checkpoint_inside_an_epoch_leaves_a_shorter_runs_last_one(tmp_path, monkeypatch):
    short = fit(tmp_path, {"epochs": 1})
    interrupt(monkeypatch, tmp_path, {"epochs": 3}, after_steps=1)
    assert [*map(checkpoints.epoch_of, checkpoints.saved(tmp_path, "*"))] == [1, 2]
    monkeypatch.setattr(Training, "step", None)
    assert fit(tmp_path, {"epochs": 1}, out=tmp_path / "again") == short


def test_until_is_a_stage_of_the_same_training(tmp_path):
    settings, early = {"epochs": 4, "schedule": "cosine"}, tmp_path / "early"
    first = fit(tmp_path / "a", settings, until=2, out=early)
    assert json.loads((early / "run.json").read_text())["stopped_at"] == 2
    assert [*pd.read_csv(early / "trace.csv").epoch] == [1, 2]
    whole = fit(tmp_path / "a", settings)
    assert first != whole == fit(tmp_path / "b", settings) == fit(early, settings)
    assert [*map(checkpoints.epoch_of, checkpoints.saved(tmp_path / "a", "*"))] == [2, 4]
    with pytest.raises(InputError, match="differs in stopped_at"):
        fit(tmp_path / "a", settings, until=2)


def test_select_saves_the_best_epoch_even_after_resuming(tmp_path):
    settings = {"select": "rs", "weight": 0}  # Without a penalty, the latents drift away.
    with pytest.raises(InputError, match="must not look at the test images"):
        fit(tmp_path / "a", settings)
    fit(tmp_path / "a", settings | {"epochs": 3}, holdout=24)
    weights, _ = fit(tmp_path / "a", settings | {"epochs": 6}, holdout=24)
    trace = pd.read_csv(tmp_path / "a/trace.csv", index_col="epoch")
    best = json.loads((tmp_path / "a/run.json").read_text())["selected_epoch"]
    assert [*trace.index] == [1, 2, 3, 4, 5, 6]
    assert best == trace.rs.idxmin() < 6
    assert weights == fit(tmp_path / "b", {"weight": 0, "epochs": best})[0]


def test_a_memory_map_is_prefetched_to_the_same_bits_and_not_hashed(tmp_path, monkeypatch):
    expected = fit(tmp_path / "a", {"batch_size": 3})
    np.save(tmp_path / "images.npy", IMAGES)
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    monkeypatch.setattr(batches, "MAX_BYTES_WITHOUT_PREFETCH", 0)
    monkeypatch.setattr(pixels, "sha256", None)
    assert fit(tmp_path / "b", {"batch_size": 3}, mapped, hashes={"data_sha256": "0"}) == expected


@pytest.mark.parametrize("limit", [0, 2**28], ids=["prefetched", "in_memory"])
def test_each_batch_comes_with_its_own_labels(monkeypatch, limit):
    monkeypatch.setattr(batches, "MAX_BYTES_WITHOUT_PREFETCH", limit)
    order = torch.randperm(24, generator=torch.manual_seed(0))
    images, labels = zip(*batches.read(DATA, torch.arange(24), order.split(2), CPU), strict=True)
    assert torch.equal(torch.cat(labels), order)
    assert torch.equal(torch.cat(images), DATA[order])


def test_labels_count_only_for_runs_that_use_them(tmp_path):
    assert fit(tmp_path / "a", {}) == fit(tmp_path / "a", {}, labels=LABELS[::-1])
    fit(tmp_path / "b", {"conditional": True}, labels=np.minimum(LABELS, 1))
    assert load_run(tmp_path / "b").class_shares.tolist() == pytest.approx([1 / 3, 2 / 3, 0])
    with pytest.raises(InputError, match="differs in labels"):
        fit(tmp_path / "b", {"conditional": True})
    with pytest.raises(InputError, match="8 of the 24 training images have none"):
        fit(tmp_path / "c", {"conditional": True}, labels=LABELS - 1)


def test_tensorboard_shows_each_epoch_once_after_a_resume(tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    interrupt(monkeypatch, tmp_path, {"epochs": 3}, after_steps=7)
    for path in checkpoints.saved(tmp_path, "*"):  # The log is now ahead of the checkpoints.
        path.unlink()
    (first,) = tmp_path.glob("tensorboard/*/*")  # TensorBoard orders logs by their whole seconds.
    first.rename(first.with_name("events.out.tfevents.0"))
    logged = fit(tmp_path, {"epochs": 3})
    (folder,) = (tmp_path / "tensorboard").iterdir()
    log, trace = events.EventAccumulator(str(folder)).Reload(), pd.read_csv(tmp_path / "trace.csv")
    assert [event.step for event in log.Scalars("train/loss")] == [1, 2, 3]
    assert log.Scalars("train/loss")[-1].value == pytest.approx(trace.loss.iloc[-1])
    assert [event.value for event in log.Scalars("test/rs")] == pytest.approx([*trace.rs])
    assert log.Images("samples")[-1].step == 3
    fit(tmp_path, {"epochs": 3}, until=1, out=tmp_path / "early")
    assert len(events.EventAccumulator(str(folder)).Reload().Scalars("train/loss")) == 3
    monkeypatch.setattr("rsvae.training.tensorboard_logs.find_spec", lambda _: None)
    assert fit(tmp_path / "without", {"epochs": 3}) == logged


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "NAdam", "Adafactor", "ASGD"])
def test_any_optimizer_resumes_to_the_same_bits(name):
    optimizer = {"name": name} | ({"momentum": 0.9} if name == "SGD" else {})
    settings = Settings(network={"name": "resnet", "width": 2}, optimizer=optimizer)
    whole = Training(settings, DATA, DATA, CPU)
    whole.train_epoch()
    stored = {
        k: v.clone(memory_format=torch.contiguous_format) for k, v in whole.snapshot().items()
    }
    resumed = Training(settings, DATA, DATA, CPU)
    resumed.restore(stored, whole.progress(), 1)
    whole.train_epoch(), resumed.train_epoch()
    torch.testing.assert_close(resumed.snapshot(), whole.snapshot(), atol=0, rtol=0)


def test_warmup_and_clipping_set_the_length_of_each_sgd_step():
    settings = Settings(
        optimizer="SGD", learning_rate=0.5, warmup_epochs=4, clip_norm=0.1, epochs=6
    )
    training, lengths = Training(settings, DATA, DATA, CPU), []
    before = torch.cat([weight.detach().flatten() for weight in training.parameters()])
    for _ in training.epochs():
        after = torch.cat([weight.detach().flatten() for weight in training.parameters()])
        lengths.append((after - before).norm().item())
        before = after
    assert lengths == pytest.approx([0.05 * f for f in (0.25, 0.5, 0.75, 1, 1, 1)], rel=1e-3)


def test_the_trace_averages_each_loss_over_the_steps_that_have_it():
    settings = Settings(objective="wgan", encoder="none", critic_steps=2, batch_size=6)
    training, seen = Training(settings, DATA, DATA, CPU), []
    loss = training.objective.loss
    training.objective.loss = lambda images: seen.append(loss(images)) or seen[-1]
    training.train_epoch(), training.train_epoch()
    assert len(seen) == 4
    assert training.measure()["loss"] == pytest.approx((seen[2] + seen[3]).item() / 2)


def test_flip_and_shift_match_numpy_and_reach_every_offset():
    image = np.random.default_rng(0).random((3, 5, 7), np.float32)
    padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), "edge")
    crops = {padded[:, y : y + 5, x : x + 7].tobytes() for y in range(5) for x in range(5)}
    torch.manual_seed(0)
    batch = torch.tensor(image).expand(400, -1, -1, -1)
    assert {one.numpy().tobytes() for one in augmentations.shift(batch, 2)} == crops
    flips = {one.numpy().tobytes() for one in augmentations.flip(batch)}
    assert flips == {image.tobytes(), image[..., ::-1].tobytes()}


def test_augmentation_changes_training_but_not_the_test_images(own):
    plain, noisy = (Training(Settings(augment=a), DATA, DATA, CPU) for a in ([], f"{own}:noise"))
    assert plain.measure() == noisy.measure()
    assert plain.step(DATA, True) != noisy.step(DATA, True)


def test_a_users_objective_trains_its_own_parameters_on_the_batchs_labels(own):
    labels = torch.tensor(IMAGES[:, 0, :, :8].sum((1, 2)) > IMAGES[:, 0, :, 8:].sum((1, 2))).long()
    settings = Settings(objective={"name": f"{own}:Guided", "strength": 5}, batch_size=6, epochs=8)
    training = Training(settings, DATA, DATA, CPU, labels=labels)
    initial = copy.deepcopy(training.objective.head)
    list(training.epochs())
    assert not torch.equal(initial.weight, training.objective.head.weight)
    guesses = training.objective.head(training.model.encode(DATA)).argmax(1)
    assert (guesses == labels).float().mean() > 0.85


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("objective", "{}:Guided", "needs a value for strength"),
        ("objective", {"name": "{}:Denoising", "level": 1}, "unexpected keyword argument 'level'"),
        ("objective", "{}:noise", "must be a subclass"),
        ("objective", "{}:Vector", "must be one number"),
        ("objective", "{}:Annealed", "cannot read settings.epochs"),
        ("augment", "{}:crop", "must return images of shape"),
        ("augment", {"name": "{}:noise", "size": 1}, "has no option size"),
        ("optimizer", "adamw", "not one of .*AdamW"),
        ("optimizer", "LBFGS", "LBFGS cannot be used"),
        ("optimizer", {"name": "SGD", "decay": 1}, "decay"),
    ],
)
def test_a_mistake_in_a_part_gives_a_clear_error(tmp_path, own, key, value, message):
    value = {"name": value} if isinstance(value, str) else value
    with pytest.raises(InputError, match=message):
        fit(tmp_path / "run", {key: value | {"name": value["name"].format(own)}})


def test_tf32_is_on_for_the_networks_only_and_a_cpu_records_float32(tmp_path):
    training, seen = Training(Settings(precision="tf32"), DATA, DATA, CPU), []

    def note(*_):
        seen.append(torch.backends.cuda.matmul.allow_tf32)

    training.model.decoder.register_forward_hook(note)
    training.objective.distance = lambda z, **_: note() or z.mean()
    training.train_epoch(), training.measure()
    assert seen == [True, False, False]
    assert fit(tmp_path / "a", {"precision": "tf32"}) == fit(tmp_path / "b", {})
    assert json.loads((tmp_path / "a/run.json").read_text())["precision"] == "float32"


@pytest.mark.end_to_end
def test_compile_captures_whole_networks_once_and_keeps_the_weights_names(tmp_path, monkeypatch):
    graphs, real = [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda f, **o: real(f, backend=backend, fullgraph=True, **o)
    )
    settings = {"network": {"name": "resnet", "width": 2}, "conditional": True}
    fit(tmp_path / "a", settings | {"compile": True}), fit(tmp_path / "b", settings)
    assert len(graphs) == 2
    samples = (load_run(tmp_path / n).sample(4, generator=torch.manual_seed(0)) for n in "ab")
    torch.testing.assert_close(*samples, atol=0.01, rtol=0)


def test_each_new_kind_of_step_needs_its_own_graph_check():
    changes = [{}, {"augment": "flip"}, {"augment": "shift"}, {"optimizer": "AdamW"}]
    changes += [{"clip_norm": 1}, {"conditional": True}, {"compile": True}, {"precision": "tf32"}]
    assert len({graph_checks.kind_of(Settings(**one), {}) for one in changes}) == len(changes)


def test_a_batch_that_cannot_fit_is_refused_with_a_size_that_does(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("", (), {"available": 10**5}))
    with pytest.raises(InputError, match="set batch_size to 2"):
        fit(tmp_path, {"network": {"name": "resnet", "width": 2}})
