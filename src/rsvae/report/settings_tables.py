"""The tables of an experiment's datasets, settings and compute, as LaTeX."""

from collections import Counter
from typing import Any

import numpy as np

from rsvae.config import grids
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS
from rsvae.config.settings import Penalty, Settings
from rsvae.report import latex, results, wording
from rsvae.report.latex import escape
from rsvae.util import files

# `settings_table` lists these even where they have their defaults.
MAIN_SETTINGS = ("penalty", "cost", "weight", "batch_size", "learning_rate", "epochs")
# By the penalty's name or, where there is none, the objective's.
TERMS = {
    "energy": "RS",
    "sobolev": "RS, Sobolev",
    "sliced_wasserstein": "SW",
    "cramer_wold": "CW",
    "mmd": "MMD",
    "sigreg": "SIGReg",
    "adversarial": "a critic on the latents",
    "vae": "KL",
    "avb": "KL from a critic",
    "gan": "the GAN loss",
    "wgan": "the WGAN-GP loss",
}
# By a setting's dotted name and value. A setting in neither table is printed as "NAME VALUE".
CHOICES: dict[tuple[str, Any], str] = {
    ("penalty.normal", "paper"): "equation 20",
    ("penalty.normal", "coarse"): "equation 30",
    ("penalty.normal", "exact"): "exact",
    ("penalty.unbiased", True): "unbiased",
    ("penalty.unbiased", False): "biased",
    ("cost", "squared"): "squared error",
    ("cost", "absolute"): "absolute error",
    ("cost", "bernoulli"): "Bernoulli cost",
    ("cost", "gaussian"): "Gaussian cost",
    ("encoder", "deterministic"): "deterministic encoder",
    ("encoder", "gaussian"): "Gaussian encoder",
    ("encoder", "implicit"): "implicit encoder",
    ("encoder", "none"): "no encoder",
    ("schedule", "constant"): "constant rate",
    ("schedule", "cosine"): "decaying rate",
    ("image_penalty", "patches"): "RS between patches",
    ("image_penalty", "critic"): "a critic on the images",
    ("image_penalty", "features"): "RS between a critic's features",
    ("critic_norm", "spectral"): "spectral norm",
    ("critic_norm", "none"): "no spectral norm",
    ("cost_weight", 0): "no reconstruction term",
    ("average", 0): "no weight averaging",
    ("conditional", True): "conditional",
    ("compile", True): "compiled",
}
NUMBERS = {
    "weight": "λ = {}",
    "image_weight": "μ = {}",
    "penalty.beta": "β = {}",
    "penalty.s": "s = {}",
    "beta1": "Adam's β₁ = {}",
    "beta2": "Adam's β₂ = {}",
    "batch_size": "batch {}",
    "learning_rate": "learning rate {}",
    "average": "weights averaged at {}",
    "image_ramp": "ramp of {} epochs",
    "patch_weight": "patches at weight {}",
    "critic_learning_rate": "critic's learning rate {}",
    "critic_steps": "{} critic steps",
    "penalty.directions": "{} directions",
    "latent_dim": "N = {}",
    "epochs": "{} epochs",
    "steps_per_epoch": "{} steps an epoch",
    "network.width": "width {}",
    "critic_augment": "critic's augmentation: {}",
    "precision": "{}",
    "select": "best epoch by {}",
}
# For a setting that a model's base has, and the model does not.
REMOVED = {"image_penalty": "no term on images", "select": "last epoch"}
REMOVED["steps_per_epoch"] = "one pass an epoch"


