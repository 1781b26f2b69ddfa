"""Finished work survives mistakes, copies and upgrades, and comes back without training."""

import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import time
from functools import partial

import numpy as np
import pytest
from support import ENVIRONMENT, REPOSITORY, pdf_text

from rsvae import load_run
from rsvae.pipeline.clean import sizes

RUNS = "results/old/runs/blobs"
FILES = ("run.json", "trace.csv", "weights.safetensors")


def snakemake(project, *arguments, config=(), **options):
    changes = ["--config", *config] if config else []
    return project.run(
        "snakemake", *arguments, "-c2", "--configfile", "old.yaml", *changes, **options
    )


def trained(output):
    return set(re.findall(r"runs/blobs/(\w+)/seed0: epoch", output))


def files_of(folder, model="mine"):
    return {name: (folder / RUNS / model / "seed0" / name).read_bytes() for name in FILES}


def interrupt_training(project, *config):
    """Ctrl-C, once Snakemake has deleted the weights."""
    weights = project.folder / RUNS / "mine/seed0/weights.safetensors"
    command = ["snakemake", weights.relative_to(project.folder), "-c1", "--configfile", "old.yaml"]
    with subprocess.Popen(
        [*command, "--config", *config],
        cwd=project.folder,
        env=ENVIRONMENT | project.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as workflow:
        while weights.exists() and workflow.poll() is None:
            time.sleep(0.05)
        os.killpg(workflow.pid, signal.SIGINT)
        output = workflow.communicate()[0]
    assert not weights.exists(), output
    return output


@pytest.fixture(scope="module")
def upgraded(working_copy):
    """The files that version 0.1 wrote, in a working copy of this version."""
    with tarfile.open(REPOSITORY / "tests/fixtures/release_0.1.tar.xz") as archive:
        archive.extractall(working_copy.folder, filter="data")
    working_copy.released = {
        model: files_of(working_copy.folder, model) for model in ("rs", "mine")
    }
    return working_copy


@pytest.fixture(scope="module")
def kept(upgraded):
    """After an upgrade, a start by mistake, and `rsvae keep`."""
    upgraded.outputs = {
        "status": upgraded.run("rsvae", "status"),
        "plan": snakemake(upgraded, "scores", "--dry-run"),
        "mistake": interrupt_training(upgraded, "seeds=0"),
        "keep": upgraded.run("rsvae", "keep"),
        "after": snakemake(upgraded, "scores"),
    }
    return upgraded


def test_a_released_run_opens_and_once_kept_goes_on(upgraded, cli, monkeypatch):
    monkeypatch.chdir(upgraded.folder)
    assert load_run(f"{RUNS}/rs/seed0").sample(2).shape == (2, 1, 16, 16)
    command = ["train", "--data", "blobs.npy", "--set", "network=small.py:small", "--epochs", 5]
    assert "rsvae keep" in cli(*command, "--out", "runs/alone", ok=False)
    first_epoch = (upgraded.folder / "runs/alone/trace.csv").read_text().splitlines()[1]
    assert cli("keep", "runs/alone") == "Kept runs/alone\n"
    cli(*command, "--out", "runs/alone")
    # The row holds the time that the epoch took, which training it again would change.
    assert (upgraded.folder / "runs/alone/trace.csv").read_text().splitlines()[1] == first_epoch


def test_an_upgrade_is_announced_and_keep_spares_the_training(kept):
    outputs = kept.outputs
    assert "0 of 2 runs scored" in outputs["status"]
    assert outputs["status"].count("outdated") == 2
    assert (
        "Finished runs that will be trained again: 2\n  2 for a change of code" in outputs["plan"]
    )
    assert outputs["mistake"].index("trained again: 1") < outputs["mistake"].index("rule train")
    assert outputs["keep"].count("Kept") == 2
    assert trained(outputs["after"]) == set()
    assert not re.findall("output: .*/(?:features|runs)/.*/rs/", outputs["after"])
    assert "2 of 2 runs scored" in kept.run("rsvae", "status")
    for model, released in kept.released.items():
        now = files_of(kept.folder, model)
        record, old = json.loads(now.pop("run.json")), json.loads(released["run.json"])
        assert now.items() <= released.items()
        codes = np.load(kept.folder / RUNS / model / "seed0/codes.npz")["codes"]
        assert codes.shape[1] == record["latent_dim"]
        assert (record["versions"], record["kept"][0]["key"]) == (old["versions"], old["key"])


def test_a_copy_without_times_links_or_snakemakes_records_reruns_nothing(kept, tmp_path):
    ignored = shutil.ignore_patterns(".snakemake", "checkpoints")
    copy = shutil.copytree(kept.folder, tmp_path / "a {z}", False, ignored, shutil.copyfile)
    for age, path in enumerate(sorted(copy.rglob("*"), reverse=True)):
        os.utime(path, (1e9 + age, 1e9 + age))
    (copy / "small.py").write_text('"""Mine."""\n' + (copy / "small.py").read_text())
    (copy / "blobs.npy").rename(copy / "moved.npy")
    moved = ["dataset_settings={blobs: {source: moved.npy}}"]
    plan = snakemake(kept, "-n", "scores", config=moved, cwd=copy)
    assert set(re.findall(r"rule (\w+):", plan)) == {"experiment", "scores"}
    (copy / "moved.npy").rename(copy / "blobs.npy")
    assert "Nothing to be done" in snakemake(kept, "scores", cwd=copy)


def test_too_many_epochs_and_ctrl_c_lose_nothing(kept):
    before = files_of(kept.folder)
    shutil.rmtree(kept.folder / RUNS / "mine/seed0/checkpoints")
    assert "1 for a change of epochs" in interrupt_training(kept, "epochs=100000")
    output = snakemake(kept, "scores", config=["threads=2"])
    assert trained(output) == set()
    assert "trained again" not in output
    assert files_of(kept.folder) == before


def test_a_diverged_run_is_a_result_and_clean_frees_it_only_when_told(kept):
    before, tables = files_of(kept.folder), kept.folder / "results/old/tables"
    scores = (tables / "scores.csv").read_text()
    wild = ["model_settings={mine: {learning_rate: 1e30}}"]
    snakemake(kept, config=wild)
    assert "1 of 2 runs scored, 1 diverged" in kept.run("rsvae", "status")
    assert "mine & 1 & 5 & diverged" in (tables / "rivals_table.tex").read_text()
    assert "diverged in epoch 1" in (tables.parent / "index.html").read_text()
    assert "mine on blobs (seed 0, epoch 1)" in pdf_text(tables.parent / "paper.pdf")
    assert "Nothing to be done" in snakemake(kept, config=wild)

    assert trained(snakemake(kept, "scores")) == set()
    assert (files_of(kept.folder), (tables / "scores.csv").read_text()) == (before, scores)

    clean = partial(kept.run, "rsvae", "clean")
    versions = partial(os.listdir, kept.folder / RUNS / "mine/seed0/versions")
    assert "TRAINED RUNS" in clean(input="y\nn\n")
    assert len(versions()) == 3
    mine = kept.folder / RUNS / "mine/seed0"
    own = [mine / "my samples/0.png", mine / "edited.safetensors"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    clean("--yes")
    assert all(path.exists() for path in own)
    assert len(versions()) == 1
    assert "nothing unused" in clean()
    assert "Nothing to be done" in snakemake(kept, "scores")


def test_clean_spares_a_run_that_is_outdated_and_not_yet_replaced(kept):
    before, network = files_of(kept.folder), kept.folder / "small.py"
    text = network.read_text()
    network.write_text(text.replace("4", "5"))
    assert "outdated: code (small.py)" in kept.run("rsvae", "status")
    kept.run("rsvae", "clean", "--yes")
    network.write_text(text)
    assert files_of(kept.folder) == before
    assert "2 of 2 runs scored" in kept.run("rsvae", "status")


def test_clean_counts_only_the_space_that_it_frees(tmp_path):
    for name, size in (("twice", 1000), ("also kept", 50)):
        (tmp_path / name).write_bytes(bytes(size))
        (tmp_path / f"{name} linked").hardlink_to(tmp_path / name)
    listed = [tmp_path / name for name in ("twice", "twice linked", "also kept")]
    assert sum(sizes(listed).values()) == 1000
