"""Differences from a baseline, against SciPy's Welch test and worked examples of Holm's method."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import STUDY_FID

from rsvae.report import comparisons, tables
from rsvae.report.catalogue import catalogue


def read(experiment):
    return pd.read_csv(io.StringIO(comparisons.comparisons_csv(experiment, experiment.runs())))


def test_each_difference_has_scipys_interval_and_p_value(study):
    table = read(study())
    fids = table.query("metric == 'fid'")
    assert len(fids) == len(STUDY_FID) - 1
    for row in fids.itertuples():
        test = scipy.stats.ttest_ind(STUDY_FID[row.model], STUDY_FID[row.baseline], equal_var=False)
        interval = row.difference - row.margin, row.difference + row.margin
        assert interval == pytest.approx(test.confidence_interval(0.95))
        assert row.p_value == pytest.approx(test.pvalue)
    assert table.p_holm.min() == pytest.approx(table.p_value.min() * table.p_value.count())
    assert set(table.metric) == {"fid", "kid", "test_error", "probe_accuracy"}


@pytest.mark.parametrize(
    ("p_values", "adjusted"),
    [
        ([0.01, 0.04, np.nan, 0.03, 0.005], [0.03, 0.06, np.nan, 0.06, 0.02]),
        ([0.6, 0.02, 0.02, 0.7], [1, 0.08, 0.08, 1]),
    ],
)
def test_holms_adjustment(p_values, adjusted):
    np.testing.assert_allclose(comparisons.holm(pd.Series(p_values)), adjusted)


def test_a_grids_models_are_compared_with_its_base_and_no_pair_is_tested_twice(study):
    experiment = study("seeds=0", "model_settings.mine.base=sw", "models=[mine, rs, sw]")
    grid = {model: "sw" for model in STUDY_FID if model.startswith("mine")}
    assert tables.baselines(experiment, experiment.runs()) == grid | {"sw": "rs"}


def test_only_a_significant_difference_is_bold(study):
    experiment = study("models=[rs, vae]")
    table = comparisons.comparisons_table(experiment, catalogue(experiment)["comparisons"].runs)
    assert ": minus RS" in table
    assert r"VAE & \textbf{10.0}\textsubscript{" in table
    assert table.count("textbf") == 1


def test_one_seed_gives_a_difference_and_no_test(study):
    table = read(study("models=[rs, vae]", "seeds=0"))
    assert table.query("metric == 'fid'").difference.tolist() == [10]
    assert table[["margin", "p_value", "p_holm"]].isna().all(axis=None)
    assert "comparisons" not in catalogue(study("models=[rs]"))
