"""Tables, verdicts and the paper, from result files whose right answers are known."""

import contextlib
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import WAVE, diverge, pasted, write_results
from support import REPOSITORY, pdf_text

import rsvae
from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths, Run
from rsvae.pipeline import merge, steps
from rsvae.pipeline import published as drawing
from rsvae.report import claims, findings, results, selection, tables, tuning
from rsvae.report.catalogue import catalogue
from rsvae.report.figures import sheets, style, sweep, traces
from rsvae.report.intervals import Estimate, winner
from rsvae.report.latex import escape, ragged
from rsvae.report.models_table import models_table, rivals_table
from rsvae.report.table1 import table1
from rsvae.studies import STUDIES, distance_costs
from rsvae.util import devices, runtime
from rsvae.util.errors import InputError
from rsvae.util.loading import load

PRESET = REPOSITORY / "workflow/presets/reference.yaml"
PUBLISHED = REPOSITORY / "results/reference"


@pytest.fixture(scope="module")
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


def paper_of(experiment):
    """The text of its PDF, after every figure and table is made."""
    with contextlib.chdir(REPOSITORY):
        drawing.draw(experiment)
    return pdf_text(experiment.paths.product("paper.pdf"))


def claim(experiment, text):
    table = pd.read_csv(io.StringIO(claims.claims_csv(experiment)), dtype=str, index_col="claim")
    return table.loc[text]


def test_the_interval_is_students():
    values = [28.0, 31.5, 29.25]
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.95)
    estimate = Estimate.of(values)
    assert (estimate.mean, estimate.margin) == pytest.approx(((low + high) / 2, (high - low) / 2))


@pytest.mark.parametrize(
    ("a", "b", "best"), [([1, 1.1], [5, 5.1], "a"), ([1, 2], [5, 6], None), ([1], [5], None)]
)
def test_a_winner_needs_intervals_that_do_not_meet(a, b, best):
    assert winner({"a": Estimate.of(a), "b": Estimate.of(b)}) == best


def test_a_differences_interval_is_welchs():
    first, second = [28.0, 31.5, 29.25], [24.0, 24.4, 23.1, 25.0]
    low, high = scipy.stats.ttest_ind(first, second, equal_var=False).confidence_interval(0.95)
    gap = Estimate.of(first).minus(Estimate.of(second))
    assert (gap.mean, gap.margin) == pytest.approx(((low + high) / 2, (high - low) / 2))


def test_table_1_is_datasets_by_distances_and_the_new_models_have_their_own(made_up):
    fid = {"rs": [20, 21, 22], "sw": [40, 41, 42], "rs_author": 25, "rs_tuned": [9, 9, 9]}
    experiment = made_up(fid, seeds=[0, 1, 2], samplers=["gmm"])
    products = catalogue(experiment)
    table = table1(experiment, products["table1"].runs)
    assert [line.split(" & ") for line in re.findall(r"(.* & .*) \\\\", table)] == [
        ["FID", "RS", "SW"],
        ["Ours", rf"\textbf{{{escape('21.0±2.5')}}}", escape("41.0±2.5")],
        ["Our seeds", "3", "3"],
        [escape("The author's weights"), "25.0", ""],
        ["Turinici", "29", "30"],
        ["Tabor et al.", "", escape("25–30")],
    ]
    table = rivals_table(experiment, products["rivals_table"].runs)
    assert "Model & Seeds & Epochs & FID & KID & KID, gmm & Memor. & Error" in table
    assert re.findall(r"^(.*) & 3 & 500 & \D*(\d+)", table, re.M) == [
        ("RS", "21"),
        ("RS tuned", "9"),
    ]


