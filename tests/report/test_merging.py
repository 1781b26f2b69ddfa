"""Merging runs into a published folder, with result files that have chosen values."""

import pytest
from made_up import PRESET, WAVE

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths, Run
from rsvae.pipeline import merge
from rsvae.report import results
from rsvae.util.errors import InputError


@pytest.fixture
def merge_finished(monkeypatch):
    """Return `merge` for made-up runs, which count as scored if their files exist."""

    def states(experiment):
        return dict.fromkeys(experiment.runs(), (0, merge.status.SCORED))

    monkeypatch.setattr(merge, "Jobs", lambda experiment: experiment)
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
    second.paths.score("inception", second.real_baselines()[0]).unlink()
    second.paths.study("distance_costs").write_text("timed on another machine")
    assert merge_finished(second, target) == [Run("mnist", "sw", 0)]
    assert results.study(target, "distance_costs").equals(results.study(first, "distance_costs"))
    merged = Experiment.load(target.paths.root / "experiment.json")
    assert (merged.runs(), merged.real_baselines()) == (first.runs(), first.real_baselines())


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
        source.paths.score("classifier", source.real_baseline("mnist")).unlink(missing_ok=True)
        return merge_finished(source, target)

    merge_finished(made_up({"rs_lambda1": 5}, presets=[PRESET], weights="aa"), target)
    floor = target.paths.score("classifier", target.real_baseline("mnist"))
    assert merge("a", "sw", weights="bb") == target.runs("mnist", "sw")
    with pytest.raises(InputError, match="another classifier than mnist/rs_lambda1/seed0"):
        merge("b", "rs_lambda10", weights="bb")
    assert floor.exists()
    assert len(merge("c", "rs_lambda1", "rs_lambda10", weights="bb")) == 6
    assert not floor.exists()
