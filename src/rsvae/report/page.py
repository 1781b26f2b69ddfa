"""Write index.html: the whole experiment on one page that works offline."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from rsvae.config import grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, RECORD, TRACE, WEIGHTS, Run
from rsvae.config.registry import METRICS, SAMPLERS
from rsvae.config.schema import REAL_IMAGES
from rsvae.data import export
from rsvae.report import paper_inputs, results, wording
from rsvae.report.catalogue import PREVIEW_DPI, catalogue
from rsvae.report.figures import style
from rsvae.util.pixels import Pixels

TRACED = {
    "reconstruction": "Test error",
    "rs": "Radon–Sobolev",
    "sw": "Sliced Wasserstein",
    "cw": "Cramér–Wold",
}
# At this scale the figures' text is as large as the page's.
PIXELS_PER_INCH = 130
LONGEST_WEBP_SIDE = 16383


class ShownFigure(NamedTuple):
    file: Path
    caption: str
    picture: str | None
    """The preview as a data URL. Without one, the browser shows the PDF itself."""
    width: int | None = None


def index(experiment: Experiment) -> str:
    """Return the page's HTML."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    scores, root = results.scores(experiment), experiment.paths.root
    # What the user's scripts make comes last.
    artifacts = sorted(catalogue(experiment).values(), key=lambda one: bool(one.script))
    figures = [_shown(root, one.path, one.caption, one.preview) for one in artifacts if one.preview]
    tables = [one.path for one in artifacts if not (one.preview or one.is_page)]
    for path in paper_inputs.from_rules(experiment, PAPER):
        if path.suffix in (".tex", ".txt"):
            tables.append(path)
        else:
            picture = None if path.suffix == ".pdf" else path
            figures.append(_shown(root, path, "Made by a rule of your own.", picture))
    return templates.get_template("page.html").render(
        experiment=experiment,
        figures=figures,
        tables=[path.relative_to(root) for path in tables],
        scores={name: _score_table(experiment, name, scores) for name in experiment.datasets},
        claims=results.claims(experiment) if experiment.config.reproduction else None,
        run_files={run: _run_files(experiment, run) for run in experiment.runs()},
        cards={run: _card(experiment, run) for run in experiment.runs()},
    )


def _shown(root: Path, file: Path, caption: str, picture: Path | None) -> ShownFigure:
    if picture is None:
        return ShownFigure(file.relative_to(root), caption, None)
    with Image.open(picture) as image:
        width = image.width * PIXELS_PER_INCH // PREVIEW_DPI
        return ShownFigure(file.relative_to(root), caption, _data_url(image), width)


def _score_table(experiment: Experiment, dataset: str, scores: pd.DataFrame) -> dict[str, Any]:
    """Return the headings and rows of one dataset's table, for the template."""
    scores, firsts = scores[scores.dataset == dataset], experiment.first_runs(dataset)
    keys = [key for key in experiment.grid_keys(firsts) if key != "epochs"]
    metrics = [name for name in METRICS if (scores.metric == name).any()]
    rows: dict[str, dict[str, Any]] = {}
    seed_counts = {REAL_IMAGES: 1}
    for run in firsts:
        values = experiment.setting_values(run, keys)
        runs = experiment.runs(dataset, run.model)
        seed_counts[run.model] = len(results.finished(experiment, runs))
        settings = [wording.setting(values.get(key, "")) for key in keys]
        rows[run.model] = {
            "label": experiment.label_without_grid(run.model),
            "colour": style.line_of(experiment, run.model)["color"],
            "settings": [
                *settings,
                experiment.settings(run).epochs,
                wording.seeds(experiment, runs),
            ],
            "scores": {},
        }
    if experiment.real_baseline(dataset) in experiment.real_baselines():
        label, blank = experiment.model_label(REAL_IMAGES), [""] * (len(keys) + 2)
        rows[REAL_IMAGES] = {"label": label, "colour": None, "settings": blank, "scores": {}}
    for metric in metrics:
        decimals = wording.decimals(scores, metric)
        estimates = results.estimates(scores, metric)
        best = results.best_model(estimates, metric)
        for model, estimate in estimates.items():
            fewer_seeds = estimate.count if estimate.count != seed_counts[model] else None
            rows[model]["scores"][metric] = estimate.text(decimals), model == best, fewer_seeds
    return {
        "settings": [*map(grids.setting_label, keys), "Epochs", "Seeds"],
        "metrics": {m: (wording.metric_words(scores, m), METRICS[m].better) for m in metrics},
        "rows": rows.values(),
        "fewer_samples": {
            SAMPLERS[name].label
            if name in SAMPLERS
            else wording.network(experiment, firsts, name): n
            for name, n in experiment.config.fewer_samples.items()
        },
        "samples": results.sample_count(experiment, dataset),
        "real": results.real_count(experiment, dataset),
    }


def _run_files(experiment: Experiment, run: Run) -> list[str]:
    folder = experiment.paths.run(run)
    return [name for name in (TRACE, RECORD, WEIGHTS) if experiment.will_exist(folder / name)]


def _card(experiment: Experiment, run: Run) -> dict[str, Any]:
    """Return one run's label, pictures and curves, for the template."""
    card = {"label": wording.model_label(experiment, run.model), "pictures": {}, "lines": {}}
    if epoch := results.diverged_epoch(experiment, run):
        return card | {"length": f"diverged in epoch {epoch}"}
    trace, sheets = results.trace(experiment, run), results.sheets(experiment, run)
    pictures = _pictures(sheets) if sheets else {}
    curves = {name: trace[column] for column, name in TRACED.items() if trace[column].notna().all()}
    curves = curves if experiment.is_trained(run) else {}
    lines = {
        name: (_polyline(curve), curve.iloc[0], curve.iloc[-1]) for name, curve in curves.items()
    }
    length = wording.epochs(experiment, [run])
    return card | {"pictures": pictures, "lines": lines, "length": length}


def _pictures(sheets: dict[str, Pixels]) -> dict[str, str]:
    shown = {"samples": sheets["samples"][:32]}
    if "originals" in sheets:
        pairs = export.paired(sheets["originals"], sheets["reconstructions"])
        shown["test images and their reconstructions"] = pairs[:16]
    return {name: _data_url(export.sheet(images, columns=8)) for name, images in shown.items()}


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
