"""Write index.html: the whole experiment on one page that works offline."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from rsvae.config import grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, RECORD, TRACE, WEIGHTS, Run
from rsvae.config.registry import METRICS
from rsvae.config.schema import REAL_IMAGES
from rsvae.data import export
from rsvae.report import paper_inputs, results, tables, wording
from rsvae.report.catalogue import PREVIEW_DPI, catalogue
from rsvae.report.figures import style

TRACED = {
    "reconstruction": "Test error",
    "rs": "Radon–Sobolev",
    "sw": "Sliced Wasserstein",
    "cw": "Cramér–Wold",
}
# At this scale the figures' text is as large as the page's.
PIXELS_PER_INCH = 130
LONGEST_WEBP_SIDE = 16383


def index(experiment: Experiment) -> str:
    """Return the page's HTML."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    scores = results.scores(experiment)
    # What the user's scripts make comes last.
    artifacts = sorted(catalogue(experiment).values(), key=lambda one: bool(one.script))
    figures = [(one.path, one.caption, one.preview) for one in artifacts if one.preview]
    others = [one.path for one in artifacts if not (one.preview or one.is_page)]
    for path in paper_inputs.from_rules(experiment, PAPER):
        if path.suffix in (".tex", ".txt"):
            others.append(path)
        else:
            figures.append((path, "Made by a rule of your own.", path))
    return templates.get_template("page.html").render(
        experiment=experiment,
        results=results,
        wording=wording,
        figures=figures,
        other_files=others,
        scores={name: _score_table(experiment, name, scores) for name in experiment.datasets},
        run_files=(TRACE, RECORD, WEIGHTS),
        preview_of=_preview,
        pictures=_pictures,
        curves=_curves,
        line_of=style.line_of,
    )


def _preview(path: Path) -> dict[str, Any]:
    with Image.open(path) as image:
        return {"width": image.width * PIXELS_PER_INCH // PREVIEW_DPI, "url": _data_url(image)}


def _score_table(experiment: Experiment, dataset: str, scores: pd.DataFrame) -> dict[str, Any]:
    """Return the headings of one dataset's table, and its settings and scores by model."""
    scores, firsts = scores[scores.dataset == dataset], experiment.first_runs(dataset)
    keys = [key for key in experiment.grid_keys(firsts) if key != "epochs"]
    settings = {}
    for model, runs in results.by_model(experiment.runs(dataset)).items():
        values = experiment.setting_values(runs[0], [*keys, "epochs"])
        cells = (grids.format_value(values.get(key, "")) for key in (*keys, "epochs"))
        settings[model] = [*cells, wording.seeds(experiment, runs)]
    if experiment.real_baseline(dataset) in experiment.real_baselines():
        settings[REAL_IMAGES] = [""] * (len(keys) + 2)
    metrics = [name for name in METRICS if (scores.metric == name).any()]
    columns = [tables.score_column(scores, metric) for metric in metrics]
    return {
        "headings": [*map(grids.setting_label, keys), "Epochs", "Seeds"],
        "settings": settings,
        "metrics": {m: (wording.metric_words(scores, m), METRICS[m].better) for m in metrics},
        "scores": {model: [column.get(model) for column in columns] for model in settings},
    }


def _pictures(experiment: Experiment, run: Run) -> dict[str, str]:
    """Return the data URL of each of the run's sheets, by title."""
    sheets, shown = results.sheets(experiment, run), {}
    if "class_samples" in sheets:
        shown["samples, with a row for each class"] = np.concatenate(sheets["class_samples"][:10])
    elif "samples" in sheets:
        shown["samples"] = sheets["samples"][:32]
    if "originals" in sheets:
        pairs = export.paired(sheets["originals"], sheets["reconstructions"])
        shown["test images and their reconstructions"] = pairs[:16]
    return {name: _data_url(style.sheet(images, 8, 800)) for name, images in shown.items()}


def _curves(experiment: Experiment, run: Run) -> Iterator[tuple[str, str, float, float]]:
    """Yield the name, the SVG points, and the first and last value of each column of the trace."""
    if results.diverged_epoch(experiment, run) or not experiment.is_trained(run):
        return
    trace = results.trace(experiment, run)
    for column, name in TRACED.items():
        if (curve := trace[column]).notna().all():
            yield name, _polyline(curve), curve.iloc[0], curve.iloc[-1]


def _data_url(image: Image.Image) -> str:
    """Encode an image as lossless WebP, half the size of PNG. `quality` sets only the effort."""
    image.thumbnail((LONGEST_WEBP_SIDE, LONGEST_WEBP_SIDE))
    webp = io.BytesIO()
    image.save(webp, "webp", lossless=True, quality=25, method=2)
    return f"data:image/webp;base64,{base64.b64encode(webp.getvalue()).decode()}"


def _polyline(curve: pd.Series) -> str:
    """Return the SVG points of the curve in a box of 100 × 30, on a log scale."""
    logs = np.log(curve.clip(lower=1e-12).to_numpy())
    heights = 28 - 26 * (logs - logs.min()) / (np.ptp(logs) or 1)
    places = 100 * curve.index.to_numpy() / curve.index[-1]
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, heights, strict=True))