@pytest.mark.parametrize(
    ("coarse", "verdict"),
    [
        ([26.0], "inconclusive"),
        ([26.0, 25.0, 27.0], "inconclusive"),
        ([30.0, 29.0, 31.0], "reproduced"),
        ([20.0, 19.0, 21.0], "differs"),
    ],
)
def test_one_model_is_worse_only_beyond_the_seeds_noise(made_up, coarse, verdict):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries["rs_coarse"]["seeds"] = [*range(len(coarse))]
    fid = {"rs": [25.6, 23.8, 25.1], "rs_coarse": coarse}
    experiment = made_up(fid, seeds=[0, 1, 2], model_settings=entries)
    assert claim(experiment, "MNIST: equation 30 against 20, by FID").verdict == verdict


@pytest.mark.parametrize(
    ("cw", "seeds", "verdict"),
    [
        ([26.0, 26.2, 26.4], [0, 1, 2], "reproduced"),
        ([26.0], [0], "inconclusive"),
        ([22.0, 26.0, 30.0], [0, 1, 2], "inconclusive"),
        ([31.0, 31.2, 31.4], [0, 1, 2], "differs"),
    ],
)
def test_generating_equally_well_needs_intervals_within_15_percent(made_up, cw, seeds, verdict):
    experiment = made_up({"rs": [25, 25.2, 25.4], "sw": [25.5, 25.7, 25.9], "cw": cw}, seeds=seeds)
    row = claim(experiment, "RS, SW and CW generate about equally well on MNIST")
    assert (row.published, row.verdict, row.kind) == ("FID 28 to 30", verdict, "experiment")


def test_the_curves_span_the_seeds_and_figure_8_has_the_claims_correlation(made_up):
    experiment = made_up({"rs": [1, 1, 1], "sw": [1, 1, 1]}, seeds=[0, 1, 2])
    for run in experiment.runs("mnist", "rs"):
        noise = np.random.default_rng(run.seed).uniform(size=101)
        trace = results.trace(experiment, run).assign(reconstruction=10 + run.seed**2)
        trace.assign(sw=trace.sw + noise / 5).to_csv(experiment.paths.trace(run))
    products = catalogue(experiment)
    panel = traces.by_epoch(experiment, products["figure5"].runs).axes[0]
    ((line,), (band,)) = panel.lines, panel.collections
    assert line.get_ydata() == pytest.approx(np.full(101, 35 / 3))
    assert set(band.get_paths()[0].vertices[:, 1]) == {10, 14}
    title = traces.scatter(experiment, products["figure8"].runs).axes[0].get_title()
    assert title.endswith(f"= {claim(experiment, 'Correlation of RS and SW on MNIST').reproduced}")


def test_rs_cut_short_stands_beside_the_cookbook_and_not_in_table_1(made_up):
    experiment = made_up({"rs": [20, 21, 22], "rs_short": 33, "vae": 44}, presets=[PRESET])
    assert [run.model for run in selection.compared(experiment, "mnist")] == ["rs"]
    table = models_table(experiment)
    assert re.search(r"100 epochs.*\nRS short & 1 & 33\.0.*\nVAE & 1 & 44\.0", table)


def test_a_method_of_ones_own_stands_beside_rs_even_if_it_is_swept(made_up):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries["mine"] = {"base": "rs", "cost": "absolute"}
    fid = {"rs": 1, "rs_lambda1": 2, "mine": 3}
    experiment = made_up(fid, model_settings=entries, sweep=[*fid])
    assert [run.model for run in selection.beyond_table1(experiment)] == ["rs", "mine"]


@pytest.mark.parametrize(
    ("fid", "verdict"),
    [(24.6, "differs"), (24.7, "reproduced"), (33.3, "reproduced"), (33.4, "differs")],
)
def test_fid_is_reproduced_within_15_percent_of_29(made_up, fid, verdict):
    row = claim(made_up({"rs": fid}), "FID of RS on MNIST")
    assert (row.published, row.reproduced, row.verdict) == ("29", str(fid), verdict)
    assert "local weights" in row.note


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"epochs": 100}, "100 epochs"),
        ({"epochs": 505}, "505 epochs"),
        ({"samples": 500}, "500 samples"),
        ({"feature_precision": "bfloat16"}, "bfloat16"),
        ({"training": {"weight": 10}}, "other weight"),
    ],
)
def test_another_protocol_gets_no_verdict(made_up, changes, note):
    row = claim(made_up({"rs": 29}, **changes), "FID of RS on MNIST")
    assert row.verdict == "not tested at this scale"
    assert note in row.note


