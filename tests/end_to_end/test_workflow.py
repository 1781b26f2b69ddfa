"""The whole workflow on tiny data, from a wheel, and what each kind of change makes it redo."""

import csv
import json
import os
import re
import shutil
import tarfile
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest
import yaml
from support import REPOSITORY, blobs, pdf_text, planned_runs, rules, run

COLUMNS = ("fd", "kd", "kd_se", "precision", "recall", "density", "coverage")
LABEL = r"my_scans & 100% \input{x} $<b>"
CONFIG = {
    "experiment": "tiny",
    "datasets": ["digits", "clothes", "photos"],
    "models": ["rs", "cw", "reconstruction_only", "latent_only", "gan"],
    "seeds": [0],
    "epochs": 15,
    "samples": 12,
    "features": ["classifier"],
    "device": "cpu",
    "dataset_settings": {
        "digits": {"source": "my data/$(a).npy", "stands_for": "mnist", "label": LABEL},
        "clothes": {"source": "my data/b.npy", "stands_for": "fashion_mnist", "epochs": 1},
        "photos": {"source": "my data/c.npy", "stands_for": "cifar10", "epochs": 2},
    },
    "model_settings": {
        name: {"datasets": ["digits"]} for name in ("cw", "reconstruction_only", "latent_only")
    }
    | {"gan": {"datasets": ["digits"], "epochs": 1}},
}
TRAINED = {f"digits/{model}/seed0" for model in CONFIG["models"]}
TRAINED |= {"clothes/rs/seed0", "photos/rs/seed0"}


@pytest.fixture(scope="module")
def project(working_copy):
    """A finished experiment."""
    folder = working_copy.folder
    (folder / "my data").mkdir()
    for name, shape in (("$(a)", (1, 16, 16)), ("b", (1, 16, 20)), ("c", (3, 16, 16))):
        np.save(folder / f"my data/{name}.npy", blobs(48, shape))
    (folder / "tiny.yaml").write_text(yaml.safe_dump(CONFIG))
    snakemake(working_copy, "all", "arxiv")
    return working_copy


@pytest.fixture
def results(project):
    return project.folder / "results/tiny"


def snakemake(project, *arguments, config=(), ok=True):
    options = ["--cores", "2", "--configfile", "tiny.yaml", *(["--config", *config] * bool(config))]
    return project.run("snakemake", *arguments, *options, ok=ok)


def planned(project, *arguments, config=()):
    """The rules that would run, and the runs that would train."""
    plan = snakemake(project, "--dry-run", *arguments, config=config)
    return rules(plan), planned_runs(plan)


@contextmanager
def edited(path, change=lambda text: text + b"\nedited = True\n"):
    aside = path.with_suffix(".aside")
    path.rename(aside)
    path.write_bytes(change(aside.read_bytes()))
    try:
        yield
    finally:
        aside.replace(path)


def test_the_paper_has_every_figure_and_says_what_was_run(results):
    text = pdf_text(results / "paper.pdf")
    shown = [*map(int, re.findall(r"Figure (\d+):", text))]
    assert shown == [*range(1, max(11, len(shown) + 1))]
    assert "Table 1: Classifier FD on 12 samples against 8 test images" in text
    assert "Training runs 7" in text
    assert "??" not in text
    assert "& 100%" in text
    assert r"\input{x} $<b>" in text


