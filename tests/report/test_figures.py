"""What the figures plot, from result files with chosen values."""

import base64
import io
import re

import numpy as np
import pytest
import scipy.stats
from made_up import PRESET, STUDY_FID, claim, diverge
from PIL import Image

import rsvae
from rsvae.config import schema
from rsvae.report import page, results
from rsvae.report.catalogue import catalogue
from rsvae.report.figures import curves, sheets, style
from rsvae.report.reproduction import figures
from rsvae.util import files


def test_the_band_is_the_seeds_range_and_figure_8_has_the_claims_correlation(made_up):
    experiment = made_up({"rs": [1, 1, 1], "sw": [1, 1, 1]}, seeds=[0, 1, 2])
    for run in experiment.runs("mnist", "rs"):
        noise = np.random.default_rng(run.seed).uniform(size=101)
        trace = results.trace(experiment, run).assign(reconstruction=10 + run.seed**2)
        trace.assign(sw=trace.sw + noise / 5).to_csv(experiment.paths.trace(run))
    artifacts = catalogue(experiment)
    panel = curves.by_epoch(experiment, artifacts["figure5"].runs).axes[0]
    ((line,), (band,)) = panel.lines, panel.collections
    assert line.get_ydata() == pytest.approx(np.full(101, 35 / 3))
    assert set(band.get_paths()[0].vertices[:, 1]) == {10, 14}
    title = figures.scatter(experiment, artifacts["figure8"].runs).axes[0].get_title()
    assert title.endswith(f"= {claim(experiment, 'Correlation of RS and SW on MNIST').reproduced}")


@pytest.mark.parametrize(
    ("models", "lines"),
    [
        (["rs", "vae"], "M500, RS, F500, RS | M100, VAE"),
        (["rs", "rs_coarse", "vae"], "M500, RS, RS coarse | M100, VAE, F500, RS"),
        (["rs", "rs_lambda1", "vae"], "M500, RS, M100, VAE | M100, by λ, RS λ = 1, F500, RS"),
        (["rs", "sw"], "RS, SW | "),
    ],
)
def test_samples_that_fill_no_grid_are_grouped_by_dataset_and_epochs(made_up, models, lines):
    changes = {"presets": [PRESET], "datasets": ["mnist", "fashion_mnist"]}
    experiment = made_up(dict.fromkeys(models, 1), **changes)
    axes = sheets.every_model(experiment, experiment.first_runs()).axes
    names = [panel.texts[0].get_text() if panel.texts else panel.get_ylabel() for panel in axes]
    short = [re.sub(r"(.).*, (\d+) epochs", r"\1\2", name) for name in names]
    assert " | ".join(", ".join(filter(None, short[side::2])) for side in (0, 1)) == lines


def test_a_model_keeps_its_colour_whatever_the_order_of_the_config(made_up):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    reordered = made_up({"rs": 1}, folder="b", model_settings=dict(reversed(entries.items())))
    lines = [style.line_of(made_up({"rs": 1}), "rs"), style.line_of(reordered, "rs")]
    assert lines[0] == lines[1]
    assert len({style.line_of(reordered, model)["color"] for model in entries}) == len(entries)


def test_the_grids_figure_has_a_curve_for_each_method_and_students_intervals(study):
    experiment = study("plot={scores: fid, against: weight}")
    (panel,) = curves.against_settings(experiment, experiment.runs()).axes
    lines = {line.get_label(): line for line in panel.lines if line.get_label()[0] != "_"}
    assert {label: [*line.get_ydata()] for label, line in lines.items()} == {
        "Mine, latent dim = 8": [32, 21],
        "Mine, latent dim = 16": [51, 41],
        "RS": [61, 61],
        "VAE": [71, 71],
    }
    assert [text.get_text() for text in panel.figure.legends[0].texts] == [*lines]
    assert [*lines["Mine, latent dim = 8"].get_xdata()] == [10, 100]
    assert lines["Mine, latent dim = 16"].get_color() == "#008080"
    interval = scipy.stats.ttest_1samp([30, 31, 35], 0).confidence_interval(0.95)
    np.testing.assert_allclose(panel.collections[0].get_segments()[0][:, 1], interval)


