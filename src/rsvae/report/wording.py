"""Labels, phrases and number formats that figures, tables and the paper share."""

from collections.abc import Iterable

import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS, METRICS, SAMPLERS, score_label
from rsvae.report import results


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """Join items as in "a, b and c"."""
    *first, last = [*map(str, items)] or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def epochs(experiment: Experiment, runs: list[Run]) -> str:
    """Return the runs' lengths, as in "100 or 500 epochs". With `steps_per_epoch`, in steps."""
    each = [*map(experiment.settings, runs)]
    steps = sorted({one.epochs * one.steps_per_epoch for one in each if one.steps_per_epoch})
    counts = sorted({one.epochs for one in each if not one.steps_per_epoch})
    lengths = [*counts[:-1], *(counted(count, "epoch") for count in counts[-1:])]
    return listed([*lengths, *(f"{count:,} steps" for count in steps)], "or")


def seeds(experiment: Experiment, runs: list[Run]) -> str:
    """Return the number of runs, as in "3" or "3 (1 diverged)"."""
    diverged = len(runs) - len(results.finished(experiment, runs))
    return f"{len(runs)} ({diverged} diverged)" if 0 < diverged < len(runs) else str(len(runs))


def run_label(experiment: Experiment, runs: list[Run]) -> str:
    """Return the label of one model's runs, marked if all of them diverged."""
    label = experiment.model_label(runs[0].model)
    return label if results.finished(experiment, runs) else f"{label} (diverged)"


def network(experiment: Experiment, runs: list[Run], extractor: str) -> str:
    """Name the feature network that scored the runs, as in "DINOv2 ViT-S/14"."""
    hashes = results.recorded(experiment, runs, extractor, "weights_sha256")
    names = dict.fromkeys(results.network_name(experiment, extractor, one) for one in hashes)
    return listed(names, "or") or EXTRACTORS[extractor].label


def short_hashes(experiment: Experiment, extractor: str) -> str:
    """Return the first digits of the SHA-256 of a feature network's weights."""
    runs = experiment.runs() + experiment.real_baselines()
    hashes = results.recorded(experiment, runs, extractor, "weights_sha256")
    return listed((whole[:8] for whole in hashes), "or")


def sample_limits(experiment: Experiment, runs: list[Run]) -> list[tuple[int, str]]:
    """Return each count of `fewer_samples`, with the name of its sampler or feature network."""
    return [
        (count, SAMPLERS[name].label if name in SAMPLERS else network(experiment, runs, name))
        for name, count in experiment.config.fewer_samples.items()
    ]


def score_name(experiment: Experiment, runs: list[Run], extractor: str, score: str = "fd") -> str:
    """Name a score of the runs, as in "FID" or "DINOv2 ViT-S/14 FD"."""
    name = network(experiment, runs, extractor)
    return score_label(extractor, score).replace(EXTRACTORS[extractor].label, name)


def metric_words(scores: pd.DataFrame, metric: str) -> str:
    """Describe a metric of these rows of scores.csv, as in "Recall (DINOv2 ViT-S/14)"."""
    words, extractor = METRICS[metric].label, METRICS[metric].extractor
    names = listed(scores[scores.metric == metric].feature_network.unique(), "or")
    return words.replace(EXTRACTORS[extractor].label, names) if extractor and names else words


def features(experiment: Experiment, runs: list[Run], extractor: str, names: str) -> str:
    """Return "NETWORK features". On Inception, add the scores' usual `names`, such as "FID"."""
    label = f"{network(experiment, runs, extractor)} features"
    return f"{label} ({names})" if extractor == "inception" else label


def decimals(scores: pd.DataFrame, metric: str) -> int:
    """Return the number of decimals for a metric's column, given its rows of scores.csv."""
    kind = metric.removesuffix("_se").rpartition("_")[2]
    if kind in ("kd", "kid"):
        values = scores[scores.metric == metric.removesuffix("_se")].value
        return kd_decimals(values) + metric.endswith("_se")
    return 1 if kind in ("fd", "fid", "error") else 2


def kd_decimals(values: Iterable[float]) -> int:
    """Return the decimals for kernel distances: KID is near 0.01, but others may be near 100."""
    return 0 if any(value > 10 for value in values) else 3
