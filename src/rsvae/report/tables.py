"""scores.csv, and the tables of the paper."""

from itertools import groupby

from rsvae.base import files
from rsvae.experiment import differences, grids
from rsvae.experiment.parts import OBJECTIVES
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import frechet_label
from rsvae.experiment.settings import Settings
from rsvae.report import latex, original, results, wording
from rsvae.report.intervals import winner
from rsvae.report.latex import escape

# A reader wants these even where they have their defaults.
MAIN_SETTINGS = ("penalty", "cost", "weight", "batch_size", "learning_rate", "epochs")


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
            ours = latex.estimate(estimates[model], 1, bold=model == winner(estimates))
            printed = (original.FID, original.EARLIER_FID)
            theirs = (escape(str(values.get(source, {}).get(model, ""))) for values in printed)
            counts = str(experiment.settings(cell[0]).epochs), wording.seeds(experiment, cell)
            row = [escape(experiment.model_label(model)), *counts, ours, *theirs]
            rows.append(latex.row(*row[: len(header)]))
    return latex.table("l" + "r" * (len(header) - 1), header, rows)


def claims_table(experiment: Experiment) -> str:
    claims = results.claims(experiment)
    rows = [
        latex.row(*(latex.ragged(escape(text)) for text in claim))
        for claim in claims.itertuples(index=False)
    ]
    columns = "".join(map(latex.wrapping, (0.35, 0.115, 0.145, 0.18, 0.22)))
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
    """The settings that each model was trained with. Where its runs differ, all values."""
    experiment, rows = experiment.reported, []
    for model, runs in _by_method(experiment).items():
        each = [_protocol(experiment.settings(run)) for run in runs]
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


def settings_table(experiment: Experiment) -> str:
    """A row for each method with what sets it apart, after one with what all runs share."""
    experiment = experiment.reported
    apart = differences.differing(experiment)

    def row(label: str, runs: list[Run], keys: list[str]) -> str:
        each = [differences.values_of(experiment, run, keys) for run in runs]
        texts = []
        for key in keys:
            if values := dict.fromkeys(grids.spelt(one[key]) for one in each if key in one):
                texts.append(f"{grids.setting_label(key)}: {', '.join(values)}")
        return latex.row(*(latex.ragged(escape(cell)) for cell in (label, "; ".join(texts))))

    first, defaults = experiment.settings(experiment.runs()[0]).in_effect(), Settings().in_effect()
    notable = [key for key in first if key in MAIN_SETTINGS or first[key] != defaults.get(key)]
    shared = [key for key in notable if key not in apart]
    rows = [row("All models", experiment.first_runs(), shared), r"\addlinespace"]
    for method, runs in _by_method(experiment).items():
        rows.append(row(experiment.model_label(method), runs, apart))
    return latex.table(latex.wrapping(0.27) + latex.wrapping(0.73), ["Model", "Settings"], rows)


def _by_method(experiment: Experiment) -> dict[str, list[Run]]:
    """One run for each dataset and each model of the method's grid."""
    methods: dict[str, list[Run]] = {}
    for run in experiment.first_runs():
        methods.setdefault(experiment.config.point(run.model).method, []).append(run)
    return methods


def _protocol(settings: Settings) -> tuple[str, ...]:
    entry, defaults = OBJECTIVES[settings.objective], settings.defaults()
    chosen = settings.penalty.options.items()
    options = [f"{key}={value}" for key, value in chosen if value != defaults.get(f"penalty.{key}")]
    penalty, cost = map(grids.spelt, (settings.penalty.name, settings.cost.name))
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