def test_models_without_a_grid_can_be_plotted_against_a_setting_too(study):
    assert "grid" not in catalogue(study("models=[rs, vae]"))
    experiment = study("models=[rs, vae]", "plot={scores: fid, against: cost}")
    (panel,) = curves.against_settings(experiment, catalogue(experiment)["grid"].runs).axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["squared", "bernoulli"]
    assert len({str(style.line_of(experiment, model)) for model in STUDY_FID}) == len(STUDY_FID)


def test_memorisation_is_plotted_with_its_interval_even_for_one_seed(study):
    experiment = study("seeds=0", "plot={scores: memorisation, against: weight}")
    (panel,) = curves.against_settings(experiment, experiment.runs()).axes
    np.testing.assert_allclose(panel.collections[0].get_segments()[0][:, 1], [-0.04, 0.1])


def test_scores_by_epoch_end_with_the_last_epoch_and_leave_out_diverged_seeds(study):
    assert "scores_by_epoch" not in catalogue(study("models=[rs, vae]"))
    experiment = study("models=[rs, vae]", "model_settings.rs.score_epochs=[2, 5]")
    diverge(experiment, experiment.runs(None, "rs")[2], 7)
    panel = curves.against_epochs(experiment, catalogue(experiment)["scores_by_epoch"].runs).axes[0]
    lines = {line.get_label(): line for line in panel.lines}
    assert lines["RS"].get_xydata().tolist() == [[2, 110.5], [5, 80.5], [10, 60.5]]
    assert [*lines["VAE"].get_ydata()] == [71, 71]
    interval = scipy.stats.ttest_1samp([110, 111], 0).confidence_interval(0.95)
    np.testing.assert_allclose(panel.collections[0].get_segments()[0][:, 1], interval)
    table = rsvae.load_results("results/study").scores_by_epoch()
    assert [*table] == [*results.scores(experiment)]
    rows = table.query("model == 'rs' and seed == 1 and metric == 'fid'")
    assert rows[["epochs", "value"]].to_numpy().tolist() == [[2, 111], [5, 81], [10, 61]]


def test_losses_has_a_panel_for_each_term_that_some_trace_has(study):
    experiment = study("models=[rs, vae]", "seeds=0")
    (panel,) = curves.losses(experiment, experiment.runs()).axes
    assert panel.texts[0].get_text() == "These traces have no losses"
    run = experiment.runs()[0]
    terms = {"loss": [3, 2, 1], "loss_critic": [1, -1, -2], "loss_kl": np.nan}
    results.trace(experiment, run).assign(**terms).to_csv(experiment.paths.trace(run))
    total, critic = curves.losses(experiment, experiment.runs()).axes
    assert total.lines[0].get_xydata().tolist() == [[1, 3], [5, 2], [10, 1]]
    assert (total.get_yscale(), critic.get_yscale()) == ("log", "linear")
    assert critic.get_ylabel() == "Loss: critic"


def test_a_conditional_run_has_a_named_row_for_each_class(study):
    experiment = study("models=[rs, vae]", "seeds=0", "model_settings.rs.conditional=true")
    (run,) = catalogue(experiment)["class_samples"].runs
    rows = np.broadcast_to(np.uint8([10, 200])[:, None, None, None, None], (2, 8, 1, 16, 16))
    np.savez(experiment.paths.sheets(run), class_samples=rows)
    (panel,) = sheets.class_samples(experiment, [run]).axes
    picture = panel.images[0].get_array()
    shown = {
        one.get_text(): picture[int(one.get_position()[1]), 0, 0] for one in panel.get_yticklabels()
    }
    assert shown == {"cat": 10, r"\$dog\$": 200}


@pytest.mark.parametrize(("height", "width"), [(512, 64), (64, 512)])
def test_large_images_keep_their_shape_and_are_shrunk(study, height, width):
    experiment = study("models=[rs]", "seeds=0")
    (run,), summary = experiment.runs(), experiment.paths.summary("fashion_mnist")
    files.write_json(summary, files.read_json(summary) | {"shape": [1, height, width]})
    np.savez(experiment.paths.sheets(run), samples=np.zeros((64, 1, height, width), np.uint8))
    figure = sheets.samples(experiment, [run])
    rows, columns, _ = figure.axes[0].images[0].get_array().shape
    assert max(rows, columns) == 1600
    assert rows / columns == pytest.approx(0.6 * height / width, rel=0.03)
    assert (figure.get_figheight() > 2.2) == (height > width)
    data = base64.b64decode(page._pictures(experiment, run)["samples"].partition(",")[2])
    assert max(Image.open(io.BytesIO(data)).size) == 800
