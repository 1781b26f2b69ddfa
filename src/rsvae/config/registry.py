"""Everything that a config can choose by name, from objectives to scores.

Each `code` is an import path, MODULE:NAME, so that reading a config imports no torch.
"""

from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from rsvae.config.fields import Strict, at_most

if TYPE_CHECKING:
    from rsvae.util.downloads import Download

# Training


class ObjectiveEntry(NamedTuple):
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
    fused: bool = False
    """Whether a GPU computes the pairs of latents in one Triton kernel."""

    @model_serializer(mode="wrap")
    def _fused_only_if_set(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name != "fused" or value}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.normal != "exact" and self.beta != 1:
            raise ValueError(f"beta: {self.beta:g} needs normal: exact, got {self.normal}")
        return self


class SobolevOptions(Strict):
    s: float = 1.0
    projection_dim: PositiveInt = 1
    unbiased: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.s <= (bound := self.projection_dim / 2):
            raise ValueError(f"s must be above projection_dim / 2 = {bound:g}, got {self.s:g}")
        return self


Directions = Annotated[PositiveInt, at_most(10**6, 8 * 64, "in 64 dimensions")]


class SlicedOptions(Strict):
    directions: Directions = 1000


class SigregOptions(Strict):
    directions: Directions = 1024


class PenaltyEntry(NamedTuple):
    code: str
    """A function of the latents and the options or, with a critic, a subclass of `Transport`."""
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

# Subclasses of `Transport` that add a distance between generated and real images to the loss.
IMAGE_PENALTIES = {
    "patches": PenaltyEntry("rsvae.objectives.patches:Patches"),
    "critic": PenaltyEntry("rsvae.objectives.patch_critic:PatchCritic", has_critic=True),
    "features": PenaltyEntry("rsvae.objectives.feature_critic:FeatureCritic", has_critic=True),
}

# Reconstruction losses: functions of the decoder's logits, the images and the settings.
COSTS = {
    "squared": "rsvae.objectives.costs:squared",
    "absolute": "rsvae.objectives.costs:absolute",
    "bernoulli": "rsvae.objectives.costs:bernoulli",
    "gaussian": "rsvae.objectives.costs:gaussian",
}

# Functions of the image shape and the latent dimension that return an encoder trunk and a decoder.
NETWORKS = {
    "dense": "rsvae.models.dense:dense",
    "conv": "rsvae.models.conv:conv",
    "resnet": "rsvae.models.resnet:resnet",
}
# The longest side, in pixels, that `dense` and `conv` take.
MAX_PAPER_SIDE = 128


class ResnetOptions(Strict):
    width: int = Field(64, ge=1, le=512)


# Functions of a batch of training images and the options, which return the changed batch.
AUGMENTATIONS = {
    "flip": "rsvae.objectives.augmentations:flip",
    "shift": "rsvae.objectives.augmentations:shift",
}


class ShiftOptions(Strict):
    pixels: PositiveInt = 2


# The options of each built-in function that has any.
OPTIONS = {name: entry.options for name, entry in PENALTIES.items()}
OPTIONS |= {"resnet": ResnetOptions, "shift": ShiftOptions}

# Gabriel Turinici published two trained networks with the paper's code, under the GPL.
AUTHOR_SETTINGS = {"network": "dense", "latent_dim": 8, "penalty": {"normal": "paper"}}
AUTHOR_URL = (
    "https://raw.githubusercontent.com/gabriel-turinici/radon_sobolev_vae/"
    "7958eec5db291fa3208542e69b6e28af02ef3d6c/"
)
# For each dataset, the prefix of its file's name and the file's SHA-256.
AUTHOR_FILES = {
    "mnist": ("mnist", "4a5622e0465bde418f99d5b8858a2b4ba6defd49acf4479b1306b89d32f034cf"),
    "fashion_mnist": ("fmnist", "975d1272528d7cc05584b35eb466f290952f54bf6f94c3bff39a83a89fbe25c8"),
}


def author_download(source: str) -> "Download":
    """Return where to find the author's weights for `source`, a key of AUTHOR_FILES."""
    from rsvae.util.downloads import Download  # Reading a config needs no HTTP library.

    prefix, sha256 = AUTHOR_FILES[source]
    name = f"{prefix}_encoder_decoder_weights.pkl"
    return Download(name, (AUTHOR_URL,), ("turinici",), f"sha256:{sha256}")


# Evaluation


