"""The model `rs_author`. Random weights stand in for the author's, except in the last test."""

import hashlib
import os
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import blobs

from rsvae import load_run
from rsvae.config import registry, schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths, Run
from rsvae.data import load_images
from rsvae.pipeline import status, steps, versions
from rsvae.pipeline.jobs import Jobs
from rsvae.training.author_weights import DECODER, ENCODER, import_weights
from rsvae.util import files
from rsvae.util.downloads import find
from rsvae.util.errors import InputError

SETTINGS = schema.load().settings("mnist", "rs_author")
DATA_DIRS = [Path(name) for name in os.environ.get("RSVAE_TEST_DATA_DIRS", "").split(":") if name]


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    random, found = np.random.default_rng(0), {}
    widths = pairwise([784, 200, 200, 200, 8, 200, 200, 200, 784])
    for name, shape in zip((*ENCODER, *DECODER), widths, strict=True):
        found[f"{name}/kernel:0"] = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        found[f"{name}/bias:0"] = random.normal(0, 0.1, shape[1]).astype(np.float32)
    content = pickle.dumps(found)
    (tmp_path / "mnist_encoder_decoder_weights.pkl").write_bytes(content)
    monkeypatch.setitem(
        registry.AUTHOR_FILES, "mnist", ("mnist", hashlib.sha256(content).hexdigest())
    )
    return found


def test_the_workflow_makes_a_run_that_computes_what_the_arrays_do(arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = ["datasets=mnist", "models=rs_author", "features=classifier", f"data_dirs={tmp_path}"]
    experiment = Experiment(schema.load(texts=texts), Paths(tmp_path / "results"))
    paths, images, jobs = experiment.paths, blobs(20, (1, 28, 28)), Jobs(experiment)
    (train,), data = jobs.train.values(), jobs.data["mnist"]
    summary = {"read": {"line": ""}, "shape": [1, 28, 28], "data_sha256": "", "labels_sha256": ""}
    files.write_json(data.files["summary"], summary)
    for role in ("images", "test_images", "labels", "test_labels"):
        np.save(data.files[role], images)
    versions.finish(data, {})
    for job in (train.inputs["file"].job, train):
        inputs = {role: source.path for role, source in job.inputs.items()}
        steps.run(job, inputs | job.files, job.settings)
    versions.put_in_use(train, paths)

    values = pixels = images.reshape(20, -1) / 255
    for name in (*ENCODER, *DECODER):
        values = values @ arrays[f"{name}/kernel:0"] + arrays[f"{name}/bias:0"]
        values = values if "utput" in name else np.maximum(values, 0)
    (run,) = experiment.runs()
    rebuilt = load_run(paths.run(run)).reconstruct(images).flatten(1)
    np.testing.assert_allclose(rebuilt, expit(values), atol=1e-5)
    (error,) = pd.read_csv(paths.trace(run)).reconstruction
    assert error == pytest.approx(np.square(expit(values) - pixels).sum(1).mean(), rel=1e-5)
    assert status.states(jobs) == {Run("mnist", "rs_author", 0): (500, "trained")}


def test_another_pickle_is_never_opened(tmp_path, monkeypatch):
    (tmp_path / "other.pkl").write_bytes(pickle.dumps({}))
    monkeypatch.delattr(pickle, "loads")
    with pytest.raises(InputError, match="not a file that the author published"):
        import_weights(SETTINGS, blobs(4), blobs(4), tmp_path / "run", tmp_path / "other.pkl")


@pytest.mark.parametrize(
    ("change", "datasets"),
    [
        ("seeds=[3, 4]", ["mnist", "fashion_mnist"]),
        ("epochs=5", ["mnist", "fashion_mnist"]),
        ("dataset_settings={mnist: {latent_dim: 2}}", ["fashion_mnist"]),
        ("dataset_settings={fashion_mnist: {holdout: 100}}", ["mnist"]),
        ("training={weight: 10}", []),
    ],
)
def test_the_row_is_there_only_for_the_papers_images_and_settings(change, datasets):
    experiment = Experiment.of(schema.load(texts=[change]))
    assert experiment.runs(None, "rs_author") == [Run(name, "rs_author", 0) for name in datasets]


def test_the_train_command_refuses_the_authors_weights(cli):
    command = "train", "--data", "mnist", "--model", "rs_author", "--out", "run"
    assert "is not trained" in cli(*command, ok=False)


@pytest.mark.skipif(
    not find(registry.author_download("mnist"), DATA_DIRS), reason="needs the real file"
)
def test_the_real_network_reconstructs_as_well_as_the_paper_says(tmp_path):
    images = load_images("mnist:test", data_dirs=DATA_DIRS).numpy()
    import_weights(
        SETTINGS, images, images, tmp_path, find(registry.author_download("mnist"), DATA_DIRS)
    )
    assert pd.read_csv(tmp_path / "trace.csv").reconstruction[0] == pytest.approx(11.5, rel=0.05)