def test_the_result_files_have_their_documented_columns(results):
    def rows(name):
        return list(csv.DictReader((results / name).read_text().splitlines()))

    trace = rows("runs/digits/rs/seed0/trace.csv")
    assert [*trace[0]] == [
        *("epoch", "reconstruction", "rs", "rs_paper", "sw", "cw", "seconds"),
        *("loss", "loss_penalty", "loss_reconstruction"),
    ]
    assert [row["epoch"] for row in trace] == ["1", "5", "10", "15"]
    scores = rows("tables/scores.csv")
    assert [*scores[0]][:7] == ["dataset", "model", "seed", "epochs", "samples", "metric", "value"]
    assert (scores[0]["samples"], scores[0]["real_images"]) == ("12", "8")
    assert {row["metric"] for row in scores} == {
        *(f"classifier_{name}" for name in COLUMNS),
        *("memorisation", "memorisation_low", "memorisation_high"),
        "test_error",
    }
    error = [row for row in scores if row["metric"] == "test_error" and row["dataset"] == "digits"]
    assert float(error[0]["value"]) == pytest.approx(float(trace[-1]["reconstruction"]))
    assert "gan" not in {row["model"] for row in error}
    claims = rows("tables/claims.csv")
    assert [*claims[0]] == ["claim", "published", "reproduced", "verdict", "note", "kind"]
    assert {row["verdict"] for row in claims if "FID" in row["claim"]} == {
        "not tested at this scale"
    }


def test_a_second_call_does_nothing_even_with_a_bom_and_crlf(project):
    def as_on_windows(text):
        return b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")

    with (
        edited(project.folder / "tiny.yaml", as_on_windows),
        edited(project.folder / "config.yaml", as_on_windows),
    ):
        assert "Nothing to be done" in snakemake(project)


def test_the_machines_settings_and_numbers_as_text_change_nothing(project):
    config = ["threads=2", "device=any", "cuda_graphs=false", "training={learning_rate: 1e-3}"]
    assert planned(project, config=config) == (set(), set())


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("rsvae/report/figures/sweep.py", {"lambda_sweep", "index", "paper", "all"}),
        ("paper/reproduction.tex", {"paper", "all"}),
        ("rsvae/cli.py", set()),
        ("rsvae/objectives/vae.py", set()),
        ("rsvae/training/runs.py", set()),
        ("rsvae/util/files.py", set()),
    ],
)
def test_editing_a_plot_or_a_caption_trains_nothing(project, file, expected):
    with edited((project.packages if file.endswith(".py") else project.folder) / file):
        assert planned(project) == (expected, set())


def test_new_code_that_reads_the_same_pixels_submits_no_job(project):
    with edited(project.packages / "rsvae/data/prepare.py"):
        planned_rules, runs = planned(project)
    assert "data" in planned_rules
    assert not runs
    assert not {"classifier", "samples", "latents", "features", "score"} & planned_rules


@pytest.mark.parametrize(
    ("file", "trained"),
    [
        ("objectives/gan.py", {"digits/gan/seed0"}),
        ("models/conv.py", {"photos/rs/seed0"}),
        ("util/runtime.py", TRAINED),
    ],
)
def test_editing_training_code_trains_the_runs_that_use_it(project, file, trained):
    with edited(project.packages / "rsvae" / file):
        assert planned(project)[1] == trained


@pytest.mark.parametrize(
    ("change", "trained"),
    [
        ("model_settings={cw: {weight: 10}}", {"digits/cw/seed0"}),
        ("model_settings={cw: {label: Other}}", set()),
        ("dataset_settings={photos: {split_seed: 1}}", {"photos/rs/seed0"}),
        ("seeds=[0,1]", {name.replace("seed0", "seed1") for name in TRAINED}),
        ("samples=10", set()),
    ],
)
def test_a_change_of_settings_trains_only_the_runs_that_it_concerns(project, change, trained):
    planned_rules, runs = planned(project, config=[change])
    assert runs == trained
    assert "paper" in planned_rules


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        ([], ["epohcs=3"], "epohcs: unknown key"),
        ([], ["epochs=True"], "epochs: expected a number, got true"),
        ([], ["datasets=mnist", "training={latent_dim: 2}"], "dataset_settings.mnist.latent_dim"),
        ([], ["experiment=Reference"], "experiment: "),
        ([], ["experiment=reference"], "results/reference holds no runs"),
        ([], ["samplers=mixture"], "is not one of prior, gmm"),
        (["figure10"], ["models=[rs]"], "figure10 needs the model latent_only"),
    ],
)
def test_a_mistake_is_named_before_any_job(project, arguments, config, cause):
    output = snakemake(project, *arguments, config=config, ok=False)
    assert cause in output
    assert "Traceback" not in output
    assert "Job stats" not in output