class SamplerEntry(NamedTuple):
    code: str
    """A function of the training `Latents`, batch sizes and a generator. It yields `Latents`."""
    label: str
    reuses_latents: bool = False
    """Whether it reuses each training image's latent, and so gives at most one sample for each."""


# Every run is sampled from the prior N(0, I), as in table 1. The other samplers need an encoder.
PRIOR = "prior"
SAMPLERS = {
    "gmm": SamplerEntry("rsvae.evaluation.mixture:fitted_mixture", "fitted mixture"),
    "reconstruction": SamplerEntry("rsvae.evaluation.samplers:replayed", "reconstructions", True),
}


class ExtractorEntry(NamedTuple):
    code: str
    """A torch module that takes the path of its weights, and maps RGB images to features."""
    label: str
    cpu_batch: int
    """The batch size on a CPU. Small batches keep a large network's activations in the cache."""
    pretrained: str | None = None
    """The file name of its weights. If None, the network is trained on each dataset."""


EXTRACTORS = {
    "inception": ExtractorEntry(
        "rsvae.evaluation.inception:Inception", "Inception", 4, "inception.pth"
    ),
    "classifier": ExtractorEntry("rsvae.evaluation.classifier:Classifier", "classifier", 256),
    "dinov2": ExtractorEntry("rsvae.evaluation.dinov2:Dinov2", "DINOv2", 8, "dinov2"),
}
# The first digits of the SHA-256 of pytorch-fid's Inception weights.
OFFICIAL_INCEPTION = "6726825d"


class Column(NamedTuple):
    """One number that a score function returns."""

    name: str
    label: str
    better: str | None
    """`lower` or `higher`, or None for a standard error."""
    inception_name: str | None = None
    """Its name with Inception features. FID and KID always mean that network."""
    long_label: str = ""


class ScoreEntry(NamedTuple):
    code: str
    """A function of the real and the generated features."""
    columns: list[Column]
    min_real_images: int = 0
    """The score is skipped if there are fewer real images than this."""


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
        min_real_images=6,
    ),
]
COLUMNS = {column.name: column for score in SCORES for column in score.columns}


class Scoring(NamedTuple):
    """One way to score a run: a feature network, applied to one sampler's images."""

    extractor: str
    sampler: str = PRIOR


class Metric(NamedTuple):
    """One value of the column `metric` in scores.csv."""

    label: str
    """Its name for a reader, as in "Fréchet distance (FID)"."""
    better: str | None
    extractor: str | None = None
    sampler: str = PRIOR


def with_sampler_prefix(sampler: str, name: str) -> str:
    """Prefix the name of a metric or a file with the sampler, unless that is the prior."""
    return name if sampler == PRIOR else f"{sampler}_{name}"


def metric_name(extractor: str, score: str, sampler: str = PRIOR) -> str:
    """Return the name in scores.csv of `score`, a key of COLUMNS: "fid", or "gmm_dinov2_fd"."""
    if extractor == "inception":
        return with_sampler_prefix(sampler, COLUMNS[score].inception_name or score)
    return with_sampler_prefix(sampler, f"{extractor}_{score}")


def score_label(extractor: str, score: str = "fd") -> str:
    """Return the short label of `score`, a key of COLUMNS: "FID", or "Classifier KD"."""
    network, column = EXTRACTORS[extractor].label, COLUMNS[score]
    if extractor == "inception":
        return column.inception_name.upper() if column.inception_name else column.label
    return f"{network[0].upper()}{network[1:]} {column.label}"


def _sample_metrics(sampler: str) -> dict[str, Metric]:
    suffix = "" if sampler == PRIOR else f", {SAMPLERS[sampler].label}"
    metrics = {}
    for (extractor, entry), column in product(EXTRACTORS.items(), COLUMNS.values()):
        network = entry.label
        if extractor == "inception" and column.inception_name and column.better:
            network = column.inception_name.upper()
        label = f"{column.long_label or column.label} ({network}){suffix}"
        metric = Metric(label, column.better, extractor, sampler)
        metrics[metric_name(extractor, column.name, sampler)] = metric
    # Memorisation is best at 0 and can be negative, so neither lower nor higher is better.
    memorisation = Metric(f"Memorisation{suffix}", None, None, sampler)
    return metrics | {with_sampler_prefix(sampler, "memorisation"): memorisation}


METRICS = {
    **_sample_metrics(PRIOR),
    "test_error": Metric("Reconstruction error", "lower"),
    "probe_accuracy": Metric("Linear probe accuracy", "higher"),
    **{name: metric for sampler in SAMPLERS for name, metric in _sample_metrics(sampler).items()},
}
