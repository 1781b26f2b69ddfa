"""Tables and the page, from result files with chosen values."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import PRESET, claim, diverge
from matplotlib.text import Text
from PIL import Image
from support import blobs

import rsvae
from rsvae.config import schema
from rsvae.config.paths import Run
from rsvae.config.settings import Settings
from rsvae.report import (
    page,
    results,
    settings_tables,
    tables,
)
from rsvae.report.catalogue import catalogue
from rsvae.report.figures import curves, sweep
from rsvae.report.latex import escape, ragged
from rsvae.report.reproduction import entries
from rsvae.report.reproduction.paper import rivals_table, table1
from rsvae.report.tables import models_table
from rsvae.util import files
from rsvae.util.errors import InputError


def test_table_1_is_datasets_by_distances_and_the_new_models_have_their_own(made_up):
    fid = {"rs": [20, 21, 22], "sw": [40, 41, 42], "rs_author": 25, "rs_tuned": [9, 9, 9]}
    experiment = made_up(fid, seeds=[0, 1, 2], samplers=["gmm"])
    artifacts = catalogue(experiment)
    table = table1(experiment, artifacts["table1"].runs)
    assert [line.split(" & ") for line in re.findall(r"(.* & .*) \\\\", table)] == [
        ["FID", "RS", "SW"],
        ["Ours", rf"\textbf{{{escape('21.0±2.5')}}}", escape("41.0±2.5")],
        ["Our seeds", "3", "3"],
        [escape("The author's weights"), "25.0", ""],
        ["Turinici", "29", "30"],
        ["Tabor et al.", "", escape("25–30")],
    ]
    table = rivals_table(experiment, artifacts["rivals_table"].runs)
    assert "Model & Seeds & Epochs & FID & KID & KID, gmm & Memorisation & Error" in table
    assert re.findall(r"^(.*) & 3 & 500 & \D*(\d+)", table, re.M) == [
        ("RS", "21"),
        ("RS tuned", "9"),
    ]


def test_a_shorter_rs_is_listed_with_the_cookbook_and_not_in_table_1(made_up):
    experiment = made_up({"rs": [20, 21, 22], "rs_short": 33, "vae": 44}, presets=[PRESET])
    assert [run.model for run in entries.compared(experiment, "mnist")] == ["rs"]
    table = models_table(experiment)
    assert re.search(r"100 epochs.*\nRS short & 3 & \D*33\.0.*\nVAE & 3 & 44\.0", table)


def test_a_method_of_the_users_is_compared_with_rs_even_if_it_is_swept(made_up):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries["mine"] = {"base": "rs", "cost": "absolute"}
    fid = {"rs": 1, "rs_lambda1": 2, "mine": 3}
    experiment = made_up(fid, model_settings=entries, sweep=[*fid])
    assert [run.model for run in catalogue(experiment)["rivals_table"].runs] == ["rs", "mine"]


def test_models_are_compared_only_at_one_length_and_on_features_that_they_have(made_up):
    fid = {"rs": 29, "sw": 31, "reconstruction_only": 70, "rs_lambda100": 35}
    fid |= {"rs_short": 33, "vae": 40}
    experiment = made_up(fid, presets=[PRESET], features=["inception", "dinov2"], seeds=[0, 1, 2])
    blocks = re.findall(r"\\emph\{(.*?)\}(.*?)Training", models_table(experiment), re.DOTALL)
    assert {title: re.findall(r"& [38] & \D*(\d+)", rows) for title, rows in blocks} == {
        "MNIST, 500 epochs, Inception features (FID, KID)": ["29", "31"],
        "MNIST, 100 epochs, Inception features (FID, KID)": ["33", "40"],
        "MNIST, 500 epochs, DINOv2 weights abababab features, 2,000 samples": ["29", "31"],
        "MNIST, 100 epochs, DINOv2 weights abababab features, 2,000 samples": ["33", "40"],
        "MNIST, 100 epochs, classifier features": ["70", "35"],
    }
    artifacts = catalogue(experiment)
    assert [run.model for run in artifacts["table1"].runs] == ["rs"] * 8 + ["sw"] * 8
    figure = sweep.lambda_sweep(experiment, artifacts["lambda_sweep"].runs)
    assert figure.axes[2].get_ylabel() == "Classifier FD"
    assert [*figure.axes[2].lines[0].get_ydata()] == [70, 35]
    assert claim(experiment, "MNIST, λ = 0: error at epoch 100").verdict == "differs"

    unlike = made_up(fid, presets=[PRESET], folder="unlike", sweep=["rs", "reconstruction_only"])
    assert "lambda_sweep" not in catalogue(unlike)


def test_tuning_compares_each_model_with_its_base_and_stays_out_of_other_tables(made_up):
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
    artifacts = catalogue(experiment)
    table = tables.tuning_table(experiment, artifacts.pop("tuning_table").runs)
    table = table.replace(ragged("x")[:-1], "")
    rows = [line.split(" & ") for line in re.findall(r"(.* & 1 & .*) \\\\", table)]
    assert [[*row[:3], *row[-2:]] for row in rows] == [
        ["RS", "", "", "30.0", ""],
        ["RS exact", "RS", "exact", "33.0", r"+10\%"],
        ["decay", "RS", "decaying rate", "24.0", escape("−20%")],
        ["smooth", "decay", escape("RS, Sobolev, s = 2, λ = 300"), "18.0", escape("−25%")],
    ]
    assert {run.dataset for shown in artifacts.values() for run in shown.runs or []} == {"mnist"}
    assert "decay" not in models_table(experiment) + settings_tables.protocol_table(experiment)
    assert claim(experiment, "FID of RS on MNIST").verdict == "inconclusive"


def test_the_protocol_shows_a_decaying_rate_and_averaged_weights(made_up):
    variant = {"tuned": {"base": "rs", "schedule": "cosine", "average": 0.99}}
    settings = schema.load().model_dump(exclude_unset=True)["model_settings"] | variant
    table = settings_tables.protocol_table(
        made_up({"rs": 30, "tuned": 24}, model_settings=settings)
    )
    table = table.replace(ragged("x")[:-1], "")
    assert [line.split(" & ")[1:] for line in re.findall(r"(.* & 469 & .*) \\\\", table)] == [
        ["RS, equation 20", "100", "469", "0.001", "500", besides]
        for besides in ("", "decaying rate, weights averaged at 0.99")
    ]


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


def test_scores_csv_ends_with_the_method_and_the_settings_that_differ(study):
    text = tables.scores_csv(study("models=[mine]"))
    assert text.startswith(
        "dataset,model,seed,epochs,samples,metric,value,feature_weights,feature_precision,"
        "real_images,method,weight,latent_dim,feature_network\n"
    )
    assert "mine-latent_dim_16-weight_10,2,10,20,probe_accuracy,0.82" in text
    assert ",mine,10.0,16,Inception\n" in text
    scores = pd.read_csv(io.StringIO(tables.scores_csv(study())))
    penalties = scores.groupby("method").penalty.first().dropna()
    assert penalties.to_dict() == {"mine": "a.py:pull", "rs": "energy"}


def test_results_open_from_python_without_the_runs_that_diverged(study):
    experiment = study()
    diverge(experiment, Run("fashion_mnist", "rs", 1), 5)
    results = rsvae.load_results("results/study")
    assert [run.seed for run in results.runs(model="rs")] == [0, 2]
    assert len(results.runs("fashion_mnist", "mine")) == 12
    (run, *_), traces = results.runs(model="mine-latent_dim_16-weight_10"), results.traces()
    rows = traces.query("method == 'mine' and weight == 10 and latent_dim == 16 and seed == 0")
    assert rows.rs.tolist() == pd.read_csv(experiment.paths.trace(run)).rs.tolist()
    assert len(results.codes(run)) == len(results.labels(run)) == 20
    assert results.name(run.model) == "Mine, λ = 10, latent dim = 16"
    with pytest.raises(InputError, match="no run with"):
        results.runs(model="mien")


def rewrite_nearest(experiment, run, **scores):
    sheet = {"samples": blobs(20), "training_images": blobs(20)}
    np.savez(experiment.paths.nearest(run), count=20, **sheet, **scores)


def page_text(experiment):
    """Return the page's HTML. Its figures are blank, since drawing them is slow."""
    for artifact in catalogue(experiment).values():
        if artifact.preview:
            artifact.preview.parent.mkdir(exist_ok=True)
            Image.new("L", (8, 8)).save(artifact.preview)
    return page.index(experiment)