def test_a_name_that_looks_like_a_number_stays_as_typed(project):
    plan = snakemake(project, "--dry-run", "figure1", config=["experiment=2027_01"])
    assert "output: results/2027_01/figures/figure1.pdf" in plan


def test_the_full_config_plans_every_run(project):
    plan = project.run("snakemake", "--dry-run")
    config = yaml.safe_load((REPOSITORY / "config.yaml").read_text())
    assert planned_runs(plan) == {
        f"{dataset}/{model}/seed{seed}"
        for dataset in ("mnist", "fashion_mnist", "cifar10")
        for model in config["models"]
        for seed in config["seeds"]
        if model != "rs_author" or (dataset != "cifar10" and seed == 0)
    }
    fetch = project.run("snakemake", "--dry-run", "fetch")
    assert sorted(re.findall(r"^rule (\w+):", fetch, re.MULTILINE)) == [
        *["authors_weights"] * 2,
        *["data"] * 3,
        "experiment",
        "fetch",
        "inception_weights",
    ]


def test_a_model_with_features_of_its_own_is_the_only_one_scored_with_them(project):
    config = ["model_settings={cw: {features: [classifier, inception]}}"]
    plan = snakemake(project, "--dry-run", config=config)
    assert re.findall(r"output: results/tiny/runs/(\S+)/versions/\S+/score/(\w+)", plan) == [
        ("digits/cw/seed0", "inception")
    ]
    assert "baseline_score" in rules(plan)


