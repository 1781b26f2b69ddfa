"""`rsvae check` compares a GPU's TF32 and float16 features with the CPU's float32."""

from types import SimpleNamespace

import pytest
import torch

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.pipeline import device_comparison, gpu_check


@pytest.mark.parametrize("precision", ["tf32", "float16"])
def test_only_features_close_to_float32_pass_and_tf32_is_recorded(tmp_path, monkeypatch, precision):
    config = schema.load(texts=["features=classifier", f"feature_precision={precision}"])
    worker = SimpleNamespace(gpu=SimpleNamespace(name="H100"), run=lambda f, *given: f(*given))
    monkeypatch.setattr(gpu_check, "tf32_marker", lambda *_: tmp_path / "marker")
    for error, failed in ((0.001, []), (0.05, ["classifier features"])):
        outputs = {("cpu", "float32"): torch.ones(4), ("cuda", precision): torch.ones(4) + error}
        monkeypatch.setattr(device_comparison, "features", lambda *a, o=outputs: o[a[2:]])
        assert [*gpu_check._failing_features(Experiment(config, Paths(tmp_path)), worker)] == failed
        assert (tmp_path / "marker").exists() == (precision == "tf32" and not failed)
