"""What a run's submission requests from a cluster."""

from types import SimpleNamespace

import numpy as np
import pytest

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.plan import Plan
from rsvae.pipeline.resources import Resources


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("attempt", [1, 4])
def test_three_samplers_and_50000_samples_fit_in_a_day(tmp_path, monkeypatch, device, attempt):
    monkeypatch.chdir(tmp_path)
    changes = [
        "datasets=cifar10",
        "models=rs_sharp",
        "seeds=0",
        "samples=50000",
        f"device={device}",
    ]
    changes += ["samplers=[prior, gmm, reconstruction]", "features=[inception, dinov2]"]
    plan = Plan(Jobs(Experiment.of(schema.load(texts=changes))), tmp_path)
    with (tmp_path / "train.npy").open("wb") as file:
        file.truncate(50_000 * 3 * 32 * 32)
    needs, run = Resources(plan), SimpleNamespace(dataset="cifar10", model="rs_sharp", seed="0")
    (run.key,) = (key for key, job in plan.jobs.items() if job.rule == "train")
    keys = [key for key, job in plan.jobs.items() if job.run and job.rule != "train"]
    others = [needs.minutes(SimpleNamespace(key=key), attempt) for key in keys]
    assert len(others) == 19
    assert min(others) >= 1
    assert (
        needs.training_minutes(run, SimpleNamespace(images="train.npy"), attempt) + sum(others)
        <= 1440
    )


def test_a_length_in_steps_requests_the_same_time_for_a_small_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = schema.load(texts=["datasets=cifar10", "models=rs_large", "seeds=0"])
    plan = Plan(Jobs(Experiment.of(config)), tmp_path)
    run = SimpleNamespace(dataset="cifar10", model="rs_large", seed="0")
    jobs = {job.rule: job for job in plan.jobs.values()}
    run.key, minutes = jobs["train"].folder.name, []
    for count in (2000, 50_000):
        np.lib.format.open_memmap("train.npy", "w+", np.uint8, (count, 3, 32, 32))
        minutes.append(
            Resources(plan).training_minutes(run, SimpleNamespace(images="train.npy"), 1)
        )
    assert minutes[0] == minutes[1] > 60
    assert jobs["memorisation"].settings == {"mirrored": True}