def test_the_automatic_network_is_the_papers(made_up):
    experiment = made_up({"rs": 29}, dataset_settings={"mnist": {"source": "mnist"}})
    assert claim(experiment, "FID of RS on MNIST").verdict == "reproduced"


def test_a_copy_that_stands_for_a_dataset_gets_no_verdict(made_up):
    copy = {"source": "a.tar", "stands_for": "cifar10", "network": "conv", "latent_dim": 64}
    entries = {"jpeg": copy | {"batch_size": 391}}
    experiment = made_up({"rs": 117}, datasets=["jpeg"], dataset_settings=entries)
    row = claim(experiment, "FID of RS on CIFAR-10")
    assert (row.reproduced, row.verdict) == ("117.0", "not tested at this scale")


def test_the_real_dataset_displaces_its_copy_only_with_the_papers_model(made_up):
    values = schema.load().model_dump(exclude_unset=True)
    copy = {"label": "JPEG copy", "source": "photos", "stands_for": "cifar10", "batch_size": 391}
    datasets, fid = ["cifar10", "cifar10_jpeg"], {"rs": 117, "rs_sharp": 90}
    entries = values["model_settings"]
    entries["rs"]["datasets"], entries["rs_sharp"]["datasets"] = ["cifar10_jpeg"], ["cifar10"]
    options = {"datasets": datasets, "model_settings": entries}
    options["dataset_settings"] = values["dataset_settings"] | {"cifar10_jpeg": copy}
    experiment = made_up(fid, **options)
    assert catalogue(experiment)["image_term"].runs == [Run("cifar10", "rs_sharp", 0)]
    assert "JPEG copy" in claim(experiment, "FID of RS on CIFAR-10").note
    assert claim(experiment, "Error of a random image of CIFAR-10").verdict == "differs"
    entries["rs"]["datasets"] = datasets
    both = made_up(fid, folder="both", **options)
    assert claim(both, "FID of RS on CIFAR-10").verdict == "reproduced"


def test_distances_and_correlations_are_read_from_the_papers_formula(made_up):
    other = np.random.default_rng(0).normal(size=101) / 1000
    curves = {"rs_paper": np.where(np.arange(101) == 20, -0.015, WAVE / 1000), "sw": 1 + other}
    experiment = made_up({"rs": 29}, {"rs": curves})
    row = claim(experiment, "MNIST, λ = 100: RS at epoch 100")
    assert (row.reproduced, row.verdict) == ("0.0050", "reproduced")
    r = scipy.stats.pearsonr(curves["rs_paper"][20:], other[20:]).statistic
    row = claim(experiment, "Correlation of RS and SW on MNIST")
    assert (row.reproduced, row.verdict) == (f"{r:.2f}".replace("-", "−"), "differs")


def test_the_rule_for_lambda_is_the_ratio_of_oscillations_whatever_the_drift(made_up):
    curves = {
        "reconstruction_only": {"reconstruction": 11 + 300 / np.arange(50, 151) + 0.07 * WAVE},
        "latent_only": {"rs_paper": 0.001 * WAVE},
    }
    experiment = made_up(dict.fromkeys(curves, 100), curves)
    assert results.rule_weight(experiment, "mnist")[2] == pytest.approx(70, rel=0.01)


def test_an_oscillation_is_the_standard_deviation_of_independent_jitter():
    epochs = np.arange(5, 50_001, 5)
    values = np.exp(-epochs / 9000) + np.random.default_rng(0).normal(0, 0.01, len(epochs))
    trace = pd.DataFrame({"rs": values}, index=epochs)
    assert results.oscillation(trace, "rs") == pytest.approx(0.01, rel=0.03)


