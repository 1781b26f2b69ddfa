"""What runs again after a change, and that no result is ever stale, mixed or lost."""

import csv
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from support import ENVIRONMENT, Project, blobs, planned_runs, rules, run, trained_runs

import rsvae

RUN = "results/s/runs/t/mine/seed0"
LOSS = """import os, time

def mine(codes):
    while os.path.exists("hold"):
        os.makedirs("holding", exist_ok=True)
        time.sleep(0.05)
    return 1.0 * codes.square().mean()
"""
NETWORK = """from torch import nn

def net(shape, latent_dim):
    trunk = nn.Sequential(nn.Flatten(), nn.Linear(256, 8))
    layers = nn.Linear(latent_dim, 8), nn.ReLU(), nn.Linear(8, 256)
    return trunk, nn.Sequential(*layers, nn.Unflatten(1, shape))
"""
CONFIG = """
experiment: s
reproduction: false
device: cpu
datasets: [t]
models: [mine]
seeds: [0]
epochs: 3
samples: 8
features: [classifier]
dataset_settings: {t: {source: tiny.npz}}
model_settings: {mine: {penalty: "losses.py:mine", network: "nets.py:net", weight: 10}}
"""


def save_images(project, labels=(0, 1), seed=0):
    images = blobs(24, seed=seed)
    y = np.resize(labels, 24)
    np.savez(
        project / "tiny.npz", x_train=images[:16], y_train=y[:16], x_test=images[16:], y_test=y[16:]
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"), "config.yaml")
    run("rsvae", "init", project.folder, "--template", "study")
    for name, text in (("losses.py", LOSS), ("nets.py", NETWORK), ("config.yaml", CONFIG)):
        (project / name).write_text(text)
    save_images(project)
    project.snakemake("scores")
    return project


@pytest.fixture
def study(finished, tmp_path):
    """A private copy of a finished study of one run."""
    return finished.copy(tmp_path / "study")


def errors(project):
    rows = csv.DictReader((project / "results/s/tables/scores.csv").read_text().splitlines())
    return [row["value"] for row in rows if row["metric"] == "test_error"]


def weights(project):
    return (project / RUN / "weights.safetensors").read_bytes()


def snapshot_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def while_training(project, action, *arguments, config=()):
    """Start the workflow, act while its first run is held in training, and return how it ended."""
    (project / "hold").touch()
    with subprocess.Popen(
        project.command(*arguments, config=config),
        cwd=project.folder,
        env=ENVIRONMENT | (project.env or {}),
        stdout=(project / "log").open("w"),
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as workflow:
        while not (project / "holding").exists():
            assert workflow.poll() is None, (project / "log").read_text()
            time.sleep(0.05)
        action(workflow)
        (project / "hold").unlink()
    (project / "holding").rmdir()
    return workflow.returncode, (project / "log").read_text()


def interrupt(workflow):
    os.killpg(workflow.pid, signal.SIGINT)
    workflow.wait()


def test_a_copy_without_times_links_or_snakemakes_records_reruns_nothing(finished, tmp_path):
    ignored = shutil.ignore_patterns(".snakemake", "checkpoints")
    folder = shutil.copytree(finished.folder, tmp_path / "a {z}", False, ignored, shutil.copyfile)
    copy = Project(folder, "config.yaml")
    for age, path in enumerate(sorted(folder.rglob("*"), reverse=True)):
        os.utime(path, (1e9 + age, 1e9 + age))
    copy.edit("nets.py", "from torch", '"""Mine."""\nfrom torch')
    assert "Nothing to be done" in copy.snakemake("scores")
    (copy / "tiny.npz").rename(copy / "moved.npz")
    copy.edit("config.yaml", "tiny.npz", "moved.npz")
    assert rules(copy.snakemake("-n", "scores")) == {"experiment", "scores"}


def test_planning_writes_no_result_and_says_what_will_happen(study):
    before = snapshot_of(study / "results")
    save_images(study, labels=(0, 1, 2))
    plan = study.snakemake("-n", "scores")
    assert not {"train", "samples"} & rules(plan)
    assert {"data", "latents", "classifier"} <= rules(plan)
    assert "trained again" not in plan
    save_images(study, seed=1)
    assert "1 for a change of images" in study.snakemake("-n", "scores")
    assert snapshot_of(study / "results") == before


def test_stored_files_are_read_only_and_the_runs_own_are_copies(study):
    assert not (study / RUN / "samples.npy").stat().st_mode & 0o222
    trained = weights(study)
    (study / RUN / "weights.safetensors").write_bytes(b"mine")
    assert rules(study.snakemake("scores")) == {"experiment", "scores"}
    assert weights(study) == trained


def test_going_back_runs_local_jobs_only_and_keep_takes_the_version_in_use(study):
    first = errors(study)
    study.edit("losses.py", "1.0 *", "-500.0 *")
    assert "1 for a change of code (losses.py)" in study.snakemake("scores")
    assert errors(study) != first
    study.edit("losses.py", "-500.0 *", "1.0 *")
    assert rules(study.snakemake("scores")) == {"experiment", "scores"}
    assert errors(study) == first

    study.edit("losses.py", "codes", "z")
    study.snakemake("-n", "scores")
    assert study.run("rsvae", "keep") == f"Kept {RUN}\n"
    assert rules(study.snakemake("scores")) == {"scores"}
    assert errors(study) == first


def test_keep_takes_only_what_the_last_plan_announced(study):
    shutil.copytree(study / "results/s", study / "results/other", symlinks=True)
    study.edit("results/other/experiment.json", '"s"', '"other"')
    study.edit("losses.py", "codes", "z")
    study.snakemake("-n", "scores", config=["experiment=other"])
    study.snakemake("-n", "scores")
    study.edit("losses.py", "1.0 *", "2.0 *")
    assert "Kept nothing" in study.run("rsvae", "keep")
    study.edit("losses.py", "2.0 *", "1.0 *")
    assert study.run("rsvae", "keep") == f"Kept {RUN}\n"


def test_forcerun_undoes_a_mistaken_keep(study):
    first = errors(study)
    study.edit("losses.py", "1.0 *", "-500.0 *")
    study.snakemake("-n", "scores")
    study.run("rsvae", "keep")
    while_training(study, interrupt, "scores", "--forcerun", "train")
    output = study.snakemake("scores")
    assert {"classifier", "features"} & rules(output)
    assert trained_runs(output) == {"t/mine/seed0"}
    assert "resuming" not in output
    assert errors(study) != first
    assert "Nothing to be done" in study.snakemake("scores")


def test_keep_works_after_a_start_by_mistake_and_sees_newly_opened_files(study):
    trained = weights(study)
    (study / "scale.txt").write_text("1.0")
    study.edit("losses.py", "1.0 *", "float(open('scale.txt').read()) *")
    options = "--config", "config.yaml", "--model", "mine", "--epochs", "1", "--out", "short"
    study.run("rsvae", "train", "--data", "t", *options)
    shutil.copytree(study / "short/checkpoints", study / RUN / "checkpoints", dirs_exist_ok=True)
    assert "1 for a change of code" in study.snakemake("-n", "scores")
    assert study.run("rsvae", "keep") == f"Kept {RUN}\n"
    assert "train" not in rules(study.snakemake("-n", "scores"))
    assert weights(study) == trained
    (study / "scale.txt").write_text("-500.0")
    assert "code (scale.txt)" in study.snakemake("-n", "scores")


def test_deleted_stored_files_are_made_again_with_all_that_depends_on_their_content(study):
    for pattern in ("data/t/*/train.npy", "networks/t/classifier/*/receipt.json"):
        next((study / "results/s/store").glob(pattern)).unlink()
    planned = rules(study.snakemake("-n", "scores"))
    assert {"data", "classifier", "test_features", "features", "score"} <= planned
    assert not {"train", "samples"} & planned


def test_keep_asks_which_version_when_a_later_one_is_unfinished(study):
    trained = weights(study)
    study.edit("losses.py", "1.0 *", "-500.0 *")

    def interrupt_after_a_checkpoint(workflow):
        (study / "hold").unlink()
        while len([*(study / RUN).glob("checkpoints/*.safetensors")]) < 2:
            time.sleep(0.05)
        interrupt(workflow)
        (study / "hold").touch()

    endless = ["epochs=1000000"]
    while_training(study, interrupt_after_a_checkpoint, "scores", config=endless)
    assert weights(study) == trained
    study.edit("losses.py", "codes", "z")
    study.snakemake("-n", "scores", config=endless)
    assert "--finished or --unfinished" in study.run("rsvae", "keep", ok=False)
    study.run("rsvae", "keep", "--unfinished")
    assert "last checkpoint" in study.run("rsvae", "status")


def test_more_epochs_resume_and_ctrl_c_loses_nothing(study):
    trained = weights(study)
    _, output = while_training(study, interrupt, "scores", config=["epochs=5"])
    assert "trained again" not in output
    assert weights(study) == trained
    assert "resuming after epoch 3" in study.snakemake("scores", config=["epochs=5"])


def test_edits_while_jobs_run_change_none_of_them(study, tmp_path):
    untouched, seeds = study.copy(tmp_path / "untouched"), ["seeds=[1, 2]"]
    package = shutil.copytree(rsvae.__path__[0], tmp_path / "packages/rsvae")
    study.env = {"PYTHONPATH": str(package.parent)}

    def edit(workflow):
        study.edit("losses.py", "1.0 *", "-500.0 *")
        study.edit("nets.py", "ReLU", "Tanh")
        (study / "config.yaml").write_text("broken: [")
        (package / "evaluation/samples.py").write_text("raise SystemExit(1)")

    status, output = while_training(study, edit, "scores", config=seeds)
    assert status == 0, output
    untouched.snakemake("scores", config=seeds)
    tables = (project / "results/s/tables/scores.csv" for project in (study, untouched))
    assert len({table.read_text() for table in tables}) == 1


def test_what_a_loss_imports_and_opens_counts(study):
    (study / "lib").mkdir()
    (study / "lib/helper.py").write_text("SCALE = 1.0\n")
    (study / "shift.txt").write_text("0")
    imports = "import sys\nsys.path.insert(0, 'lib')\nfrom helper import SCALE\n\ndef mine"
    study.edit("losses.py", "def mine", imports)
    study.edit("losses.py", "1.0 * codes", "SCALE * (codes - float(open('shift.txt').read()))")
    study.snakemake("scores")
    study.edit("lib/helper.py", "1.0", "2.0")
    assert "a change of code (lib/helper.py)" in study.snakemake("-n", "scores")
    study.edit("lib/helper.py", "2.0", "1.0  # As before.")
    assert "Nothing to be done" in study.snakemake("-n", "scores")

    (study / "shift.txt").write_text("1")
    status, output = while_training(
        study, lambda _: (study / "shift.txt").write_text("2"), "scores"
    )
    assert "a change of code (shift.txt)" in output
    assert status != 0
    assert "shift.txt changed after snakemake started" in output


def test_a_file_that_a_script_opens_counts(study):
    with (study / "paper/discussion.tex").open("a") as file:
        file.write(r"\resultnumber{base}")
    (study / "scripts").mkdir()
    (study / "scripts/base.py").write_text("def make(results): return int(open('b.txt').read())")
    for value in ("41", "99"):
        (study / "b.txt").write_text(value)
        study.snakemake("number_base")
        assert (study / "results/s/numbers/base.txt").read_text() == f"{value}\n"
    assert "Nothing to be done" in study.snakemake("number_base")


def test_a_users_rule_reruns_when_its_command_or_a_result_changes(study):
    with (study / "Snakefile").open("a") as file:
        file.write(f"""
rule last:
    input: "{RUN}/trace.csv"
    output: "last.txt"
    shell: "tail -1 {{input}} | cut -d, -f1 > {{output}}"
""")
    study.snakemake("last", config=["epochs=4"])
    assert (study / "last.txt").read_text() == "4\n"
    assert "train" not in rules(study.snakemake("last"))
    assert (study / "last.txt").read_text() == "3\n"
    study.edit("Snakefile", "tail", "head")
    assert rules(study.snakemake("last")) == {"last"}
    assert (study / "last.txt").read_text() == "epoch\n"


def test_a_run_that_was_copied_in_is_not_trained_again(study):
    other = study / RUN.replace("results/s", "results/other")
    other.mkdir(parents=True)
    for name in ("run.json", "trace.csv", "weights.safetensors"):
        shutil.copy(study / RUN / name, other)
    output = study.snakemake("traces", config=["experiment=other"])
    assert planned_runs(output) == {"t/mine/seed0"}
    assert not trained_runs(output)


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
def test_score_epochs_scores_one_training_at_each_epoch(study, schedule):
    study.edit(
        "config.yaml", "weight: 10", f"weight: 1, schedule: {schedule}, score_epochs: [1, 2]"
    )
    output = study.snakemake("scores_by_epoch")
    assert re.findall(r"resuming after epoch (\d)", output) == ["1", "2"]
    scores = sorted((study / "results/s/scores/classifier/t/mine").rglob("*.json"))
    assert [path.stem for path in scores] == ["epoch1", "epoch2", "seed0"]
    assert len({path.read_text() for path in scores}) == 3

    study.edit("losses.py", "codes", "z")
    study.snakemake("-n", "scores_by_epoch")
    study.run("rsvae", "keep")
    study.run("rsvae", "clean", "--yes")
    assert rules(study.snakemake("-n", "scores_by_epoch_csv")) == {"scores_by_epoch_csv"}
    in_stages = weights(study)
    study.edit("config.yaml", ", score_epochs: [1, 2]", "")
    study.snakemake(f"{RUN}/run.json", "--forcerun", "train")
    assert weights(study) == in_stages


def test_a_diverged_run_is_a_result(study):
    wild = ["model_settings={mine: {learning_rate: 1e30}}"]
    study.snakemake("models_table", "index", config=wild)
    assert "0 of 1 runs scored, 1 diverged" in study.run("rsvae", "status")
    assert "diverged" in (study / "results/s/tables/models_table.tex").read_text()
    assert "diverged in epoch" in (study / "results/s/index.html").read_text()
    assert "Nothing to be done" in study.snakemake("index", config=wild)


def test_clean_deletes_only_versions_that_nothing_uses(study):
    def versions():
        return len([*study.folder.glob("results/s/runs/t/mine/*/versions/*/run.json")])

    study.snakemake(f"{RUN}/run.json", config=["model_settings={mine: {weight: 1}}"])
    unused = max((study / RUN).glob("versions/*"), key=lambda path: path.stat().st_mtime)
    # Seed 0 is in use with 4 epochs, and config.yaml asks for 3. Seed 1 is in use too.
    records = (f"results/s/runs/t/mine/seed{seed}/run.json" for seed in (0, 1))
    study.snakemake(*records, config=["seeds=[0, 1]", "epochs=4"])
    study.snakemake("-n", "traces", config=["seeds=0", "epochs=4"])
    own = [study / "results/s/runs/t/notes/todo.txt", study / RUN / "checkpoints/best.safetensors"]
    own += [unused / "notes.txt", study / "results/s/features/mine.safetensors"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert "TRAINED RUNS" in study.run("rsvae", "clean", input="n\nn\n")
    assert versions() == 4
    study.run("rsvae", "clean", "--yes")
    assert versions() == 3
    assert all(path.exists() for path in own)
    assert "nothing unused" in study.run("rsvae", "clean")
    assert rules(study.snakemake("-n", "scores")) == {"experiment", "scores"}


def test_clean_spares_a_run_that_is_outdated_and_not_yet_replaced(study):
    study.edit("nets.py", "ReLU", "Tanh")
    assert "outdated: code (nets.py)" in study.run("rsvae", "status")
    assert "nothing unused" in study.run("rsvae", "clean", "--yes")
