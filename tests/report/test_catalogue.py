"""The catalogue lists every result file that an artifact reads."""

import sys
from pathlib import Path

import pytest

from rsvae.report.catalogue import catalogue, make

MODELS = ["rs", "sw", "rs_sharp", "rs_lambda1", "rs_lambda10", "reconstruction_only", "latent_only"]


def reproduction(made_up, study):
    datasets = {"mnist": {"source": "mnist"}, "held_out": {"source": "mnist", "holdout": 100}}
    return made_up(
        dict.fromkeys(MODELS, 1),
        datasets=[*datasets],
        dataset_settings=datasets,
        sweep=["rs_lambda1", "rs_lambda10"],
        epochs=30,
    )


def conditional_study(made_up, study):
    return study("models=[rs, vae]", "model_settings.rs={conditional: true, score_epochs: [5]}")


@pytest.mark.end_to_end
@pytest.mark.parametrize("experiment_of", [reproduction, conditional_study])
def test_needs_lists_every_result_file_that_is_opened(made_up, study, experiment_of):
    experiment = experiment_of(made_up, study)
    recordings = []

    def record(event, arguments):
        if recordings and event == "open" and "r" in (arguments[1] or ""):
            recordings[0].add(Path(str(arguments[0])))

    sys.addaudithook(record)  # It cannot be removed, and does nothing once the list is empty.
    for name, artifact in catalogue(experiment).items():
        recordings.append(set())
        try:
            make(experiment, artifact, **artifact.files)
        finally:
            opened = recordings.pop()
        read = {path for path in opened if experiment.paths.root in path.parents and path.exists()}
        assert read or name == "settings_table", name
        assert read <= set(artifact.needs), name
