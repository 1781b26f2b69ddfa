"""Result files with chosen values, in place of training."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from support import REPOSITORY, blobs, pdf_text
from support import run as run_command

from rsvae.config import records
from rsvae.config.registry import metric_name
from rsvae.report import results
from rsvae.report.reproduction import claims
from rsvae.util import files

PRESET = REPOSITORY / "workflow/presets/reference.yaml"
SEARCHES = PRESET.with_name("searches.yaml")
PUBLISHED = REPOSITORY / "results/reference"
# By model and seed, for the fixture `study`.
STUDY_FID = {
    "mine-latent_dim_8-weight_10": [30, 31, 35],
    "mine-latent_dim_8-weight_100": [20, 21, 22],
    "mine-latent_dim_16-weight_10": [50, 51, 52],
    "mine-latent_dim_16-weight_100": [40, 41, 42],
    "rs": [60, 61, 62],
    "vae": [70, 71, 72],
}
MEMORISATION = {"memorisation": 0.02, "memorisation_low": -0.04, "memorisation_high": 0.1}
WAVE = np.sin(np.arange(101) * 2.0)


def write_results(experiment, fid, curves=None, images="hash", weights="ab"):
    """Write every result file of the experiment. `fid` and `curves` are by model."""
    for run in experiment.runs():
        write_run(experiment, run, (curves or {}).get(run.model, {}), images)
    for run in experiment.runs() + experiment.real_baselines():
        value = float(np.resize(fid.get(run.model, 1), 8)[run.seed])
        for scoring in experiment.scorings(run):
            network = scoring.extractor
            write_score(experiment, experiment.score_file(run, scoring), network, value, weights)
            for epoch in experiment.score_epochs(run) if run.model != "real_images" else []:
                path = experiment.paths.score(network, experiment.paths.at_epoch(run, epoch))
                write_score(experiment, path, network, value + 100 / epoch, weights)
    for dataset in experiment.datasets:
        counts = dict.fromkeys(("train_images", "test_images", "traced_images"), 10_000)
        summary = {"shape": [1, 16, 16], "random_image_error": 105.71} | counts
        summary["read"] = {"classes": ["cat", "$dog$"]}
        files.write_json(experiment.paths.summary(dataset), summary)
        classifier = {"task": "labels", "training_accuracy": 0.9}
        files.write_json(experiment.paths.classifier_record(dataset), classifier)


def write_score(experiment, path, network, value, weights):
    scores = {metric_name(network, "fd"): value, metric_name(network, "kd"): 0.01}
    precision = experiment.config.feature_precision
    origin = {"network": network, "weights_sha256": weights * 32, "precision": precision}
    record = {"scores": scores, "samples": experiment.config.samples, "real_images": 20}
    files.write_json(path, record | {"features": origin, "class_shares": [0.25, 0.75]})


def write_run(experiment, run, curves, images):
    settings = experiment.settings(run)
    record = {"settings": settings.model_dump(), "data_sha256": images, "latent_dim": 8}
    record |= {"format_version": 1, "code": {}, "device": "cpu", "threads": 1}
    files.write_json(experiment.paths.record(run), record)
    epochs = [1, *range(5, settings.epochs + 1, 5)]
    names = ("reconstruction", "rs", "rs_paper", "sw", "cw")
    columns = dict.fromkeys(names, 2 + WAVE / 10) | curves
    trace = pd.DataFrame(columns).reindex(range(len(epochs)), method="ffill")
    trace = trace.assign(epoch=epochs, seconds=60.0)
    arrays = dict.fromkeys(("samples", "originals", "reconstructions", "interpolations"), blobs(64))
    if settings.encoder == "none":
        trace[[*names]], arrays = np.nan, {"samples": blobs(64)}
    if settings.conditional:
        arrays["class_samples"] = blobs(16).reshape(2, 8, 1, 16, 16)
    trace.to_csv(experiment.paths.trace(run), index=False)
    np.savez(experiment.paths.sheets(run), **arrays)
    for sampler in experiment.samplers(run):
        sheet = {"samples": blobs(20), "training_images": blobs(20, seed=1)}
        np.savez(experiment.paths.nearest(run, sampler), count=20, **MEMORISATION, **sheet)
    experiment.paths.weights(run).write_text("")
    latents = np.random.default_rng(run.seed).normal(size=(20, 8))
    encoded = {
        "codes": latents,
        "labels": np.arange(20) % 2,
        "traversals": blobs(56).reshape(8, 7, 1, 16, 16),
    }
    probe = {"accuracy": 0.8 + run.seed / 100, "test_images": 20}
    encodes = settings.encoder != "none"
    np.savez(experiment.paths.codes(run), **encoded if encodes else {})
    files.write_json(experiment.paths.probe(run), probe if encodes else {})


def diverge(experiment, run, epoch):
    paths = experiment.paths
    files.write_json(paths.record(run), records.read(paths.run(run)) | {"diverged_epoch": epoch})
    results.trace(experiment, run).loc[: epoch - 1].to_csv(paths.trace(run))
    for path in (paths.sheets(run), paths.codes(run), paths.nearest(run)):
        path.write_text("")
    for path in (paths.score("inception", run), paths.probe(run)):
        path.write_text("{}")


def pasted(folder, narrow, wide):
    """Return the text of a two-column article with those tables, which must all fit."""
    floats = [("table", path) for path in narrow] + [("table*", path) for path in wide]
    body = "".join(
        rf"\begin{{{kind}}}\footnotesize\setlength\tabcolsep{{3pt}}{path.read_text()}\end{{{kind}}}"
        for kind, path in floats
    )
    head = r"\documentclass[twocolumn]{article}\usepackage{booktabs,times}"
    (folder / "pasted.tex").write_text(rf"{head}\begin{{document}}Text.{body}\end{{document}}")
    log = run_command("pdflatex", "-interaction=nonstopmode", "pasted.tex", cwd=folder)
    assert r"Overfull \hbox" not in log
    return pdf_text(folder / "pasted.pdf")


def claim(experiment, text):
    table = pd.read_csv(io.StringIO(claims.claims_csv(experiment)), dtype=str, index_col="claim")
    return table.loc[text]


def write(file, text):
    files.write(Path(file), text)
