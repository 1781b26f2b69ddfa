"""scores.csv, and the tables of the paper."""

from collections import defaultdict
from itertools import groupby

import pandas as pd

from rsvae.base import files
from rsvae.experiment.config import REAL_IMAGES
from rsvae.experiment.parts import OBJECTIVES
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import COLUMNS, EXTRACTORS, frechet_label, metric_name
from rsvae.experiment.settings import Settings
from rsvae.report import latex, original, results, wording
from rsvae.report.intervals import Estimate, winner
from rsvae.report.latex import escape


def scores_csv(experiment: Experiment) -> str:
    return results.scores(experiment).to_csv(index=False)


def table1(experiment: Experiment, runs: list[Run]) -> str:
    """The Fréchet distance of each latent distance's model and, if it is FID, the published one."""
    extractor, rows = experiment.config.features[0], []
    header = ["Model", "Epochs", "Seeds", frechet_label(extractor)]
    if extractor == "inception":
        header += ["Published", "Tabor et al."]
    for dataset, of_dataset in groupby(runs, lambda run: run.dataset):
        cells = {model: list(cell) for model, cell in groupby(of_dataset, lambda run: run.model)}
        estimates = {m: results.frechet(experiment, cell, extractor) for m, cell in cells.items()}
        entry = experiment.config.dataset_settings[dataset]
        source, title = entry.stands_for or entry.source, experiment.dataset_label(dataset)
        if entry.stands_for and extractor == "inception":
            title += f", in place of {original.DATASETS[source]}"
        rows.append(latex.heading(title, len(header)))
        for model, cell in cells.items():
            ours = _cell(estimates[model], 1, bold=model == winner(estimates))
            printed = (original.FID, original.EARLIER_FID)
            theirs = (escape(str(values.get(source, {}).get(model, ""))) for values in printed)
            counts = str(experiment.settings(cell[0]).epochs), wording.seeds(experiment, cell)
            row = [escape(experiment.model_label(model)), *counts, ours, *theirs]
            rows.append(latex.row(*row[: len(header)]))
    return latex.table("l" + "r" * (len(header) - 1), header, rows)


def models_table(experiment: Experiment) -> str:
    """Every score of every model, in blocks of one dataset, feature network and length."""
    header = ["Model", "Seeds", *(column.label for column in COLUMNS.values()), "Error", "Minutes"]
    scores, rows = results.scores(experiment), []
    for dataset in experiment.reported.datasets:
        for extractor in experiment.extractors(dataset):
            by_length = defaultdict(list)
            for run in experiment.scored_with(extractor, experiment.first_runs(dataset)):
                by_length[experiment.settings(run).epochs].append(run)
            for block in by_length.values():
                title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, block)}"
                title += f", {EXTRACTORS[extractor].label} features"
                if extractor == "inception":
                    title += " (FID, KID)"
                rows.append(latex.heading(title, len(header)))
                rows += _score_rows(experiment, block, extractor, scores)
    return latex.table("l" + "r" * (len(header) - 1), header, rows)


def _score_rows(
    experiment: Experiment, block: list[Run], extractor: str, scores: pd.DataFrame
) -> list[str]:
    dataset, models = block[0].dataset, [run.model for run in block]
    scores = scores[(scores.dataset == dataset) & scores.model.isin([*models, REAL_IMAGES])]
    columns = _score_columns(scores, extractor)
    rows = []
    for model in models:
        runs, label = experiment.runs(dataset, model), escape(experiment.model_label(model))
        cells = [column.get(model, "") for column in columns]
        if results.finished(experiment, runs):
            cells.append(f"{results.final(experiment, runs, 'seconds').mean / 60:.1f}")
        else:
            cells = ["diverged", *cells[1:], ""]
        rows.append(latex.row(label, wording.seeds(experiment, runs), *cells))
    if REAL_IMAGES in columns[0]:
        floor = (column.get(REAL_IMAGES, "") for column in columns)
        rows.append(latex.row(experiment.model_label(REAL_IMAGES), "", *floor, ""))
    return rows


def _score_columns(scores: pd.DataFrame, extractor: str) -> list[dict[str, str]]:
    """For each column, its cells by model."""
    # KID is some hundredths, and the same distance on other features may be hundreds.
    kd = 1 if scores[scores.metric == metric_name(extractor, "kd")].value.max() > 10 else 3
    places = {"fd": 1, "kd": kd, "kd_se": kd + 1, "test_error": 1}
    wanted = [(name, metric_name(extractor, name), c.better) for name, c in COLUMNS.items()]
    columns = []
    for score, metric, better in [*wanted, ("test_error", "test_error", "lower")]:
        decimals = places.get(score, 2)
        by_model = scores[scores.metric == metric].groupby("model").value
        estimates = {str(model): Estimate.of(values) for model, values in by_model}
        rivals = {model: estimate for model, estimate in estimates.items() if model != REAL_IMAGES}
        best = winner(rivals, lowest=better == "lower")
        if better is None:
            columns.append({m: f"({e.mean:.{decimals}f})" for m, e in estimates.items()})
        else:
            columns.append({m: _cell(e, decimals, bold=m == best) for m, e in estimates.items()})
    return columns