@pytest.mark.parametrize(
    ("models", "dataset", "figures"),
    [(["gan"], "cifar10", [1, 7, 9]), (["latent_only"], "fashion_mnist", [1, 3, 4, 8, 9, 10])],
)
def test_the_paper_builds_for_any_subset(made_up, models, dataset, figures):
    experiment = made_up(dict.fromkeys(models, 50), datasets=[dataset], epochs=5)
    text = paper_of(experiment)
    shown = [*map(int, re.findall(r"Figure (\d+):", text))]
    assert shown == [*figures, *range(11, shown[-1] + 1)]
    assert "??" not in text
    assert "local copy of the weights" in text
    assert "With one seed there is no interval" in text


@pytest.mark.parametrize(
    ("models", "lines"),
    [
        (["rs", "vae"], "M500, RS, F500, RS | M100, VAE"),
        (["rs", "rs_coarse", "vae"], "M500, RS, RS coarse | M100, VAE, F500, RS"),
        (["rs", "rs_lambda1", "vae"], "M500, RS, M100, VAE | M100, by λ, RS λ = 1, F500, RS"),
        (["rs", "sw"], "RS, SW | "),
    ],
)
def test_samples_that_fill_no_grid_stand_under_their_dataset_and_length(made_up, models, lines):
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


@pytest.fixture
def merge_finished(monkeypatch):
    """Made-up runs have no receipts. Here one counts as scored if its files are there."""

    def states(experiment):
        return dict.fromkeys(steps.train(experiment), (0, "scored"))

    monkeypatch.setattr(merge.status, "states", states)
    return lambda source, target: merge.merge(source, target)[0]


def test_merging_refuses_runs_that_could_not_share_a_table(made_up, tmp_path, merge_finished):
    first = made_up({"rs": 29, "sw": 30}, folder="first")
    target = Experiment(first.config, Paths(tmp_path / "reference"))
    first.paths.score("inception", Run("mnist", "sw", 0)).unlink()
    assert merge_finished(first, target) == [Run("mnist", "rs", 0)]
    before = {path: path.read_bytes() for path in target.paths.root.rglob("*.*")}
    with pytest.raises(InputError, match=r"differs from the preset .* in epochs"):
        merge_finished(made_up({"sw": 30}, folder="short", epochs=5), target)
    with pytest.raises(InputError, match="other images"):
        merge_finished(made_up({"sw": 30}, folder="other", images="another hash"), target)
    elsewhere = {"mnist": first.config.data("mnist").model_dump() | {"source": "digits.npy"}}
    elsewhere["mnist"] |= {"network": "dense", "latent_dim": 8}
    with pytest.raises(InputError, match=r"differs from the preset .* in source$"):
        merge_finished(made_up({"sw": 30}, folder="moved", dataset_settings=elsewhere), target)
    assert before == {path: path.read_bytes() for path in target.paths.root.rglob("*.*")}
    second = made_up({"sw": 30}, folder="second")
    second.paths.score("inception", second.floors()[0]).unlink()
    second.paths.study("distance_costs").write_text("timed on another machine")
    assert merge_finished(second, target) == [Run("mnist", "sw", 0)]
    assert results.study(target, "distance_costs").equals(results.study(first, "distance_costs"))
    merged = Experiment.load(target.paths.root / "experiment.json")
    assert (merged.runs(), merged.floors()) == (first.runs(), first.floors())


