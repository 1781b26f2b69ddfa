"""Verdicts, from result files whose right answers are known."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import WAVE, claim

from rsvae.config import schema
from rsvae.config.paths import Run
from rsvae.report.catalogue import catalogue
from rsvae.report.reproduction import claims, oscillations


@pytest.mark.parametrize(
    ("fids", "verdict", "note"),
    [
        ([29.0, 29.5, 30.0], "reproduced", ""),
        ([20.0, 20.5, 21.0], "differs", ""),
        ([34.0, 34.2, 34.4], "differs", ""),
        (
            [24.0, 25.0, 26.0],
            "inconclusive",
            "inside the tolerance, but the interval crosses 24.65",
        ),
        (
            [33.0, 33.5, 34.0],
            "inconclusive",
            "outside the tolerance, but the interval crosses 33.35",
        ),
        ([9.0, 29.0, 49.0], "inconclusive", "crosses 24.65 and 33.35"),
        ([29.0], "inconclusive", "inside the tolerance, but one seed gives no interval"),
        ([290.0], "inconclusive", "outside the tolerance, but one seed gives no interval"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(made_up, fids, verdict, note):
    row = claim(made_up({"rs": fids}, seeds=[*range(len(fids))]), "FID of RS on MNIST")
    assert (row.published, row.verdict) == ("29", verdict)
    assert row.reproduced.startswith(f"{np.mean(fids):.1f}")
    assert row.note.removesuffix("local weights").removesuffix("; ").endswith(note)


def test_with_one_seed_no_claim_that_rests_on_training_is_decided(made_up):
    models = ["rs", "sw", "cw", "rs_coarse", "reconstruction_only", "latent_only"]
    table = pd.read_csv(io.StringIO(claims.claims_csv(made_up(dict.fromkeys(models, 29)))))
    tested = table.query("kind == 'experiment' and verdict != 'not tested at this scale'")
    assert tested.verdict.tolist() == ["inconclusive"] * 14


@pytest.mark.parametrize(
    ("cw", "verdict", "note"),
    [
        ([26.0, 26.2, 26.4], "reproduced", "RS is lower than CW by 1.0 ± 0.5: a real gap, within"),
        ([22.0, 22.2, 22.4], "inconclusive", "SW by 3.5 ± 0.5: a real gap, at the edge"),
        ([22.0, 26.0, 30.0], "inconclusive", "too few seeds"),
        ([31.0, 31.2, 31.4], "differs", "a real gap, beyond the tolerance of 3.8"),
        ([26.0], "inconclusive", "one seed gives no interval"),
    ],
)
def test_generating_equally_well_needs_intervals_within_15_percent(made_up, cw, verdict, note):
    fid = {"rs": [25, 25.2, 25.4], "sw": [25.5, 25.7, 25.9], "cw": cw}
    experiment = made_up(fid, seeds=[*range(len(cw))])
    row = claim(experiment, "RS, SW and CW generate about equally well on MNIST")
    assert (row.published, row.verdict, row.kind) == ("FID 28 to 30", verdict, "experiment")
    assert note in row.note


@pytest.mark.parametrize(
    ("coarse", "verdict"),
    [
        ([26.0], "inconclusive"),
        ([26.0, 25.0, 27.0], "inconclusive"),
        ([30.0, 29.0, 31.0], "reproduced"),
        ([20.0, 19.0, 21.0], "differs"),
    ],
)
def test_one_model_is_worse_only_if_the_gaps_interval_is_above_0(made_up, coarse, verdict):
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries["rs_coarse"]["seeds"] = [*range(len(coarse))]
    fid = {"rs": [25.6, 23.8, 25.1], "rs_coarse": coarse}
    experiment = made_up(fid, seeds=[0, 1, 2], model_settings=entries)
    assert claim(experiment, "MNIST: equation 30 against 20, by FID").verdict == verdict


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"epochs": 100}, "100 epochs"),
        ({"epochs": 505}, "505 epochs"),
        ({"samples": 500}, "500 samples"),
        ({"feature_precision": "bfloat16"}, "bfloat16"),
        ({"feature_precision": "float16"}, "float16"),
        ({"training": {"weight": 10}}, "other weight"),
    ],
)
def test_another_protocol_gets_no_verdict(made_up, changes, note):
    row = claim(made_up({"rs": 29}, **changes), "FID of RS on MNIST")
    assert row.verdict == "not tested at this scale"
    assert note in row.note


def test_a_setting_beyond_the_paper_gets_no_verdict(made_up):
    changes = {"augment": ["flip"], "optimizer": "AdamW", "warmup_epochs": 1, "clip_norm": 1}
    changes |= {"conditional": True, "compile": True, "precision": "tf32", "select": "rs"}
    changes |= {"objective": "mine.py:Mine", "network": "resnet"}
    entries = {"mnist": {"source": "mnist", "holdout": 100} | changes}
    row = claim(made_up({"rs": 29}, dataset_settings=entries), "FID of RS on MNIST")
    assert row.verdict == "not tested at this scale"
    assert {f"other {key}" for key in changes} <= set(row.note.split("; "))


def test_scores_in_tf32_get_a_verdict(made_up):
    experiment = made_up({"rs": [29, 29]}, seeds=[0, 1], feature_precision="tf32")
    assert claim(experiment, "FID of RS on MNIST").verdict == "reproduced"


def test_the_automatic_network_is_the_papers(made_up):
    experiment = made_up(
        {"rs": [29, 29]}, seeds=[0, 1], dataset_settings={"mnist": {"source": "mnist"}}
    )
    assert claim(experiment, "FID of RS on MNIST").verdict == "reproduced"


def test_a_copy_that_stands_for_a_dataset_gets_no_verdict(made_up):
    copy = {"source": "a.tar", "stands_for": "cifar10", "network": "conv", "latent_dim": 64}
    entries = {"jpeg": copy | {"batch_size": 391}}
    experiment = made_up({"rs": 117}, datasets=["jpeg"], dataset_settings=entries)
    row = claim(experiment, "FID of RS on CIFAR-10")
    assert (row.reproduced, row.verdict) == ("117.0", "not tested at this scale")


def test_the_real_dataset_replaces_its_copy_only_if_rs_ran_on_it(made_up):
    values = schema.load().model_dump(exclude_unset=True)
    copy = {"label": "JPEG copy", "source": "photos", "stands_for": "cifar10", "batch_size": 391}
    datasets, fid = ["cifar10", "cifar10_jpeg"], {"rs": [117, 117], "rs_sharp": [90, 90]}
    entries = values["model_settings"]
    entries["rs"]["datasets"], entries["rs_sharp"]["datasets"] = ["cifar10_jpeg"], ["cifar10"]
    options = {"seeds": [0, 1], "datasets": datasets, "model_settings": entries}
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
    experiment = made_up({"rs": [29, 29]}, {"rs": curves}, seeds=[0, 1])
    row = claim(experiment, "MNIST, λ = 100: RS at epoch 100")
    assert (row.reproduced, row.verdict) == ("0.0050 ± 0.0000", "reproduced")
    r = scipy.stats.pearsonr(curves["rs_paper"][20:], other[20:]).statistic
    row = claim(experiment, "Correlation of RS and SW on MNIST")
    assert (row.reproduced, row.verdict) == (f"{r:.2f} ± 0.00".replace("-", "−"), "differs")


def test_the_rule_for_lambda_is_the_ratio_of_oscillations_without_the_trend(made_up):
    curves = {
        "reconstruction_only": {"reconstruction": 11 + 300 / np.arange(50, 151) + 0.07 * WAVE},
        "latent_only": {"rs_paper": 0.001 * WAVE},
    }
    experiment = made_up(dict.fromkeys(curves, 100), curves)
    assert oscillations.suggested_weight(experiment, "mnist")[2] == pytest.approx(70, rel=0.01)


def test_an_oscillation_is_the_standard_deviation_of_independent_jitter():
    epochs = np.arange(5, 50_001, 5)
    values = np.exp(-epochs / 9000) + np.random.default_rng(0).normal(0, 0.01, len(epochs))
    trace = pd.DataFrame({"rs": values}, index=epochs)
    assert oscillations.oscillation(trace, "rs") == pytest.approx(0.01, rel=0.03)
