"""The published tables and pages agree with the published runs."""

import re
import runpy

import pytest
from made_up import PRESET, PUBLISHED, SEARCHES, pasted
from support import REPOSITORY

import rsvae
from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.pipeline import merge
from rsvae.report import results, tables
from rsvae.report.reproduction import claims


@pytest.fixture(scope="module")
def published():
    return Experiment.load(PUBLISHED / "experiment.json")


def test_the_published_tables_follow_from_the_published_runs(published):
    assert claims.claims_csv(published) == (PUBLISHED / "tables/claims.csv").read_text()
    assert tables.scores_csv(published) == (PUBLISHED / "tables/scores.csv").read_text()


def test_the_two_presets_plan_exactly_the_published_runs_and_scores(published):
    runs, scores = [], []
    for preset in (PRESET, SEARCHES):
        planned = Experiment(schema.load(preset), Paths(PUBLISHED))
        assert planned.tuning_datasets == (planned.datasets if preset == SEARCHES else [])
        runs += planned.runs()
        for run in planned.runs() + planned.real_baselines():
            scores += (planned.score_file(run, one) for one in planned.scorings(run))
        for run in planned.runs():
            merge.require_protocol(published, planned, run)
    assert sorted(runs) == sorted(published.runs())
    assert {*PUBLISHED.glob("runs/*/*/*")} == {*map(published.paths.run, runs)}
    # This baseline needs the first search's own classifier, whose weights are not published.
    scores.remove(PUBLISHED / "scores/classifier/mnist_held_out/real_images/seed0.json")
    assert sorted(scores) == sorted(PUBLISHED.glob("scores/**/*.json"))
    together = Experiment(schema.load_together(PRESET, SEARCHES), Paths(PUBLISHED))
    assert together.runs() == published.runs()


@pytest.mark.end_to_end
def test_the_published_tables_paste_into_a_two_column_paper(tmp_path):
    wide = [table for table in (PUBLISHED / "tables").glob("*.tex") if table.stem != "table1"]
    assert len(wide) >= 5
    text = pasted(tmp_path, [PUBLISHED / "tables/table1.tex"], wide)
    assert "WGAN-GP" in text


def test_the_tuned_model_is_the_trial_that_scored_best_on_held_out_images(published):
    trials = published.runs("mnist_held_out")
    best = min(trials, key=lambda run: results.score(published, [run], "classifier").mean)
    assert published.settings(best) == published.config.settings("mnist_held_out", "rs_tuned")


@pytest.mark.parametrize("dataset", ["mnist_search", "fashion_search"])
def test_the_sharp_model_is_the_trial_with_the_lowest_held_out_kid(published, dataset):
    scores = results.scores(published).query("dataset == @dataset and metric == 'kid'")
    best = scores.set_index("model").value.drop("real_images", errors="ignore").idxmin()
    sharp = published.config.settings(dataset, "rs_sharp", epochs=20, precision="float32")
    assert published.config.settings(dataset, best) == sharp


def test_the_published_folder_is_small_and_its_first_seeds_give_samples(published):
    kept = (path for path in PUBLISHED.rglob("*") if path.parent.name != "previews")
    assert sum(path.stat().st_size for path in kept) < 50e6
    first = published.reported.first_runs(None, "rs", "rs_sharp")
    assert len(first) == 6
    for run in first:
        samples = rsvae.load_run(published.paths.run(run)).sample(20)
        assert samples.std(0).mean() > 0.1


def markdown_table(page, corner):
    """The cells of the table that starts with `corner`, by row, with the header first."""
    text = (REPOSITORY / page).read_text()
    header, _, *body = text[text.index(f"| {corner} |") :].split("\n\n")[0].splitlines()
    return [tuple(cell.strip() for cell in line.split("|")[1:-1]) for line in (header, *body)]


def fid_text(published, dataset_label, model_label):
    runs = [
        run
        for run in published.runs()
        if published.dataset_label(run.dataset) == dataset_label
        and published.model_label(run.model) == model_label
    ]
    return results.score(published, runs, "inception").text(1) if runs else ""


def test_the_readmes_sharp_fids_are_the_published_ones(published):
    (_, *datasets), (model, *shown), _ = markdown_table("README.md", "FID")
    assert shown == [fid_text(published, dataset, model.partition(",")[0]) for dataset in datasets]


def test_the_readmes_table_1_and_counts_are_the_published_ones(published):
    _, *rows = markdown_table("README.md", "FID after 500 epochs: ours (the paper's)")
    for dataset, *cells in rows:
        ours = [cell.partition(" (")[0] for cell in cells]
        assert ours == [fid_text(published, dataset, model) for model in ("RS", "SW", "CW")]
    verdicts = (REPOSITORY / "docs/verdicts.md").read_text()
    counts = re.search(r"Of these 24, (.*)", verdicts)[1]
    assert f"24 experimental claims, {counts}" in (REPOSITORY / "README.md").read_text()


def test_the_page_of_verdicts_is_up_to_date():
    script = runpy.run_path(str(REPOSITORY / "docs/make_verdicts.py"))
    assert script["PAGE"].read_text() == script["page"](), "run python docs/make_verdicts.py"
