"""The parts that a model is put together from. An entry names its code, and imports none of it."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from rsvae.config.fields import Strict, at_most


@dataclass(frozen=True)
class ObjectiveEntry:
    code: str
    """A subclass of `Objective`."""
    encoders: tuple[str, ...] = ("deterministic", "gaussian", "implicit")
    has_critic: bool = False
    has_penalty: bool = False
    has_weight: bool = True


OBJECTIVES = {
    "transport": ObjectiveEntry("rsvae.objectives.transport:Transport", has_penalty=True),
    "vae": ObjectiveEntry("rsvae.objectives.vae:Vae", ("gaussian",)),
    "avb": ObjectiveEntry("rsvae.objectives.avb:Avb", ("implicit", "gaussian"), has_critic=True),
    "gan": ObjectiveEntry("rsvae.objectives.gan:Gan", ("none",), has_critic=True, has_weight=False),
    "wgan": ObjectiveEntry("rsvae.objectives.wgan:Wgan", ("none",), has_critic=True),
}


class EnergyOptions(Strict):
    beta: float = Field(1.0, gt=0, lt=2)
    normal: Literal["exact", "paper", "coarse"] = "exact"
    unbiased: bool = False

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if self.normal != "exact" and self.beta != 1:
            raise ValueError(f"normal: {self.normal} needs beta: 1")
        return self


class SobolevOptions(Strict):
    s: float = 1.0
    projection_dim: PositiveInt = 1
    unbiased: bool = False

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if self.s <= self.projection_dim / 2:
            raise ValueError("s must be above projection_dim / 2")
        return self


Directions = Annotated[PositiveInt, at_most(10**6, 8 * 64, "in 64 dimensions")]


class SlicedOptions(Strict):
    directions: Directions = 1000


class SigregOptions(Strict):
    directions: Directions = 1024


@dataclass(frozen=True)
class PenaltyEntry:
    code: str
    """A function of the codes and the options. With a critic, a subclass of `Transport`."""
    options: type[Strict] = Strict
    has_critic: bool = False


PENALTIES = {
    "energy": PenaltyEntry("rsvae.objectives.penalties:energy", EnergyOptions),
    "sobolev": PenaltyEntry("rsvae.objectives.penalties:sobolev", SobolevOptions),
    "sliced_wasserstein": PenaltyEntry(
        "rsvae.distances.sliced_wasserstein:sliced_wasserstein", SlicedOptions
    ),
    "cramer_wold": PenaltyEntry("rsvae.distances.cramer_wold:cramer_wold"),
    "mmd": PenaltyEntry("rsvae.distances.mmd:mmd"),
    "sigreg": PenaltyEntry("rsvae.distances.sigreg:sigreg", SigregOptions),
    "adversarial": PenaltyEntry("rsvae.objectives.adversarial:Adversarial", has_critic=True),
}

# Subclasses of `Transport` that add a term between generated and real images.
IMAGE_PENALTIES = {
    "patches": PenaltyEntry("rsvae.objectives.patches:Patches"),
    "critic": PenaltyEntry("rsvae.objectives.patch_critic:PatchCritic", has_critic=True),
}

# Functions of the decoder's logits, the images and the settings.
COSTS = {
    "squared": "rsvae.objectives.costs:squared",
    "absolute": "rsvae.objectives.costs:absolute",
    "bernoulli": "rsvae.objectives.costs:bernoulli",
    "gaussian": "rsvae.objectives.costs:gaussian",
}

# Functions of the images' shape and the latent dimension, which return a trunk and a decoder.
NETWORKS = {"dense": "rsvae.models.dense:dense", "conv": "rsvae.models.conv:conv"}


class SamplerEntry(NamedTuple):
    code: str
    """A function of the training codes, some sizes and a generator. It gives batches of codes."""
    label: str
    replays: bool = False
    """Whether it can give no more samples than there are training images."""


# Every run is sampled from N(0, I), and table 1 is of those samples. The others need an encoder.
PRIOR = "prior"
SAMPLERS = {
    "gmm": SamplerEntry("rsvae.evaluation.mixture:fitted_mixture", "fitted mixture"),
    "reconstruction": SamplerEntry("rsvae.evaluation.samplers:replayed", "reconstructions", True),
}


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
        "rsvae.evaluation.inception:Inception", "Inception", 4, "inception.pth"
    ),
    "classifier": ExtractorEntry("rsvae.evaluation.classifier:Classifier", "classifier", 256),
    "dinov2": ExtractorEntry("rsvae.evaluation.dinov2:Dinov2", "DINOv2", 8, "dinov2"),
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


class ScoreEntry(NamedTuple):
    code: str
    """A function of the real and the generated features."""
    columns: list[Column]
    """The numbers that it returns."""
    least_real: int = 0
    """With fewer real images, it is left out."""


SCORES = [
    ScoreEntry(
        "rsvae.metrics.frechet:frechet_distance",
        [Column("fd", "FD", "lower", "fid", "Fréchet distance")],
    ),
    ScoreEntry(
        "rsvae.metrics.kid:kernel_distance",
        [
            Column("kd", "KD", "lower", "kid", "Kernel distance"),
            Column("kd_se", "(s.e.)", None, "kid_se", "Standard error of the kernel distance"),
        ],
    ),
    ScoreEntry(
        "rsvae.metrics.precision_recall:precision_recall",
        [Column("precision", "Precision", "higher"), Column("recall", "Recall", "higher")],
    ),
    ScoreEntry(
        "rsvae.metrics.density_coverage:density_coverage",
        [Column("density", "Density", "higher"), Column("coverage", "Coverage", "higher")],
        least_real=6,
    ),
]
COLUMNS = {column.name: column for score in SCORES for column in score.columns}


class Scoring(NamedTuple):
    """One way to score a run: these features of those samples."""

    extractor: str
    sampler: str = PRIOR


def of_sampler(sampler: str, name: str) -> str:
    """The name of a metric, or of a file, for that sampler."""
    return name if sampler == PRIOR else f"{sampler}_{name}"


def metric_name(extractor: str, score: str, sampler: str = PRIOR) -> str:
    """A score's name in scores.csv."""
    if extractor == "inception":
        return of_sampler(sampler, COLUMNS[score].on_inception or score)
    return of_sampler(sampler, f"{extractor}_{score}")