def claims_table(experiment: Experiment) -> str:
    claims = results.claims(experiment)
    rows = [latex.row(*map(escape, claim)) for claim in claims.itertuples(index=False)]
    columns = "".join(map(latex.wrapping, (0.35, 0.09, 0.13, 0.165, 0.2)))
    return latex.table(columns, [name.capitalize() for name in claims.columns], rows)


def distance_table(experiment: Experiment) -> str:
    costs = results.study(experiment, "distance_costs")
    quantities = [
        ("bias", "Mean error of the approximation on N(0, I)", "z.4f"),
        ("milliseconds", "Time of value and gradient, ms", ".1f"),
        ("noise", "Gradient noise, relative to the gradient", ".2f"),
        ("doubling", "Relative change when each point is listed twice", "z.3f"),
    ]
    dimensions, rows = costs.dim.unique(), []
    for column, title, form in quantities:
        block = []
        for name, values in costs.dropna(subset=column).groupby("distance", sort=False)[column]:
            cells = (escape(format(value, form).replace("-", "−")) for value in values)
            block.append(latex.row(escape(original.DISTANCES[str(name)]), *cells))
        rows += [latex.heading(title, 1 + len(dimensions)), *latex.on_one_page(block)]
    header = ["Dimension $N$", *map(str, dimensions)]
    return latex.table("l" + "r" * len(dimensions), header, rows)


def data_table(experiment: Experiment) -> str:
    rows = []
    for dataset in experiment.datasets:
        summary = files.read_json(experiment.paths.summary(dataset))
        channels, height, width = summary["shape"]
        records = (experiment.paths.record(run) for run in experiment.first_runs(dataset))
        latent = sorted({files.read_json(path)["latent_dim"] for path in records})
        held_out = " held out" if experiment.config.data(dataset).holdout else ""
        cells = (
            experiment.dataset_label(dataset),
            f"{width}×{height}, {'grey' if channels == 1 else 'colour'}",
            wording.listed(latent, "or"),
            f"{summary['train_images']:,}",
            f"{summary['test_images']:,}{held_out}",
            f"{summary['traced_images']:,}",
            f"{results.real_count(experiment, dataset):,}",
        )
        rows.append(latex.row(*map(escape, cells)))
    header = ["Dataset", "Pixels", "$N$", "Training", "Test", "In traces", "In scores"]
    return latex.table("llrrrrr", header, rows)


def protocol_table(experiment: Experiment) -> str:
    """The settings that each model was trained with. Where datasets differ, all values."""
    experiment, rows = experiment.reported, []
    for model in dict.fromkeys(run.model for run in experiment.runs()):
        each = [_protocol(experiment.settings(run)) for run in experiment.first_runs(None, model)]
        cells = (", ".join(dict.fromkeys(values)) for values in zip(*each, strict=True))
        rows.append(latex.row(*map(escape, (experiment.model_label(model), *cells))))
    header = [
        "Model",
        "Penalty or objective",
        "Cost",
        "Encoder",
        r"$\lambda$",
        "Batch",
        "Rate",
        "Epochs",
    ]
    return latex.table("llllrrrr", header, rows)


def _protocol(settings: Settings) -> tuple[str, ...]:
    entry, defaults = OBJECTIVES[settings.objective], settings.defaults()
    chosen = settings.penalty.options.items()
    options = [f"{key}={value}" for key, value in chosen if value != defaults.get(f"penalty.{key}")]
    # Of a user's function, the name is enough.
    penalty, cost = (text.rpartition(":")[2] for text in (settings.penalty.name, settings.cost))
    return (
        " ".join([penalty, *options]) if entry.has_penalty else settings.objective,
        cost if settings.cost_weight and settings.encoder != "none" else "none",
        settings.encoder,
        f"{settings.weight:g}" if entry.has_weight else "",
        str(settings.batch_size),
        f"{settings.learning_rate:g}" + (" decaying" if settings.schedule == "cosine" else ""),
        f"{settings.epochs} averaged" if settings.average else str(settings.epochs),
    )


def rule_table(experiment: Experiment) -> str | None:
    rules = {dataset: results.rule_weight(experiment, dataset) for dataset in experiment.datasets}
    rows = [
        latex.row(
            escape(experiment.dataset_label(dataset)),
            *(f"{spread:.2g}" for spread in rule[:2]),
            f"{rule[2]:.0f}",
            str(original.WEIGHT),
        )
        for dataset, rule in rules.items()
        if rule
    ]
    header = ["Dataset", "Error alone", "RS alone", r"Their ratio, $\lambda$", "Used in the paper"]
    return latex.table("lrrrr", header, rows) if rows else None


def _cell(estimate: Estimate, decimals: int, *, bold: bool) -> str:
    text = escape(estimate.text(decimals).replace(" ", ""))
    return rf"\textbf{{{text}}}" if bold else text