def facts_table(experiment: Experiment) -> str:
    """Return what was run: the runs, epochs and seeds, the hardware, and the feature networks."""
    runs = [*filter(experiment.is_trained, experiment.runs())]
    lengths = Counter(experiment.settings(run).epochs for run in runs)
    seed_counts = Counter(Counter(run[:2] for run in runs).values())
    facts = {
        "Datasets": ", ".join(map(experiment.dataset_label, experiment.reported.datasets)),
        "Training runs": str(len(runs)),
        "Epochs": _with_counts(lengths, "run"),
        "Seeds of a model on a dataset": _with_counts(seed_counts, "model"),
    }
    for device, its_runs in sorted(by_device(experiment, runs).items()):
        seconds = results.seconds(experiment, its_runs)
        time = f"{seconds / 3600:.1f} hours" if seconds > 3600 else f"{seconds / 60:.1f} minutes"
        facts[f"Training on {device}"] = f"{wording.counted(len(its_runs), 'run')}, {time} in all"
    for name in experiment.extractors():
        scorings = {
            (experiment.config.samples_of(dataset, name), precision)
            for dataset, scored in results.by_dataset(runs + experiment.real_baselines()).items()
            for precision in results.recorded(experiment, scored, name, "precision")
        }
        texts = [f"{count:,} samples in {precision}" for count, precision in sorted(scorings)[::-1]]
        text = wording.listed(texts, "or")
        if EXTRACTORS[name].pretrained:
            text += f"; SHA-256 {wording.short_hashes(experiment, name)}"
        facts[f"Scores on {wording.network(experiment, runs, name)} features"] = text
    rows = [latex.row(*map(latex.ragged, fact)) for fact in facts.items()]
    return latex.table(latex.wrapping(0.37) + latex.wrapping(0.63), ["Item", "Value"], rows)


def _with_counts(counts: Counter[int], noun: str) -> str:
    """Format values with their frequencies, as in "50 (7 runs), 500 (1 run)"."""
    return ", ".join(f"{key} ({wording.counted(counts[key], noun)})" for key in sorted(counts))


def by_device(experiment: Experiment, runs: list[Run]) -> dict[str, list[Run]]:
    """Group runs by what trained them, as in "1 CPU thread" or a GPU's name."""

    def device(run: Run) -> str:
        record = files.read_json(experiment.paths.record(run))
        threads = wording.counted(record["threads"], "CPU thread")
        return threads if record["device"] == "cpu" else str(record["device"])

    return results.grouped(runs, device)


def data_table(experiment: Experiment) -> str:
    """Return each dataset's image size, latent dimension and numbers of images."""
    rows = []
    for dataset in experiment.datasets:
        summary = files.read_json(experiment.paths.summary(dataset))
        channels, height, width = summary["shape"]
        records = (experiment.paths.record(run) for run in experiment.first_runs(dataset))
        latent_dims = sorted({files.read_json(path)["latent_dim"] for path in records})
        held_out = " held out" if experiment.config.data(dataset).holdout else ""
        cells = (
            experiment.dataset_label(dataset),
            f"{width}×{height}, {'grey' if channels == 1 else 'colour'}",
            wording.listed(latent_dims, "or"),
            f"{summary['train_images']:,}",
            f"{summary['test_images']:,}{held_out}",
            f"{summary['traced_images']:,}",
            f"{results.real_count(experiment, dataset):,}",
        )
        rows.append(latex.row(*map(escape, cells)))
    header = ["Dataset", "Pixels", "$N$", "Training", "Test", "In traces", "In scores"]
    return latex.table("llrrrrr", header, rows)


def protocol_table(experiment: Experiment) -> str:
    """Return each method's training settings. A cell lists all values if its runs differ."""
    experiment, rows = experiment.reported, []
    for method, runs in _by_method(experiment).items():
        if not experiment.is_trained(runs[0]):
            continue
        each = [_protocol_cells(experiment.settings(run)) for run in runs]
        terms, *numbers = (dict.fromkeys(values) for values in zip(*each, strict=True))
        others = (text for run in runs for text in _other_settings(experiment.settings(run)))
        label, term = escape(experiment.model_label(method)), latex.ragged("; ".join(terms))
        cells = (escape(", ".join(values)) for values in numbers)
        rows.append(latex.row(label, term, *cells, latex.ragged(", ".join(dict.fromkeys(others)))))
    header = ["Model", "Penalty or objective", r"$\lambda$", "Batch", "Rate", "Epochs", "Other"]
    return latex.table(f"l{latex.wrapping(0.2)}rrrr{latex.wrapping(0.33)}", header, rows)