def test_memorisation_is_shown_only_with_its_interval_and_its_own_count_of_seeds(study):
    experiment = study("models=[rs, vae]")
    first, *older = experiment.runs(None, "rs")
    rewrite_nearest(
        experiment, first, memorisation=0.59, memorisation_low=-0.7, memorisation_high=1
    )
    for run in older:
        rewrite_nearest(experiment, run, memorisation=0.77)
    rows = results.scores(experiment).query("model == 'rs' and metric.str.contains('memor')")
    assert rows[["seed", "value"]].to_numpy().tolist() == [[0, 0.59], [0, -0.7], [0, 1]]
    table = models_table(experiment).replace(r"\ensuremath{-}", "-").replace("{}", "")
    assert (
        r"& 0.59\rlap{\raisebox{2pt}{\textsuperscript{(1)}}}\textsubscript{[-0.70,1.00]} &" in table
    )
    assert r"& 0.02\textsubscript{[-0.04,0.10]} &" in table
    assert "only n of the model's seeds" in table
    assert "<td>0.59 [−0.70, 1.00]<sup>(1)</sup></td>" in page_text(experiment)


def test_the_interval_of_memorisation_also_covers_the_spread_of_the_seeds(study):
    experiment, values = study("models=[rs]"), [0.1, 0.2, 0.3]
    for run, value in zip(experiment.runs(), values, strict=True):
        ends = {"memorisation_low": value - 0.01, "memorisation_high": value + 0.3}
        rewrite_nearest(experiment, run, memorisation=value, **ends)
    low = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.95).low
    estimate = results.estimates(results.scores(experiment), "memorisation")["rs"]
    assert estimate.interval == pytest.approx((low, 0.5))