def score_label(extractor: str, score: str = "fd") -> str:
    """As in "FID" or "Classifier KD"."""
    network, column = EXTRACTORS[extractor].label, COLUMNS[score]
    if extractor == "inception":
        return column.on_inception.upper() if column.on_inception else column.label
    return f"{network[0].upper()}{network[1:]} {column.label}"


class Metric(NamedTuple):
    words: str
    better: str | None
    extractor: str | None = None
    sampler: str = PRIOR


def _metrics_of(sampler: str) -> dict[str, Metric]:
    source = "" if sampler == PRIOR else f", {SAMPLERS[sampler].label}"
    metrics = {}
    for (extractor, entry), column in product(EXTRACTORS.items(), COLUMNS.values()):
        network = entry.label
        if extractor == "inception" and column.on_inception and column.better:
            network = column.on_inception.upper()
        words = f"{column.words or column.label} ({network}){source}"
        metric = Metric(words, column.better, extractor, sampler)
        metrics[metric_name(extractor, column.name, sampler)] = metric
    # It is best at 0, so neither end wins.
    memorisation = Metric(f"Memorisation{source}", None, None, sampler)
    return metrics | {of_sampler(sampler, "memorisation"): memorisation}


# Every measure of scores.csv, by its name there.
METRICS = {
    **_metrics_of(PRIOR),
    "test_error": Metric("Reconstruction error", "lower"),
    "probe_accuracy": Metric("Linear probe accuracy", "higher"),
    **{name: metric for sampler in SAMPLERS for name, metric in _metrics_of(sampler).items()},
}
