"""index.html: the whole experiment on one page that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from rsvae.data import export
from rsvae.data.collection import Pixels
from rsvae.experiment import Experiment, Run
from rsvae.report import results
from rsvae.report.catalogue import catalogue
from rsvae.report.intervals import Estimate

TRACED = {"reconstruction": "error", "rs": "RS", "sw": "SW", "cw": "CW"}


def index(experiment: Experiment) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    scores = results.scores(experiment)
    return templates.get_template("page.html").render(
        experiment=experiment,
        links=[product.path for name, product in catalogue(experiment).items() if name != "index"],
        scores={name: _summary(scores[scores.dataset == name]) for name in experiment.datasets},
        claims=results.claims(experiment),
        cards={run: _card(experiment, run) for run in experiment.runs()},
    )


def _summary(scores: pd.DataFrame) -> dict[str, Any]:
    cells: dict[str, dict[str, str]] = {model: {} for model in scores.model.unique()}
    for metric, rows in scores.groupby("metric"):
        decimals = 1 if rows.value.max() >= 10 else 4 if rows.value.max() < 0.1 else 3
        for model, values in rows.groupby("model").value:
            cells[str(model)][str(metric)] = Estimate.of(values).text(decimals)
    by_model = scores.groupby("model")
    counts = {"epochs": by_model.epochs.max(), "seeds": by_model.seed.nunique()}
    return {"metrics": scores.metric.unique(), "cells": cells} | counts


def _card(experiment: Experiment, run: Run) -> dict[str, Any]:
    trace, sheets = results.trace(experiment, run), results.sheets(experiment, run)
    pictures = {"samples": _data_url(sheets["samples"][:32])}
    if "originals" in sheets:
        pairs = export.paired(sheets["originals"], sheets["reconstructions"])
        pictures["test images and their reconstructions"] = _data_url(pairs[:16])
    curves = {name: trace[column] for column, name in TRACED.items() if trace[column].notna().all()}
    lines = {
        name: (_polyline(curve), curve.iloc[0], curve.iloc[-1]) for name, curve in curves.items()
    }
    return {"pictures": pictures, "lines": lines, "epochs": trace.index[-1]}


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
