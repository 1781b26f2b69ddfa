"""scores.csv, and the tables of the paper."""

from collections import defaultdict
from itertools import groupby

import pandas as pd

from rsvae import files
from rsvae.config import REAL_IMAGES
from rsvae.experiment import Experiment, Run
from rsvae.report import latex, published, results, wording
from rsvae.report.intervals import Estimate, winner
from rsvae.report.latex import escape
from rsvae.score_names import NETWORK_LABELS, frechet_label, metric_name


def scores_csv(experiment: Experiment) -> str:
    return results.scores(experiment).to_csv(index=False)


def table1(experiment: Experiment, runs: list[Run]) -> str:
    """The Fréchet distance of each latent distance's model and, if it is FID, the published one."""
    network, rows = experiment.config.features[0], []
    header = ["Model", "Epochs", "Seeds", frechet_label(network)]
    header += ["Published", "Tabor et al."] * (network == "inception")
    for dataset, of_dataset in groupby(runs, lambda run: run.dataset):
        cells = {model: list(cell) for model, cell in groupby(of_dataset, lambda run: run.model)}
        estimates = {m: results.frechet(experiment, cell, network) for m, cell in cells.items()}
        entry = experiment.config.dataset_settings[dataset]
        original, title = entry.stands_for or entry.source, experiment.dataset_label(dataset)
        if entry.stands_for and network == "inception":
            title += f", in place of {published.DATASETS[original]}"
        rows.append(latex.heading(title, len(header)))
        for model, cell in cells.items():
            ours = _cell(estimates[model], 1, bold=model == winner(estimates))
            sources = (published.FID, published.EARLIER_FID)
            theirs = (escape(str(source.get(original, {}).get(model, ""))) for source in sources)
            counts = map(str, (experiment.settings(cell[0]).epochs, len(cell)))
            row = [escape(experiment.model_label(model)), *counts, ours, *theirs]
            rows.append(latex.row(*row[: len(header)]))
    return latex.table("l" + "r" * (len(header) - 1), header, rows)


def models_table(experiment: Experiment) -> str:
    """Every score of every model, in blocks of one dataset, feature network and length."""
    header = ["Model", "Seeds", "FD", "KD", "(s.e.)", "Precision", "Recall", "Error", "Minutes"]
    scores, rows = results.scores(experiment), []
    for dataset in experiment.reported.datasets:
        for network in experiment.networks(dataset):
            by_length = defaultdict(list)
            for run in experiment.scored_with(network, experiment.first_runs(dataset)):
                by_length[experiment.settings(run).epochs].append(run)
            for block in by_length.values():
                title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, block)}"
                title += f", {NETWORK_LABELS[network]} features"
                title += " (FID, KID)" * (network == "inception")
                rows.append(latex.heading(title, len(header)))
                rows += _score_rows(experiment, block, network, scores)
    return latex.table("l" + "r" * (len(header) - 1), header, rows)


def _score_rows(
    experiment: Experiment, block: list[Run], network: str, scores: pd.DataFrame
) -> list[str]:
    dataset, models = block[0].dataset, [run.model for run in block]
    scores = scores[(scores.dataset == dataset) & scores.model.isin([*models, REAL_IMAGES])]
    columns = _score_columns(scores, network)
    rows = []
    for model in models:
        runs, label = experiment.runs(dataset, model), escape(experiment.model_label(model))
        minutes = f"{results.final(experiment, runs, 'seconds').mean / 60:.1f}"
        cells = (column.get(model, "") for column in columns)
        rows.append(latex.row(label, str(len(runs)), *cells, minutes))
    if REAL_IMAGES in columns[0]:
        floor = (column.get(REAL_IMAGES, "") for column in columns)
        rows.append(latex.row(experiment.model_label(REAL_IMAGES), "", *floor, ""))
    return rows