@pytest.mark.parametrize(
    ("setting", "weights", "name"),
    [
        ("facebook/dinov2-small", results.DINOV2_SMALL, "DINOv2 ViT-S/14"),
        ("/home/me/copy", results.DINOV2_SMALL, "DINOv2 ViT-S/14"),
        ("facebook/dinov2-large", "ab" * 32, "DINOv2 dinov2-large abababab"),
        ("facebook/dinov2-small", "ab" * 32, "DINOv2 weights abababab"),
    ],
)
def test_dinov2_is_named_after_the_weights_that_scored(study, setting, weights, name):
    experiment = study("models=[rs]", "seeds=0", "features=[dinov2]", f"dinov2={setting}")
    for path in (experiment.paths.root / "scores").rglob("*.json"):
        path.write_text(path.read_text().replace("ab" * 32, weights))
    assert f"{name} features" in models_table(experiment)
    assert f"{name} features" in settings_tables.facts_table(experiment)
    assert f"Fréchet distance ({name})" in page_text(experiment)
    assert f",{name}\n" in tables.scores_csv(experiment)


def test_no_cell_of_a_csv_is_a_formula(study):
    grid = 'model_settings.mine.grid={penalty.note: ["=1+1", "@x", "-x", -2], latent_dim: 8}'
    scores = pd.read_csv(io.StringIO(tables.scores_csv(study("models=[mine]", "seeds=0", grid))))
    assert set(scores["penalty.note"].dropna()) == {"'=1+1", "'@x", "'-x", "-2"}


def test_tables_and_figures_name_no_folder_and_keep_files_of_one_name_apart(study):
    paths = '["/home/secret one/x.npy", "/home/secret two/x.npy"]'
    grid = f"model_settings.mine.grid={{penalty.note: {paths}, latent_dim: 8}}"
    experiment = study("models=[mine, rs]", "seeds=0", "plot={scores: fid, against: weight}", grid)
    makers = (settings_tables.settings_table, settings_tables.protocol_table, models_table)
    texts = [make_table(experiment) for make_table in makers]
    texts.append(str([*results.scores(experiment)["penalty.note"]]))
    for draw in (curves.against_settings, curves.probe):
        figure = draw(experiment, experiment.runs())
        texts.append(" ".join(text.get_text() for text in figure.findobj(Text)))
    for text in texts:
        assert "secret" not in text
        assert len(set(re.findall(r"dir-\w{4}/x\.npy", text))) == 2


