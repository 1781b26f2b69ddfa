"""Everything that decides what a training run learns. Imports no torch."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rsvae.base.fingerprints import flat
from rsvae.base.loading import USER_FUNCTION
from rsvae.base.sizes import Shape, is_like_mnist
from rsvae.experiment.fields import Fraction, Seed, Strict, at_most, one_of
from rsvae.experiment.parts import COSTS, NETWORKS, OBJECTIVES, PENALTIES, PenaltyEntry

LatentDim = Annotated[
    int, Field(ge=2), at_most(2**14, 4 * 10_000, "for the codes of 10,000 images")
]


class Penalty(Strict):
    """What pulls the codes toward N(0, I). The other keys are its options."""

    model_config = ConfigDict(extra="allow")
    name: Annotated[str, one_of(PENALTIES, or_function=True)] = "energy"

    @property
    def entry(self) -> PenaltyEntry:
        return PENALTIES.get(self.name, PenaltyEntry(self.name))

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def completed(self) -> "Penalty":
        """With its options checked, and the missing ones at their defaults."""
        if unused := self.options.keys() - self.entry.options.model_fields.keys():
            raise ValueError(f"{self.name} takes no {', '.join(sorted(unused))}")
        return Penalty(name=self.name, **self.entry.options(**self.options).model_dump())


class Architecture(Strict):
    """What is needed, beside the images' shape, to rebuild a model from its weights."""

    network: Annotated[str, one_of(["auto", *NETWORKS], or_function=True)] = "auto"
    """`auto` is `dense` for grey images of up to 32 × 32 pixels, and `conv` for the others."""
    latent_dim: LatentDim | None = None
    """By default 8 where `auto` is `dense`, and 64 elsewhere."""
    encoder: Literal["deterministic", "gaussian", "implicit", "none"] = "deterministic"

    def network_code(self, shape: Shape) -> str:
        if self.network == "auto":
            return NETWORKS["dense" if is_like_mnist(shape) else "conv"]
        return NETWORKS.get(self.network, self.network)


class Recipe(Architecture):
    """The settings that a dataset or a model can set. The defaults are Turinici's protocol."""

    objective: Annotated[str, one_of(OBJECTIVES)] = "transport"
    cost: Annotated[str, one_of(COSTS, or_function=True)] = "squared"
    """Per image. `bernoulli` and `gaussian` are negative log-likelihoods."""
    cost_weight: NonNegativeFloat = 1.0
    decoder_variance: PositiveFloat = 0.5
    """σ² of the `gaussian` cost."""
    penalty: Penalty = Field(Penalty(), validate_default=True)
    weight: NonNegativeFloat = 100.0
    """λ: the weight of the latent term or, for `wgan`, of the gradient penalty."""
    batch_size: int = Field(469, ge=2)
    learning_rate: PositiveFloat = 1e-3
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    schedule: Literal["constant", "cosine"] = "constant"
    average: Fraction = 0.0
    """If above 0, the decay per step of a moving average of the weights, which is what is kept."""
    critic_learning_rate: PositiveFloat = 5e-4
    critic_steps: PositiveInt = 1
    """Batches on which the critic learns, for each on which the model does."""
    precision: Literal["float32", "bfloat16"] = "float32"
    epochs: PositiveInt = 500

    @field_validator("penalty", mode="before", json_schema_input_type=Penalty | str)
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class Settings(Recipe):
    """The complete settings of one run."""

    seed: Seed = 0

    @field_validator("penalty")
    @classmethod
    def _complete(cls, penalty: Penalty) -> Penalty:
        return penalty.completed()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        objective = OBJECTIVES[self.objective]
        if self.encoder not in objective.encoders:
            encoders = " or ".join(objective.encoders)
            raise ValueError(f"objective {self.objective} needs encoder: {encoders}")
        if not objective.has_penalty and self.penalty != Penalty().completed():
            raise ValueError(f"objective {self.objective} takes no penalty")
        if objective.has_penalty and not (self.weight or self.cost_weight):
            raise ValueError("weight and cost_weight are both 0, which leaves nothing to learn")
        if self.critic_steps > 1 and not self.has_critic:
            raise ValueError("critic_steps needs a model with a critic")
        return self

    @property
    def has_critic(self) -> bool:
        return OBJECTIVES[self.objective].has_critic or self.penalty.entry.has_critic

    @property
    def objective_code(self) -> str:
        penalty = self.penalty.entry
        return penalty.code if penalty.has_critic else OBJECTIVES[self.objective].code

    @property
    def cost_code(self) -> str:
        return COSTS.get(self.cost, self.cost)

    def code(self, shape: Shape) -> list[str]:
        """The parts that training loads by name."""
        parts = [self.objective_code, self.network_code(shape)]
        if self.encoder != "none":
            parts.append(self.cost_code)
        if OBJECTIVES[self.objective].has_penalty:
            parts.append(self.penalty.entry.code)
        return parts

    def defaults(self) -> dict[str, Any]:
        """By dotted name, with those of this run's penalty."""
        penalty = Penalty(name=self.penalty.name).completed()
        return flat(Settings().model_dump() | {"penalty": penalty.options})

    @property
    def user_functions(self) -> list[tuple[Path, str]]:
        """The file and the name of each function of the user's that the run calls."""
        matches = map(USER_FUNCTION.fullmatch, (self.network, self.cost, self.penalty.name))
        return [(Path(match["file"]).expanduser(), match["name"]) for match in matches if match]