def _score_columns(scores: pd.DataFrame, network: str) -> list[dict[str, str]]:
    """For each column, its cells by model."""
    # KID is some hundredths, and the same distance on other features may be hundreds.
    kd = 1 if scores[scores.metric == metric_name(network, "kd")].value.max() > 10 else 3
    places = {"fd": 1, "kd": kd, "kd_se": kd + 1, "precision": 2, "recall": 2, "test_error": 1}
    columns = []
    for score, decimals in places.items():
        metric = score if score == "test_error" else metric_name(network, score)
        by_model = scores[scores.metric == metric].groupby("model").value
        estimates = {str(model): Estimate.of(values) for model, values in by_model}
        rivals = {model: estimate for model, estimate in estimates.items() if model != REAL_IMAGES}
        best = winner(rivals, lowest=score not in ("precision", "recall"))
        if score == "kd_se":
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
            block.append(latex.row(escape(published.DISTANCES[str(name)]), *cells))
        rows += [latex.heading(title, 1 + len(dimensions)), *latex.on_one_page(block)]
    header = ["Dimension $N$", *map(str, dimensions)]
    return latex.table("l" + "r" * len(dimensions), header, rows)


def data_table(experiment: Experiment) -> str:
    rows = []
    for dataset in experiment.datasets:
        summary = files.read_json(experiment.summary_file(dataset))
        channels, height, width = summary["shape"]
        records = (experiment.run_file(run, "run.json") for run in experiment.first_runs(dataset))
        latent = sorted({files.read_json(path)["latent_dim"] for path in records})
        held_out = bool(experiment.config.data(dataset).holdout)
        cells = (
            experiment.dataset_label(dataset),
            f"{width}×{height}, {'grey' if channels == 1 else 'colour'}",
            wording.listed(latent, "or"),
            f"{summary['train_images']:,}",
            f"{summary['test_images']:,}" + " held out" * held_out,
            f"{summary['traced_images']:,}",
            f"{min(experiment.config.samples, summary['test_images']):,}",
        )
        rows.append(latex.row(*map(escape, cells)))
    header = ["Dataset", "Pixels", "$N$", "Training", "Test", "In traces", "In scores"]
    return latex.table("llrrrrr", header, rows)


def protocol_table(experiment: Experiment) -> str:
    """The settings that each model was trained with. Where datasets differ, all values."""
    experiment, rows = experiment.reported, []
    for model in dict.fromkeys(run.model for run in experiment.runs()):
        each = []
        for settings in map(experiment.settings, experiment.first_runs(None, model)):
            options = settings.penalty.model_dump(exclude_defaults=True, exclude={"name"})
            penalty = " ".join([settings.penalty.name, *(f"{k}={v}" for k, v in options.items())])
            cost = settings.cost if settings.cost_weight and settings.encoder != "none" else "none"
            objective = penalty if settings.objective == "transport" else settings.objective
            weight = "" if settings.objective == "gan" else f"{settings.weight:g}"
            rate = f"{settings.learning_rate:g}" + " decaying" * (settings.schedule == "cosine")
            epochs = f"{settings.epochs}" + " averaged" * bool(settings.average)
            # Of a user's function, the name is enough.
            names = (text.rpartition(":")[2] for text in (objective, cost, settings.encoder))
            each.append((*names, weight, str(settings.batch_size), rate, epochs))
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


def rule_table(experiment: Experiment) -> str | None:
    rules = {dataset: results.rule_weight(experiment, dataset) for dataset in experiment.datasets}
    rows = [
        latex.row(
            escape(experiment.dataset_label(dataset)),
            *(f"{spread:.2g}" for spread in rule[:2]),
            f"{rule[2]:.0f}",
            str(published.WEIGHT),
        )
        for dataset, rule in rules.items()
        if rule
    ]
    header = ["Dataset", "Error alone", "RS alone", r"Their ratio, $\lambda$", "Used in the paper"]
    return latex.table("lrrrr", header, rows) if rows else None


def _cell(estimate: Estimate, decimals: int, *, bold: bool) -> str:
    text = escape(estimate.text(decimals).replace(" ", ""))
    return rf"\textbf{{{text}}}" if bold else text
