"""The run folder: what resumes, what does not, and what is never overwritten."""

import errno
import fcntl
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import pandas as pd
import pytest
import torch
from support import blobs

from rsvae import load_run
from rsvae.config.settings import Settings
from rsvae.distances import Energy, cramer_wold, radon_sobolev
from rsvae.training import checkpoints
from rsvae.training.loop import Training
from rsvae.training.runs import train
from rsvae.util import locks
from rsvae.util.errors import InputError

DATA = torch.tensor(blobs(40))


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Trains into tmp_path, and returns the epochs that were really computed."""
    computed, train_epoch = [], Training.train_epoch

    def counted(self, *arguments):
        computed.append(self.epoch + 1)
        train_epoch(self, *arguments)

    def fit(data=DATA, overwrite=False, **settings):
        computed.clear()
        options = {"device": "cpu", "overwrite": overwrite, "checkpoint_seconds": 0}
        train(Settings(**{"epochs": 2} | settings), data.numpy(), DATA.numpy(), tmp_path, **options)
        return list(computed)

    monkeypatch.setattr(Training, "train_epoch", counted)
    return fit


def test_the_trace_holds_the_test_images_distances(fit, tmp_path):
    fit(epochs=12)
    trace = pd.read_csv(tmp_path / "trace.csv")
    assert [*trace.columns] == [
        *("epoch", "reconstruction", "rs", "rs_paper", "sw", "cw", "seconds"),
        *("loss", "loss_penalty", "loss_reconstruction"),
    ]
    assert [*trace.epoch] == [1, 5, 10, 12]
    latents = load_run(tmp_path).encode(DATA)
    expected = (
        radon_sobolev(latents),
        radon_sobolev(latents, kernel=Energy(normal="paper")),
        cramer_wold(latents),
    )
    assert [*trace.iloc[-1][["rs", "rs_paper", "cw"]]] == pytest.approx(
        [*map(float, expected)], abs=1e-6
    )


def test_more_epochs_resume_and_a_finished_run_is_not_trained_again(fit):
    assert [fit(), fit(), fit(epochs=4)] == [[1, 2], [], [3, 4]]


def test_a_cosine_schedule_restarts_when_epochs_change(fit):
    fit(schedule="cosine")
    assert fit(schedule="cosine", epochs=3, overwrite=True) == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"weight": 1}, "weight"),
        ({"seed": 1}, "seed"),
        ({"data": DATA[1:]}, "images"),
        ({"epochs": 1}, "epochs"),
    ],
)
def test_a_finished_run_needs_overwrite_and_can_be_restored(fit, tmp_path, change, named):
    fit()
    weights = (tmp_path / "weights.safetensors").read_bytes()
    with pytest.raises(InputError, match=f"differs in {named}:.*--overwrite"):
        fit(**change)
    assert fit(**change, overwrite=True)[0] == 1
    assert fit(overwrite=True) == []
    assert (tmp_path / "weights.safetensors").read_bytes() == weights


def test_restoring_earlier_settings_keeps_the_original_provenance(fit, tmp_path, monkeypatch):
    fit()
    before = {name: (tmp_path / name).read_bytes() for name in ("run.json", "trace.csv")}
    monkeypatch.setattr(torch, "get_num_threads", lambda: 99)
    assert [fit(), fit(epochs=4), fit(overwrite=True)] == [[], [3, 4], []]
    assert before == {name: (tmp_path / name).read_bytes() for name in before}


def test_a_new_setting_at_its_default_resumes_but_a_new_default_does_not(fit, tmp_path):
    def edit(change):
        for path in [tmp_path / "run.json", *tmp_path.glob("checkpoints/*.json")]:
            record = json.loads(path.read_text())
            change(record["settings"])
            path.write_text(json.dumps(record))

    fit()
    edit(lambda settings: settings.pop("beta2"))
    assert [fit(), fit(epochs=3)] == [[], [3]]
    edit(lambda settings: settings.update(beta2=0.5))
    with pytest.raises(InputError, match="differs in beta2"):
        fit(epochs=3)


@pytest.mark.parametrize(
    ("imports", "helper"),
    [
        ("from helper import power", "helper.py"),
        ("from tools.powers import power", "tools/powers.py"),
        ("from .helper import power", "helper.py"),
    ],
)
def test_a_module_beside_the_users_file_is_imported_and_hashed(fit, tmp_path, imports, helper):
    folder = tmp_path / "mine"
    (folder / "tools").mkdir(parents=True)
    if imports.startswith("from ."):
        (folder / "__init__.py").touch()
    (folder / "loss.py").write_text(f"{imports}\ndef pull(z): return (z**power).mean()")
    weights = []
    for text, trained in (("power = 2", [1, 2]), ("power = 2  # Even.", []), ("power = 4", [1, 2])):
        (folder / helper).write_text(text)
        assert fit(penalty=f"{folder}/loss.py:pull", overwrite=True) == trained
        weights.append((tmp_path / "weights.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_changed_code_is_not_resumed(fit, tmp_path):
    file = tmp_path / "loss.py"
    file.write_text("def pull(z): return z.square().mean()")
    fit(penalty=f"{file}:pull")
    file.write_text("def pull(z): return z.abs().mean()")
    with pytest.raises(InputError, match="differs in code"):
        fit(penalty=f"{file}:pull")
    assert fit(penalty=f"{file}:pull", overwrite=True) == [1, 2]


def test_nan_stops_names_the_epoch_and_keeps_the_last_good_checkpoint(fit, tmp_path):
    file = tmp_path / "loss.py"
    file.write_text("factors = [1, 1, float('nan')]\ndef pull(z): return z.mean() * factors.pop(0)")
    with pytest.raises(InputError, match="NaN or infinite in epoch 3"):
        fit(penalty=f"{file}:pull", epochs=9)
    assert [*map(checkpoints.epoch_of, checkpoints.saved(tmp_path, "*", 9))] == [2]
    assert not (tmp_path / "run.json").exists()


@pytest.mark.end_to_end
def test_two_live_writers_are_refused_and_a_killed_one_on_another_node_is_not(
    fit, tmp_path, monkeypatch
):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "as on Lustre")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
    with locks.lease(tmp_path / ".lease"):
        marker = (tmp_path / ".lease").read_text()
        with ThreadPoolExecutor() as other, pytest.raises(InputError, match="another process"):
            other.submit(fit).result()
    assert socket.gethostname() in marker
    (tmp_path / ".lease").write_text(marker.replace(socket.gethostname(), "another-node"))
    assert fit() == [1, 2]


def test_sigterm_in_mid_epoch_writes_the_last_whole_one(tmp_path):
    (tmp_path / "loss.py").write_text(
        "import os\nsteps = []\ndef pull(z):\n    steps.append(1)\n"
        "    if len(steps) == 14 and 'STOP' in os.environ: os.kill(os.getpid(), 15)\n"
        "    return z.square().mean()"
    )
    settings = Settings(penalty=f"{tmp_path}/loss.py:pull", batch_size=10, epochs=6)
    whole, parts = (
        partial(train, settings, DATA.numpy(), DATA.numpy(), tmp_path / n) for n in "ab"
    )
    with mock.patch.dict(os.environ, STOP=""), pytest.raises(SystemExit, match="143"):
        parts()
    assert [*map(checkpoints.epoch_of, checkpoints.saved(tmp_path / "b", "*", 9))] == [3]
    parts(), whole()
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in "ab"}) == 1


def test_loading_an_untrusted_run_executes_no_code(fit, tmp_path):
    fit()
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    record, reference = json.loads((tmp_path / "run.json").read_text()), f"{tmp_path}/theirs.py:f"
    record["settings"] |= {"penalty": {"name": reference}, "cost": reference}
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert load_run(tmp_path).sample(1).shape == (1, 1, 16, 16)
    record["settings"]["network"] = reference
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="a copy that you trust"):
        load_run(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("weights.safetensors", "cut", "damaged"),
        ("run.json", "{", "damaged"),
        ("run.json", '{"format_version": 99}', "newer rsvae"),
    ],
)
def test_a_damaged_run_gives_a_clear_error(fit, tmp_path, name, content, cause):
    fit()
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        load_run(tmp_path)


@pytest.mark.parametrize(
    ("key", "code", "cause"),
    [
        ("penalty", "def f(z): return z.sum(1)", "one number"),
        ("penalty", "def f(z): return z.sum().item()", "one number"),
        ("cost", "def f(a, b): return (a - b).sum()", "one cost for each image"),
        ("network", "def f(s, n): return nn.Flatten(), nn.Linear(n, 256)", "an image of shape"),
        (
            "network",
            "def f(s, n): return nn.Flatten(), nn.Sequential(nn.Linear(n, 256), nn.Sigmoid(), nn.Unflatten(1, s))",  # noqa: E501
            "end in logits",
        ),
    ],
)
def test_a_users_function_with_a_wrong_output_gives_a_clear_error(fit, tmp_path, key, code, cause):
    (tmp_path / "mine.py").write_text(f"from torch import nn\n{code}")
    with pytest.raises(InputError, match=f"mine.py:f.*{cause}"):
        fit(**{key: f"{tmp_path}/mine.py:f"})
