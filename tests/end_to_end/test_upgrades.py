"""Results that earlier releases wrote open whole, and go on after `rsvae keep`."""

import json
import tarfile

import pytest
import safetensors.numpy
from support import REPOSITORY, Project, planned_runs, rules, run, trained_runs

from rsvae import load_results, load_run

RUNS = "results/old/runs/blobs"


def written_by(commit, folder):
    """Return a working copy of this version that holds the files which that commit wrote."""
    run("rsvae", "init", folder)
    with tarfile.open(REPOSITORY / f"tests/fixtures/release_{commit}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Project(folder, "old.yaml")


def contents(project, *names):
    return [(project / name).read_bytes() for name in names]


def assert_same_weights(first, second):
    first, second = (
        safetensors.numpy.load_file(f / "weights.safetensors") for f in (first, second)
    )
    assert first.keys() == second.keys()
    for name, tensor in first.items():
        assert tensor == pytest.approx(second[name], abs=1e-5)


def test_finished_runs_of_6b92acc_are_kept(tmp_path):
    project = written_by("6b92acc", tmp_path)
    names = [
        f"{RUNS}/{m}/seed0/{f}"
        for m in ("rs", "mine")
        for f in ("weights.safetensors", "trace.csv")
    ]
    released, record = contents(project, *names), (project / RUNS / "rs/seed0/run.json").read_text()
    assert load_run(project / RUNS / "rs/seed0").sample(2).shape == (2, 1, 16, 16)
    assert project.run("rsvae", "status").count("outdated: code") == 2
    assert "trained again: 2\n  2 for a change of code" in project.snakemake("-n", "scores")
    assert project.run("rsvae", "keep").count("Kept") == 2

    assert "train" not in rules(project.snakemake("scores"))
    assert "2 of 2 runs scored" in project.run("rsvae", "status")
    assert contents(project, *names) == released
    old, new = json.loads(record), json.loads((project / RUNS / "rs/seed0/run.json").read_text())
    assert (new["versions"], new["kept"][0]["key"]) == (old["versions"], old["key"])
    assert record in [
        path.read_text() for path in (project / RUNS).glob("rs/*/versions/*/run.json")
    ]


def test_a_run_that_6b92acc_trained_alone_gets_more_epochs(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(written_by("6b92acc", tmp_path).folder)
    command = ["train", "--data", "blobs.npy", "--set", "network=small.py:small", "--epochs", 5]
    assert "rsvae keep" in cli(*command, "--out", "runs/alone", ok=False)
    first_epoch = (tmp_path / "runs/alone/trace.csv").read_text().splitlines()[1]
    assert cli("keep", "runs/alone") == "Kept runs/alone\n"
    cli(*command, "--out", "runs/alone")
    # The row holds the time that the epoch took, which training it again would change.
    assert (tmp_path / "runs/alone/trace.csv").read_text().splitlines()[1].rstrip(
        ","
    ) == first_epoch


def test_results_and_checkpoints_of_121d102_are_kept(tmp_path):
    """`mine` has a version in use and a later, abandoned one. `unfinished` stopped at epoch 3."""
    project = written_by("121d102", tmp_path)
    names = [f"{RUNS}/mine/seed0/{name}" for name in ("weights.safetensors", "gmm_samples.npy")]
    names.append("results/old/features/classifier/blobs/mine/seed0.safetensors")
    released = contents(project, *names)
    plan = project.snakemake("-n", "scores")
    assert planned_runs(plan) == {"blobs/mine/seed0", "blobs/unfinished/seed0"}
    assert "2 for a change of code" in plan
    kept = project.run("rsvae", "keep").splitlines()
    assert {f"Kept {RUNS}/{model}/seed0" for model in ("mine", "unfinished")} <= {*kept}
    assert f"Kept {names[-1]}" in kept

    output = project.snakemake("scores")
    assert trained_runs(output) == {"blobs/unfinished/seed0"}
    assert "resuming after epoch 3" in output
    assert not {"classifier", "test_features", "baseline_features"} & rules(output)
    assert (output.count("localrule samples:"), output.count("localrule features:")) == (2, 2)
    assert contents(project, *names) == released
    assert_same_weights(project / RUNS / "unfinished/seed0", project / "runs/uninterrupted")
    assert len(load_results(project / "results/old").runs()) == 2

    project.run("rsvae", "clean", "--yes")
    assert contents(project, *names) == released
    assert "Nothing to be done" in project.snakemake("scores")


def test_a_run_that_121d102_left_unfinished_resumes(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(written_by("121d102", tmp_path).folder)
    assert cli("keep", "runs/unfinished") == "Kept runs/unfinished\n"
    options = "--data", "blobs.npy", "--config", "old.yaml", "--model", "unfinished", "--epochs", 5
    cli("train", *options, "--out", "runs/unfinished")
    assert_same_weights(tmp_path / "runs/unfinished", tmp_path / "runs/uninterrupted")
    (released,) = tmp_path.glob("runs/unfinished/checkpoints/69d0*-3.safetensors")
    with safetensors.safe_open(released, "np") as checkpoint:
        seconds = json.loads(checkpoint.metadata()["state"])["trace"][0]["seconds"]
    assert (tmp_path / "runs/unfinished/trace.csv").read_text().split()[1].split(",")[6] == str(
        seconds
    )