def test_a_published_run_may_gain_scores_and_a_replaced_one_loses_them(
    made_up, tmp_path, merge_finished
):
    whole = made_up({"rs": 29}, folder="whole", samplers=["gmm"])
    target = Experiment(whole.config, Paths(tmp_path / "reference"))

    def metrics_after(source):
        merge_finished(source, target)
        return set(results.scores(Experiment.load(target.paths.experiment())).metric)

    assert "gmm_fid" not in metrics_after(made_up({"rs": 29}, folder="first"))
    assert {"fid", "gmm_fid", "gmm_memorisation"} <= metrics_after(whole)
    assert "gmm_fid" in metrics_after(made_up({"rs": 29}, folder="again"))
    fewer = made_up({"rs": 29}, folder="fewer", samplers=["gmm"], fewer_samples={"gmm": 50})
    with pytest.raises(InputError, match="in samples"):
        metrics_after(fewer)
    retrained = made_up({"rs": 28}, {"rs": {"sw": 1 + WAVE / 9}}, folder="retrained")
    assert not {"gmm_fid", "gmm_memorisation"} & metrics_after(retrained)


def test_only_the_first_published_seed_keeps_its_samples(made_up, tmp_path, merge_finished):
    whole = made_up({"rs": [28, 29, 30]}, folder="whole", seeds=[0, 1, 2])
    target = Experiment(whole.config, Paths(tmp_path / "reference"))

    def seeds_with_samples(source):
        merge_finished(source, target)
        merged = Experiment.load(target.paths.experiment())
        return [run.seed for run in merged.runs() if results.sheets(merged, run)]

    assert seeds_with_samples(made_up({"rs": [0, 29, 30]}, folder="late", seeds=[1, 2])) == [1]
    assert seeds_with_samples(made_up({"rs": 28}, folder="first")) == [0]


def test_a_run_needs_its_first_score_unless_that_is_published(made_up, tmp_path, merge_finished):
    whole = made_up({"rs": 29}, folder="whole", features=["inception", "dinov2"])
    target = Experiment(whole.config, Paths(tmp_path / "reference"))
    second_opinion = made_up({"rs": 300}, folder="second", features=["dinov2"])
    with pytest.raises(InputError, match="in features"):
        merge_finished(second_opinion, target)
    merge_finished(made_up({"rs": 29}, folder="first"), target)
    merge_finished(second_opinion, target)
    scores = results.scores(Experiment.load(target.paths.experiment())).query("model == 'rs'")
    assert scores.set_index("metric").value[["fid", "dinov2_fd"]].tolist() == [29, 300]


def test_runs_share_one_classifier_but_need_not_all_have_one(made_up, tmp_path, merge_finished):
    target = Experiment(schema.load(PRESET), Paths(tmp_path / "reference"))

    def merge(folder, *models, weights):
        source = made_up(dict.fromkeys(models, 5), presets=[PRESET], folder=folder, weights=weights)
        source.paths.score("classifier", source.floor("mnist")).unlink(missing_ok=True)
        return merge_finished(source, target)

    merge_finished(made_up({"rs_lambda1": 5}, presets=[PRESET], weights="aa"), target)
    floor = target.paths.score("classifier", target.floor("mnist"))
    assert merge("a", "sw", weights="bb") == [Run("mnist", "sw", 0)]
    with pytest.raises(InputError, match="another classifier than mnist/rs_lambda1/seed0"):
        merge("b", "rs_lambda10", weights="bb")
    assert floor.exists()
    assert len(merge("c", "rs_lambda1", "rs_lambda10", weights="bb")) == 2
    assert not floor.exists()


def test_models_are_compared_only_at_one_length_and_on_features_that_they_have(made_up):
    fid = {"rs": 29, "sw": 31, "reconstruction_only": 70, "rs_lambda100": 35}
    fid |= {"rs_short": 33, "vae": 40}
    experiment = made_up(fid, presets=[PRESET])
    blocks = re.findall(r"\\emph\{(.*?)\}(.*?)Training", models_table(experiment), re.DOTALL)
    assert {title: re.findall(r"& 1 & (\d+)", rows) for title, rows in blocks} == {
        "MNIST, 500 epochs, Inception features (FID, KID)": ["29", "31"],
        "MNIST, 100 epochs, Inception features (FID, KID)": ["33", "40"],
        "MNIST, 500 epochs, DINOv2 features, 2,000 samples": ["29", "31"],
        "MNIST, 100 epochs, DINOv2 features, 2,000 samples": ["33", "40"],
        "MNIST, 100 epochs, classifier features": ["70", "35"],
    }
    products = catalogue(experiment)
    assert [run.model for run in products["table1"].runs] == ["rs", "sw"]
    figure = sweep.lambda_sweep(experiment, products["lambda_sweep"].runs)
    assert figure.axes[2].get_ylabel() == "Classifier FD"
    assert [*figure.axes[2].lines[0].get_ydata()] == [70, 35]
    assert claim(experiment, "MNIST, λ = 0: error at epoch 100").verdict == "differs"

    unlike = made_up(fid, presets=[PRESET], folder="unlike", sweep=["rs", "reconstruction_only"])
    assert "lambda_sweep" not in catalogue(unlike)


