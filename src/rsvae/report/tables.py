"""scores.csv, and the tables of the paper."""

import numpy as np

from rsvae.config import differences, grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import OBJECTIVES
from rsvae.config.settings import Settings
from rsvae.report import latex, original, phrases, results, wording
from rsvae.report.latex import escape
from rsvae.util import files

# A reader wants these even where they have their defaults.
MAIN_SETTINGS = ("penalty", "cost", "weight", "batch_size", "learning_rate", "epochs")
KINDS = {
    "experiment": "The paper's experiments",
    "constant": "Its constants, which need no training",
    "identity": "The cookbook's identities, on problems that are solved exactly",
}


def scores_csv(experiment: Experiment) -> str:
    return results.scores(experiment).to_csv(index=False)


def claims_table(experiment: Experiment) -> str:
    claims, rows = results.claims(experiment), []
    header = [name.capitalize() for name in claims.columns.drop("kind")]
    for kind, block in claims.groupby("kind", sort=False):
        rows.append(latex.heading(KINDS[str(kind)], len(header)))
        for claim in block.drop(columns="kind").itertuples(index=False):
            texts = (text.removesuffix(" at this scale") for text in claim)
            rows.append(latex.row(*(latex.ragged(escape(text)) for text in texts)))
    return latex.table("".join(map(latex.wrapping, (0.36, 0.125, 0.14, 0.11, 0.265))), header, rows)


def distance_table(experiment: Experiment) -> str:
    """A distance is left out of a block in which it is zero throughout."""
    costs = results.study(experiment, "distance_costs")
    quantities = [
        ("bias", "Mean error of the approximation on N(0, I)", "z.4f"),
        ("milliseconds", "Time of value and gradient, ms", ".1f"),
        ("noise", "Gradient noise, relative to the gradient", ".2f"),
        ("doubling", "Relative change when each point is listed twice", "z.3f"),
    ]
    dimensions, rows = costs.dim.unique(), []
    for column, title, form in quantities:
        rows.append(latex.heading(title, 1 + len(dimensions)))
        for name, values in costs.dropna(subset=column).groupby("distance", sort=False)[column]:
            cells = [format(value, form) for value in values]
            if any(map(float, cells)):
                texts = (original.DISTANCES[str(name)], *(c.replace("-", "−") for c in cells))
                rows.append(latex.row(*map(escape, texts)))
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
        if not experiment.is_trained(runs[0]):
            continue
        each = [_protocol(experiment.settings(run)) for run in runs]
        term, *numbers, others = (dict.fromkeys(values) for values in zip(*each, strict=True))
        words = (latex.ragged(escape("; ".join(filter(None, texts)))) for texts in (term, others))
        cells = (escape(", ".join(values)) for values in numbers)
        rows.append(latex.row(escape(experiment.model_label(model)), next(words), *cells, *words))
    header = ["Model", "Penalty or objective", r"$\lambda$", "Batch", "Rate", "Epochs", "Besides"]
    return latex.table(f"l{latex.wrapping(0.2)}rrrr{latex.wrapping(0.33)}", header, rows)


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
    """The last cell has all else that is not the paper's."""
    shown = ("objective", "penalty", "weight", "batch_size", "learning_rate", "epochs")
    return (
        phrases.of_term(settings),
        f"{settings.weight:g}" if OBJECTIVES[settings.objective].has_weight else "",
        str(settings.batch_size),
        np.format_float_positional(settings.learning_rate),
        str(settings.epochs),
        ", ".join(phrases.of_changes(Settings(), settings, (*shown, "network", "latent_dim"))),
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
