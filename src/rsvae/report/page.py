"""index.html: the whole experiment on one page that needs no extractor."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from rsvae.base.pixels import Pixels
from rsvae.data import export
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.report import results, wording
from rsvae.report.catalogue import catalogue
from rsvae.report.intervals import Estimate

TRACED = {"reconstruction": "error", "rs": "RS", "sw": "SW", "cw": "CW"}


def index(experiment: Experiment) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    scores, root = results.scores(experiment), experiment.paths.root
    return templates.get_template("page.html").render(
        experiment=experiment,
        links=[p.path.relative_to(root) for p in catalogue(experiment).values() if not p.is_page],
        scores={name: _summary(experiment, name, scores) for name in experiment.datasets},
        claims=results.claims(experiment),
        cards={run: _card(experiment, run) for run in experiment.runs()},
    )


def _summary(experiment: Experiment, dataset: str, scores: pd.DataFrame) -> dict[str, Any]:
    scores = scores[scores.dataset == dataset]
    measured = scores[scores.metric != "diverged_epoch"]
    cells: dict[str, dict[str, str]] = {model: {} for model in scores.model.unique()}
    for metric, rows in measured.groupby("metric"):
        decimals = _decimals(rows.value.max())
        for model, values in rows.groupby("model").value:
            cells[str(model)][str(metric)] = Estimate.of(values).text(decimals)
    seeds = {
        m: wording.seeds(experiment, experiment.runs(dataset, m) or [experiment.floor(dataset)])
        for m in cells
    }
    epochs = scores.groupby("model").epochs.max()
    return {
        "metrics": measured.metric.unique(),
        "cells": cells,
        "epochs": epochs,
        "seeds": seeds,
        "real": results.real_count(experiment, dataset),
    }


def _decimals(largest: float) -> int:
    if largest >= 10:
        return 1
    return 4 if largest < 0.1 else 3


def _card(experiment: Experiment, run: Run) -> dict[str, Any]:
    if epoch := results.diverged_epoch(experiment, run):
        return {"pictures": {}, "lines": {}, "length": f"diverged in epoch {epoch}"}
    trace, sheets = results.trace(experiment, run), results.sheets(experiment, run)
    pictures = {"samples": _data_url(sheets["samples"][:32])}
    if "originals" in sheets:
        pairs = export.paired(sheets["originals"], sheets["reconstructions"])
        pictures["test images and their reconstructions"] = _data_url(pairs[:16])
    curves = {name: trace[column] for column, name in TRACED.items() if trace[column].notna().all()}
    lines = {
        name: (_polyline(curve), curve.iloc[0], curve.iloc[-1]) for name, curve in curves.items()
    }
    return {"pictures": pictures, "lines": lines, "length": wording.length(experiment, [run])}


def _data_url(images: Pixels) -> str:
    png = io.BytesIO()
    export.sheet(images, columns=8).save(png, "png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _polyline(curve: pd.Series) -> str:
    """The points of the curve in a box of 100 × 30, on a log scale."""
    logs = np.log(curve.clip(lower=1e-12).to_numpy())
    heights = 28 - 26 * (logs - logs.min()) / (np.ptp(logs) or 1)
    places = 100 * curve.index.to_numpy() / curve.index[-1]
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, heights, strict=True))
