"""The parts that a model is put together from. An entry names its code, and imports none of it."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from rsvae.experiment.fields import Strict, at_most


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
