"""The feature networks, and the scores of their features. An entry names its code."""

from typing import NamedTuple


class ExtractorEntry(NamedTuple):
    code: str
    """A module that is built from its weights' path, and maps colour images to vectors."""
    label: str
    cpu_batch: int
    """Small batches keep a large network's maps in the cache."""
    pretrained: str | None = None
    """The name of its weights in an experiment. Without one, it is trained on each dataset."""


EXTRACTORS = {
    "inception": ExtractorEntry(
        "rsvae.features.inception:Inception", "Inception", 4, "inception.pth"
    ),
    "classifier": ExtractorEntry("rsvae.features.classifier:Classifier", "classifier", 256),
    "dinov2": ExtractorEntry("rsvae.features.dinov2:Dinov2", "DINOv2", 8, "dinov2"),
}
# How the SHA-256 of pytorch-fid's file of weights begins.
OFFICIAL_INCEPTION = "6726825d"


class Column(NamedTuple):
    name: str
    label: str
    better: str | None
    """`lower` or `higher`. A standard error has none."""
    on_inception: str | None = None
    """FID and KID mean the 2015 Inception network, and no other."""
    words: str = ""
    """Where there is room for more than the label."""


# Each function of the real and the generated features, and the numbers that it returns.
SCORES = {
    "rsvae.metrics.frechet:frechet_distance": [
        Column("fd", "FD", "lower", "fid", "Fréchet distance")
    ],
    "rsvae.metrics.kid:kernel_distance": [
        Column("kd", "KD", "lower", "kid", "Kernel distance"),
        Column("kd_se", "(s.e.)", None, "kid_se", "Standard error of the kernel distance"),
    ],
    "rsvae.metrics.precision_recall:precision_recall": [
        Column("precision", "Precision", "higher"),
        Column("recall", "Recall", "higher"),
    ],
}
COLUMNS = {column.name: column for columns in SCORES.values() for column in columns}


def metric_name(extractor: str, score: str) -> str:
    """A score's name in scores.csv."""
    if extractor == "inception":
        return COLUMNS[score].on_inception or score
    return f"{extractor}_{score}"


def frechet_label(extractor: str) -> str:
    label = EXTRACTORS[extractor].label
    return "FID" if extractor == "inception" else f"{label[0].upper()}{label[1:]} FD"


class Metric(NamedTuple):
    words: str
    better: str | None
    extractor: str | None = None


def _metric(extractor: str, column: Column) -> Metric:
    network = EXTRACTORS[extractor].label
    if extractor == "inception" and column.on_inception and column.better:
        network = column.on_inception.upper()
    return Metric(f"{column.words or column.label} ({network})", column.better, extractor)


# Every measure of scores.csv, by its name there.
METRICS = {
    **{metric_name(e, name): _metric(e, c) for e in EXTRACTORS for name, c in COLUMNS.items()},
    "test_error": Metric("Reconstruction error", "lower"),
    "probe_accuracy": Metric("Linear probe accuracy", "higher"),
}
