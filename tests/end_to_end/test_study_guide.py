"""docs/study.md, run as it is printed, and then with a rule of the user's."""

import csv
import re
import shlex
import shutil
from functools import partial
from types import SimpleNamespace

import pytest
from PIL import Image
from support import REPOSITORY, blobs, pdf_text, rules, run

LAST_GRID = "--config", "model_settings={moments: {grid: {weight: [1, 10, 100]}}}"


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def save(folder, code):
    """A block starts with its file's name."""
    path = folder / re.match(r"[#%] (\S+)", code)[1]
    path.parent.mkdir(exist_ok=True)
    path.write_text(code)


@pytest.fixture(scope="module")
def study(working_copy):
    folder, outputs = working_copy.folder.parent, []
    for index, image in enumerate(blobs(36)):
        path = folder / f"photos/kind {index % 2}/{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(path)
    for language, code in blocks((REPOSITORY / "docs/study.md").read_text()):
        if language != "sh":
            save(folder, code)
            continue
        for command in map(shlex.split, code.splitlines()):
            if command[0] == "cd":
                folder /= command[1]
            else:
                outputs.append(run(*command, cwd=folder, env=working_copy.env))

    def snakemake(*arguments, cwd=folder, **options):
        command = "snakemake", "-c2", *arguments, *LAST_GRID
        return run(*command, cwd=cwd, env=working_copy.env, **options)

    results = folder / "results/study"
    return SimpleNamespace(folder=folder, results=results, outputs=outputs, snakemake=snakemake)


def test_the_paper_has_the_users_title_models_and_number(study):
    text = pdf_text(study.results / "paper.pdf")
    assert text.startswith("Matching moments & nothing more Your name")
    assert re.findall(r"Moments (\d+) 2 ", text) == ["1", "10", "100"]
    assert "Norm of the latent" in text
    assert not re.search(r"reproduc|claim|\?\?", text)
    assert not (study.results / "studies").exists()
    rows = [*csv.DictReader((study.results / "tables/scores.csv").read_text().splitlines())]
    probes = [float(row["value"]) for row in rows if row["metric"] == "probe_accuracy"]
    best = max(map(sum, zip(probes[::2], probes[1::2], strict=True))) / 2
    assert f"is right on {best:.0%} of the test" in text


def test_the_page_has_the_scores_in_words_and_then_every_figure(study):
    page = (study.results / "index.html").read_text()
    assert page.index("Linear probe accuracy") < page.index("<figure>") < page.index("<article>")
    shown = re.findall(r'<a href="figures/(\w+)\.pdf">.*\s*<img src="data:image/webp', page)
    assert set(shown) == {path.stem for path in (study.results / "figures").iterdir()}
    assert {"codes", "traversals", "probe", "grid", "radii"} <= set(shown)


def test_another_value_of_the_grid_makes_only_its_own_runs(study):
    made = re.findall(r"output: results/study/runs/photos/([^/]+)", study.outputs[-1])
    assert set(made) == {"moments-weight_100"}
    assert "Nothing to be done" in study.snakemake()


def test_an_edited_script_is_run_again_and_nothing_else(study):
    script = study.folder / "scripts/best_probe.py"
    text = script.read_text()
    script.write_text(text.replace(".0%", ".1%"))
    plan = study.snakemake("--dry-run")
    script.write_text(text)
    assert rules(plan) == {"number_best_probe", "index", "paper", "all"}


def test_a_users_rule_is_run_first_and_again_when_its_script_changes(study, tmp_path):
    (tmp_path / "photos").symlink_to(study.folder.parent / "photos")
    folder = shutil.copytree(study.folder, tmp_path / "study", symlinks=True)
    study = SimpleNamespace(
        folder=folder,
        results=folder / "results/study",
        snakemake=partial(study.snakemake, cwd=folder),
    )
    with (study.folder / "paper/discussion.tex").open("a") as file:
        file.write(r"There are \resultnumber{rows} rows.")
    refusal = study.snakemake(ok=False)
    assert "paper/discussion.tex names rows, which nothing makes" in refusal
    assert "Job stats" not in refusal

    section = (REPOSITORY / "docs/workflow.md").read_text().partition("## The paper")[2]
    rule = next(code for language, code in blocks(section) if language == "snakemake")
    with (study.folder / "Snakefile").open("a") as file:
        file.write(f"\n\n{rule}")
    for count in (41, 42):
        (study.folder / "count.sh").write_text(f"echo {count}")
        assert rules(study.snakemake("paper")) == {"rows", "paper"}
        assert f"There are {count} rows." in pdf_text(study.results / "paper.pdf")