def test_tuning_sets_each_model_against_its_base_and_stays_out_of_the_results(made_up):
    values = schema.load().model_dump(exclude_unset=True)
    held_out = {"held_out": {"source": "mnist", "holdout": 100, "epochs": 50}}
    only = {"datasets": ["held_out"]}
    variants = {
        "decay": only | {"base": "rs", "schedule": "cosine"},
        "smooth": only | {"base": "decay", "weight": 300, "penalty": {"name": "sobolev", "s": 2}},
    }
    experiment = made_up(
        {"rs": 30, "rs_exact": 33, "decay": 24, "smooth": 18},
        datasets=["held_out", "mnist"],
        dataset_settings=values["dataset_settings"] | held_out,
        model_settings=values["model_settings"] | variants,
    )
    products = catalogue(experiment)
    table = tuning.tuning_table(experiment, products.pop("tuning_table").runs)
    table = table.replace(ragged("x")[:-1], "")
    rows = [line.split(" & ") for line in re.findall(r"(.* & 1 & .*) \\\\", table)]
    assert [[*row[:3], *row[-2:]] for row in rows] == [
        ["RS", "", "", "30.0", ""],
        ["RS exact", "RS", "exact", "33.0", r"+10\%"],
        ["decay", "RS", "decaying rate", "24.0", escape("−20%")],
        ["smooth", "decay", escape("RS, Sobolev, s = 2, λ = 300"), "18.0", escape("−25%")],
    ]
    assert {run.dataset for shown in products.values() for run in shown.runs or []} == {"mnist"}
    assert "decay" not in models_table(experiment) + tables.protocol_table(experiment)
    assert claim(experiment, "FID of RS on MNIST").verdict == "reproduced"


def test_the_protocol_shows_a_decaying_rate_and_averaged_weights(made_up):
    variant = {"tuned": {"base": "rs", "schedule": "cosine", "average": 0.99}}
    settings = schema.load().model_dump(exclude_unset=True)["model_settings"] | variant
    table = tables.protocol_table(made_up({"rs": 30, "tuned": 24}, model_settings=settings))
    table = table.replace(ragged("x")[:-1], "")
    assert [line.split(" & ")[1:] for line in re.findall(r"(.* & 469 & .*) \\\\", table)] == [
        ["RS, equation 20", "100", "469", "0.001", "500", besides]
        for besides in ("", "decaying rate, weights averaged at 0.99")
    ]


def test_findings_are_those_that_lie_beside_the_results_with_their_numbers(made_up):
    experiment = made_up({"rs": 31.25}, epochs=5)
    said = r"We saw \resultnumber{mnist/rs/fid} and \resultnumber{claim/fid-of-rs-on-mnist}."
    experiment.paths.findings().write_text(rf"\setfinding{{abstract}}{{{said}}}")
    assert "We saw 31.2 and 31.2." in paper_of(experiment)
    other = made_up({"rs": 1}, folder="other")
    assert "setfinding" not in findings.text(other)


