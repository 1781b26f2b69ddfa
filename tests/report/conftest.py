"""Experiments whose result files have chosen values."""

import shutil
from pathlib import Path

import pytest
from made_up import STUDY_FID, write_results

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import RESULTS, Paths
from rsvae.pipeline import commands
from rsvae.studies import STUDIES, distance_costs
from rsvae.util import devices, runtime
from rsvae.util.loading import load

CHANGES = r"""
title: 100% \input{x} & <b>
authors: [A_1, "B #2"]
seeds: [0, 1, 2]
features: [inception]
model_settings:
  mine:
    colour: teal
    penalty: {name: "a.py:pull", note: "$x_数"}
    grid: {weight: [100, 10], latent_dim: [8, 16]}
"""


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distance_costs, "DIMENSIONS", (2, 4))
        patch.setattr(runtime, "prepare", devices.choose)
        for name in STUDIES:
            load(f"rsvae.studies.{name}:run")().to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture
def made_up(tmp_path, studies):
    """An experiment on MNIST with made-up files. `fid` and `curves` are by model."""

    def make(
        fid, curves=None, presets=(), folder="made up", images="hash", weights="ab", **changes
    ):
        values = schema.load(*presets).model_dump(exclude_unset=True)
        values |= {"datasets": ["mnist"], "models": [*fid], "seeds": [0]} | changes
        experiment = Experiment(schema.parse(values), Paths(tmp_path / folder))
        shutil.copytree(studies, experiment.paths.root / "studies")
        write_results(experiment, fid, curves, images, weights)
        return experiment

    return make


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands.init(tmp_path, "study")
    Path("changes.yaml").write_text(CHANGES)

    def load(*texts):
        loaded = schema.load(Path("changes.yaml"), base=Path("config.yaml"), texts=texts)
        experiment = Experiment(loaded, Paths(RESULTS / "study"))
        write_results(experiment, STUDY_FID)
        experiment.save(experiment.paths.experiment())
        return experiment

    return load
