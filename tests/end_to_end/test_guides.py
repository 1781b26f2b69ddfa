"""The guides' code, run as it is printed, in a working copy made from a wheel."""

import csv
import json
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, blobs, pdf_text, planned_runs, run, trained_runs

from rsvae.data import load_images

PRESET = ("--configfile", "workflow/presets/quick.yaml", "photos.yaml", "moments.yaml")


def blocks(page):
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def printed(working_copy, weights):
    """What each command printed. A block that starts with a file's name is saved under it."""
    for index, image in enumerate(blobs(24, (3, 40, 50))):
        path = working_copy.folder / f"photos/kind {index % 2}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(path)
    outputs = {}
    for page in ("own-data", "own-model", "commands", "workflow", "cluster"):
        for language, code in blocks(page):
            if named := re.match(r"# (\S+\.\w+)\n", code):
                (working_copy.folder / named[1]).write_text(code)
            elif language == "python":
                outputs[page] = working_copy.run(sys.executable, "-c", code)
            else:
                for line in code.splitlines():
                    no_download = ["--weights", weights] * line.startswith("rsvae score")
                    outputs[line] = working_copy.run(*shlex.split(line), *no_download)
    return outputs


def output_of(printed, start):
    return next(output for line, output in printed.items() if line.startswith(start))


def test_own_images_and_an_own_loss_reach_the_tables_and_the_paper(printed, working_copy):
    results = working_copy.folder / "results/photos"
    scores = csv.DictReader((results / "tables/scores.csv").read_text().splitlines())
    cells = {(row["dataset"], row["model"]) for row in scores}
    assert cells == {("photos", model) for model in ("rs", "moments", "real_images")}
    assert re.search(r"My photos \S+ colour 64 20 4 4 4 ", pdf_text(results / "paper.pdf"))
    for table in ("rivals_table", "models_table"):
        assert "Moments" in (results / f"tables/{table}.tex").read_text()
    assert (results / "arxiv.tar.gz").exists()
    assert "2 of 2 runs scored" in printed["rsvae status"]


def test_the_snakemake_report_has_captions(printed, working_copy):
    assert "RS against a second distance" in (working_copy.folder / "report.html").read_text()


def test_editing_the_users_file_trains_that_model_alone(printed, working_copy):
    loss = working_copy.folder / "moments.py"
    text = loss.read_text()
    loss.write_text(f"{text}edited = True\n")
    plan = working_copy.run("snakemake", "--dry-run", *PRESET)
    loss.write_text(text)
    assert planned_runs(plan) == {"photos/moments/seed0"}


def test_the_commands_write_what_they_say(printed, working_copy):
    assert load_images(working_copy.folder / "samples.npy").shape == (16, 3, 32, 32)
    assert np.load(working_copy.folder / "codes.npy").shape == (24, 64)
    assert Image.open(working_copy.folder / "shallow.png").size == (8 * 33 - 1, 8 * 33 - 1)
    scores = json.loads(re.search(r"\{.*\}", output_of(printed, "rsvae score"), re.DOTALL)[0])
    assert scores["fid"] > 0
    assert (scores["real_images"], scores["generated_images"]) == (24, 16)
    assert float(printed["commands"]) > 0


def test_an_objective_is_its_file_and_one_entry(printed, working_copy, tmp_path):
    package = shutil.copytree(working_copy.packages / "rsvae", tmp_path / "packages/rsvae")
    folder = shutil.copytree(working_copy.folder, tmp_path / "project", symlinks=True)
    ((_, code),), env = blocks("code"), {"PYTHONPATH": str(package.parent)}
    (package / re.match("# src/rsvae/(.*)", code)[1]).write_text(code)
    entry = re.search(r'    "denoising".*\n', (REPOSITORY / "docs/code.md").read_text())[0]
    table = package / "config/registry.py"
    table.write_text(table.read_text().replace("OBJECTIVES = {\n", "OBJECTIVES = {\n" + entry))
    models = ["models=[rs, noisy]", "model_settings={noisy: {base: rs, objective: denoising}}"]
    output = run(
        "snakemake", "-c2", "rivals_table", *PRESET, "--config", *models, cwd=folder, env=env
    )
    assert trained_runs(output) == {"photos/noisy/seed0"}
    results = folder / "results/photos"
    assert "noisy & 1 & 15 &" in (results / "tables/rivals_table.tex").read_text()
    weights = (
        results / f"runs/photos/{name}/seed0/weights.safetensors" for name in ("rs", "noisy")
    )
    assert len({path.read_bytes() for path in weights}) == 2