def test_labels_stay_as_typed_in_the_legend_and_the_pdf(made_up):
    labels = {"rs": "_mine", "sw": "a--b,,c", "cw": '"q" `r\''}
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries |= {name: entries[name] | {"label": label} for name, label in labels.items()}
    experiment = made_up(dict.fromkeys(labels, 1), model_settings=entries, epochs=5)
    (legend,) = traces.by_epoch(experiment, experiment.runs()).subfigs[0].legends
    assert [text.get_text() for text in legend.texts] == [*labels.values()]
    text = paper_of(experiment)
    assert all(f"{label} 1 1.0" in text for label in labels.values())


def test_a_diverged_seed_is_marked_and_left_out_of_the_mean(made_up):
    experiment = made_up({"rs": [20, 99, 22], "sw": [1, 1, 1]}, seeds=[0, 1, 2])
    for run in (Run("mnist", "rs", 1), *experiment.runs("mnist", "sw")):
        diverge(experiment, run, 7)
    table = table1(experiment, experiment.runs())
    assert re.search(r"Ours & 21\.0\S+ & diverged .*\nOur seeds & 3 \(1 diverged\) & 3 ", table)
    assert "SW & 3 & diverged &" in models_table(experiment)
    assert "mnist,rs,1,500,0,diverged_epoch,7" in tables.scores_csv(experiment)
    row = claim(experiment, "FID of RS on MNIST")
    assert (row.verdict, row.note) == ("not tested at this scale", "1 run diverged; local weights")


def test_the_paper_builds_even_if_every_run_diverged_at_once(made_up):
    experiment = made_up(dict.fromkeys(["rs", "reconstruction_only", "latent_only"], 1))
    for run in experiment.runs():
        diverge(experiment, run, 1)
    assert "RS on MNIST (seed 0, epoch 1)" in paper_of(experiment)
    assert experiment.paths.product("index.html").read_text().count("diverged in epoch 1") == 3


@pytest.fixture(scope="module")
def published():
    return Experiment.load(PUBLISHED / "experiment.json")


def test_the_published_tables_follow_from_the_published_runs(published):
    assert claims.claims_csv(published) == (PUBLISHED / "tables/claims.csv").read_text()
    assert tables.scores_csv(published) == (PUBLISHED / "tables/scores.csv").read_text()
    preset = Experiment(schema.load(PRESET), Paths(PUBLISHED))
    assert set(published.runs()) <= set(preset.runs())
    for run in published.runs():
        merge.require_protocol(published, preset, run)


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
    best = scores.set_index("model").value.idxmin()
    sharp = published.config.settings(dataset, "rs_sharp", epochs=20, precision="float32")
    assert published.config.settings(dataset, best) == sharp


def test_the_published_folder_is_small_and_its_first_seeds_give_samples(published):
    kept = (path for path in PUBLISHED.rglob("*") if path.parent.name != "previews")
    assert sum(path.stat().st_size for path in kept) < 40e6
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


def test_the_readmes_fids_are_the_published_ones_with_their_verdicts(published):
    (_, *models), *rows = markdown_table("README.md", "FID")
    verdicts = results.claims(published).set_index("claim")
    assert rows
    for (title, *ours), (_, *theirs) in zip(rows[::2], rows[1::2], strict=True):
        dataset = title.split("**")[1]
        assert ours == [fid_text(published, dataset, model) for model in models]
        for model, cell in zip(models[:3], theirs, strict=False):
            claim = verdicts.loc[f"FID of {model} on {dataset.split()[0]}"]
            assert cell == f"{claim.published}, {claim.verdict.removesuffix(' at this scale')}"


def test_the_readmes_sharp_fids_are_the_published_ones(published):
    (_, *datasets), (model, *shown), _ = markdown_table("README.md", "FID after 50 epochs")
    assert shown == [fid_text(published, dataset, model) for dataset in datasets]


def test_the_readmes_claims_are_among_the_published_ones(published):
    shown = set(markdown_table("README.md", "Claim")[1:])
    rows = results.claims(published).itertuples(index=False)
    assert shown
    assert shown <= {tuple(row[:4]) for row in rows}