def test_a_run_with_select_reports_the_error_of_the_epoch_that_it_kept(study):
    held_out = "dataset_settings.fashion_mnist.holdout=100"
    experiment = study("models=[rs]", "seeds=0", held_out, "training.select=reconstruction")
    (run,), paths = experiment.runs(), experiment.paths
    trace = results.trace(experiment, run).assign(reconstruction=[9, 3, 7], seconds=[6, 30, 60])
    trace.to_csv(paths.trace(run))
    files.write_json(paths.record(run), files.read_json(paths.record(run)) | {"selected_epoch": 5})
    values = results.scores(experiment).query("model == 'rs'").set_index("metric").value
    assert (values.test_error, values.selected_epoch) == (3, 5)
    assert " & 3.0 & 0.80 & 1.0 " in models_table(experiment)  # The minutes are of all epochs.
    assert "& 3.0 &" in tables.tuning_table(experiment, [run])


def test_lists_and_parts_among_the_settings_are_shown_as_text(study):
    augment = ["flip", {"name": "shift", "pixels": 3}]
    changes = {"augment": augment, "optimizer": {"name": "AdamW", "weight_decay": 0.5}}
    changes |= {"objective": {"name": "/home/me/a.py:Noisy", "weight": 7}, "network": "resnet"}
    experiment = study("models=[rs, sw]", "seeds=0", f"model_settings.rs={json.dumps(changes)}")
    row = pd.read_csv(io.StringIO(tables.scores_csv(experiment))).iloc[0]
    assert json.loads(row.augment) == augment
    assert (row.optimizer, row["optimizer.weight_decay"]) == ("AdamW", 0.5)
    assert re.fullmatch(r"dir-\w{4}/a\.py:Noisy", row.objective)
    protocol = settings_tables.protocol_table(experiment)
    for text in ("Noisy, weight 7, RS, equation 20", "network resnet", "augment flip shift 3"):
        assert text in protocol
    assert "optimizer: AdamW; weight decay: 0.5" in settings_tables.settings_table(experiment)


def test_the_facts_give_the_precision_that_the_scores_record(study):
    experiment = study("models=[rs]", "seeds=0", "feature_precision=tf32")
    for path in (experiment.paths.root / "scores").rglob("*.json"):
        path.write_text(path.read_text().replace("tf32", "float32"))  # As a CPU records it.
    assert "2,000 samples in float32;" in settings_tables.facts_table(experiment)


def test_a_setting_that_was_removed_is_named_among_the_changes():
    base = Settings(image_penalty="patches", select="rs")
    changes = settings_tables.describe_changes(base, Settings(penalty="mmd"))
    assert changes == ["MMD", "no term on images", "last epoch"]


def test_rs_large_is_listed_apart_and_by_its_steps(made_up):
    experiment = made_up({"rs": 20, "rs_sharp": 12, "rs_large": 4}, epochs=100)
    artifacts = catalogue(experiment)
    rivals = rivals_table(experiment, artifacts["rivals_table"].runs)
    small, large = rivals.split("MNIST, with larger networks, 50,000 steps")
    assert ("RS sharp" in small, "RS large" in small, "RS large" in large) == (True, False, True)
    assert "25–75" in large
    assert tables.models_table(experiment).count(r"\emph{MNIST, ") == 2
    shown = [artifacts[name].runs[-1].model for name in ("image_term", "large_samples", "traces")]
    assert shown == ["rs_sharp", "rs_large", "rs_sharp"]


def test_scores_that_only_later_seeds_have_reach_the_tables_and_the_claims(made_up):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries["rs"]["also_score"] = {"inception": [1, 2]}
    changes = {"features": ["classifier"], "seeds": [0, 1, 2], "model_settings": entries}
    experiment = made_up({"rs": [99, 29, 29]}, **changes)
    assert "Inception features" in models_table(experiment)
    assert claim(experiment, "FID of RS on MNIST").reproduced == "29.0 ± 0.0"


def test_datasets_with_one_label_keep_their_own_blocks(made_up):
    entries = {key: {"source": "mnist", "label": "Digits"} for key in "ab"}
    experiment = made_up({"rs": 20, "rs_tuned": 19}, datasets=["a", "b"], dataset_settings=entries)
    table = rivals_table(experiment, catalogue(experiment)["rivals_table"].runs)
    assert table.count(r"\emph{Digits}") == 2