def test_the_arxiv_tarball_builds_by_itself(results, tmp_path):
    with tarfile.open(results / "arxiv.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    # arXiv offers to delete each file whose path no command spells out.
    sources = "".join(path.read_text() for path in tmp_path.glob("*.tex"))
    named = re.findall(r"\\(?:includegraphics|input)\{((?:figures|tables)/[^}]*)\}", sources)
    assert sorted(named) == sorted(str(p.relative_to(tmp_path)) for p in tmp_path.glob("*/*"))
    assert r"\pdfoutput" not in sources
    for _ in range(3):
        run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex", cwd=tmp_path)
    assert pdf_text(tmp_path / "paper.pdf") == pdf_text(results / "paper.pdf")


def test_the_rule_graph_is_the_real_one_even_when_all_is_finished(project):
    graph = snakemake(project, "table1", "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}
    assert {*pairwise(["data", "train", "samples", "features", "score", "table1"])} <= edges


def test_status_counts_the_runs(project):
    assert "7 of 7 runs scored" in project.run("rsvae", "status")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(results, tmp_path):
    probe = """<script>
    onload = () => document.body.textContent = encodeURIComponent(JSON.stringify({
        headings: [...document.querySelectorAll("h3")].map(node => node.textContent),
        widths: [...document.images].map(image => image.naturalWidth),
        curves: [...document.querySelectorAll("polyline")].map(line => line.getTotalLength()),
        links: [...document.links].map(link => link.getAttribute("href")),
        fetched: performance.getEntriesByType("resource").length,
    }))</script>"""
    (tmp_path / "page.html").write_text((results / "index.html").read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    shown = run("chromium", *flags.split(), profile, (tmp_path / "page.html").as_uri())
    page = json.loads(unquote(re.search("<body>(.*)</body>", shown)[1]))
    assert page["headings"] == [LABEL, "clothes", "photos"] * 2
    assert len(page["widths"]) == 13 + len([*results.glob("figures/*.pdf")])
    assert min(page["widths"]) >= 8 * 16
    assert max(page["curves"]) > 90
    assert all((results / link).is_file() for link in page["links"] if link[0] != "#")
    assert page["fetched"] == 0


@pytest.fixture
def copy(project, tmp_path):
    """A private copy of the finished experiment, for tests that change it."""
    folder = shutil.copytree(project.folder, tmp_path / "my copy", symlinks=True)
    return SimpleNamespace(folder=folder, run=partial(run, cwd=folder, env=project.env))


def test_a_deleted_figure_is_drawn_again_alone_and_the_same(copy):
    project, results = copy, copy.folder / "results/tiny"
    figure = results / "figures/figure4.pdf"
    before = figure.read_bytes()
    assert planned(project, "--force", "figure4") == ({"figure4"}, set())
    figure.unlink()
    assert planned(project, "figure4") == ({"figure4"}, set())
    snakemake(project, "figure4")
    assert figure.read_bytes() == before


def test_merged_runs_give_the_paper_without_training_and_never_count_as_the_users(copy):
    project, results = copy, copy.folder / "results/tiny"
    reference = project.folder / "results/reference"
    shutil.copy(project.folder / "tiny.yaml", project.folder / "workflow/presets/reference.yaml")

    def merged():
        return json.loads((reference / "experiment.json").read_text())["runs"]

    snakemake(project, "merge", config=["datasets=[photos]"])
    assert merged() == ["photos/rs/seed0"]
    output = snakemake(
        project, "merge", config=["datasets=[digits]", "models=[rs,cw]", "seeds=[0,1]"]
    )
    assert "Skipped digits/cw/seed1: not in the preset" in output
    assert merged() == ["digits/rs/seed0", "digits/cw/seed0", "photos/rs/seed0"]
    bulky = [*reference.rglob("*.safetensors"), *reference.rglob("*.npy")]
    assert sorted(path.parts[-4:-2] for path in bulky) == [("digits", "rs"), ("photos", "rs")]

    aside = results.rename(project.folder / "aside")
    try:
        project.run("snakemake", "--cores", "1", "reference")
        assert planned(project)[1] == TRAINED
        restyled = ["experiment=reference", "model_settings={rs: {label: Renamed}}"]
        snakemake(project, "figure5", config=restyled)
        assert "needs the dataset fashion" in snakemake(
            project, "figure4", config=restyled, ok=False
        )
        command = "--sampler", "gmm", "--data", "my data/$(a).npy", "--out", "published.png"
        project.run("rsvae", "sample", reference / "runs/digits/rs/seed0", *command)
    finally:
        aside.rename(results)
    assert "Renamed" in pdf_text(reference / "figures/figure5.pdf")
    assert "Renamed" not in pdf_text(reference / "figures/figure6.pdf")
    links = re.findall(r'<a href="([^#][^"]*)"', (reference / "index.html").read_text())
    assert all((reference / link).is_file() for link in links)
    assert "Training runs 3" in pdf_text(reference / "paper.pdf")
    tables = (
        (root / "tables/scores.csv").read_text().splitlines() for root in (reference, results)
    )
    # The columns after these are the settings that differ, which depend on the runs.
    rows = [{tuple(row[:11]) for row in csv.reader(table)} for table in tables]
    assert rows[0] < rows[1]


def test_a_sampler_trains_nothing_and_its_scores_leave_the_others_alone(copy):
    project, results = copy, copy.folder / "results/tiny"

    def scores():
        rows = csv.DictReader((results / "tables/scores.csv").read_text().splitlines())
        return {(row["dataset"], row["model"], row["metric"]): row for row in rows}

    snakemake(project, "scores")
    before, table = scores(), (results / "tables/table1.tex").read_text()
    config = ["dataset_settings={digits: {samplers: [gmm, reconstruction]}}"]
    config += ["model_settings={cw: {samplers: prior}}", "fewer_samples={gmm: 7}"]
    output = snakemake(project, "scores", "table1", "models_table", config=config)
    assert rules(output) == {
        *("experiment", "samples", "memorisation", "features", "score"),
        *("scores", "table1", "models_table"),
    }
    after = scores()
    assert before.items() < after.items()
    assert (results / "tables/table1.tex").read_text() == table
    added = {model for _, model, _ in after.keys() - before.keys()}
    assert added == {"rs", "reconstruction_only", "latent_only"}
    counts = ("gmm_classifier_fd", "reconstruction_classifier_fd", "reconstruction_memorisation")
    assert [after["digits", "rs", metric]["samples"] for metric in counts] == ["7", "12", "12"]
    assert "fitted mixture, 7 samples" in (results / "tables/models_table.tex").read_text()