def _protocol_cells(settings: Settings) -> tuple[str, ...]:
    return (
        _describe_term(settings),
        f"{settings.weight:g}" if settings.objective.entry.has_weight else "",
        str(settings.batch_size),
        np.format_float_positional(settings.learning_rate),
        str(settings.epochs),
    )


def _other_settings(settings: Settings) -> list[str]:
    """Describe each setting that is not the paper's, and has no column in `protocol_table`."""
    ignored = ["objective", "penalty", "weight", "batch_size", "learning_rate", "epochs"]
    if settings.network.name in ("dense", "conv"):  # The paper's own networks
        ignored.append("network")
    return describe_changes(Settings(), settings, (*ignored, "latent_dim"))


def settings_table(experiment: Experiment) -> str:
    """Return a row with the settings that all runs share, then one for each method's own."""
    experiment = experiment.reported
    varying = experiment.differing_keys()

    def row(label: str, runs: list[Run], keys: list[str]) -> str:
        each = [experiment.setting_values(run, keys) for run in runs]
        texts = []
        for key in keys:
            if values := dict.fromkeys(grids.format_value(one[key]) for one in each if key in one):
                texts.append(f"{grids.setting_label(key)}: {', '.join(values)}")
        return latex.row(latex.ragged(label), latex.ragged("; ".join(texts)))

    first, defaults = experiment.settings(experiment.runs()[0]).in_effect(), Settings().in_effect()
    notable = [key for key in first if key in MAIN_SETTINGS or first[key] != defaults.get(key)]
    shared = [key for key in notable if key not in varying]
    rows = [row("All models", experiment.first_runs(), shared), r"\addlinespace"]
    for method, runs in _by_method(experiment).items():
        rows.append(row(experiment.model_label(method), runs, varying))
    return latex.table(latex.wrapping(0.27) + latex.wrapping(0.73), ["Model", "Settings"], rows)


def _by_method(experiment: Experiment) -> dict[str, list[Run]]:
    """Group each model's first runs by method, so that a grid's models are together."""
    point = experiment.config.point
    return results.grouped(experiment.first_runs(), lambda run: point(run.model).method)


def describe_changes(base: Settings, variant: Settings, ignored: tuple[str, ...] = ()) -> list[str]:
    """Describe in words each setting of `variant` that has an effect and differs from `base`."""
    old, new = base.in_effect(), variant.in_effect()
    unused = base.model_dump()
    changed = (key for key, value in new.items() if old.get(key, unused.get(key)) != value)
    keys = [key for key in changed if key.partition(".")[0] not in ignored]
    if "image_penalty" in keys:
        keys = [*dict.fromkeys(["image_penalty", "image_weight", *keys])]
    words = []
    if "penalty" in keys:
        words.append(_describe_term(variant))
        keys = [key for key in keys if not key.startswith(("penalty", "objective"))]
    words += (_describe(key, new[key]) for key in keys)
    return words + [text for key, text in REMOVED.items() if key in old and key not in new]


def _describe_term(settings: Settings) -> str:
    """Describe the objective, unless it is the paper's, and the penalty, each with its options."""
    objective, penalty = settings.objective, settings.penalty
    values: dict[str, Any] = {} if objective.name == "transport" else {"objective": objective.name}
    values |= {f"objective.{key}": value for key, value in objective.options.items()}
    if objective.entry.has_penalty:
        values["penalty"] = penalty.name
        # Options at their defaults are left out, but for `normal`, which names the form of RS.
        defaults = Penalty(name=penalty.name).with_defaults().options | {"normal": None}
        values |= {f"penalty.{k}": v for k, v in penalty.options.items() if v != defaults.get(k)}
    return ", ".join(_describe(key, value) for key, value in values.items())


def _describe(key: str, value: Any) -> str:
    """Describe one setting for a reader who has not seen the config."""
    text = grids.format_value(value)
    if key in ("penalty", "objective"):
        return TERMS.get(value, text)
    if not isinstance(value, list | dict) and (key, value) in CHOICES:
        return CHOICES[key, value]
    return NUMBERS[key].format(text) if key in NUMBERS else f"{grids.setting_label(key)} {text}"
