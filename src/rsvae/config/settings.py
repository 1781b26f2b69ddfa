"""Everything that decides what a training run learns. Imports no torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from rsvae.config.fields import Fraction, Seed, Strict, at_most, one_of
from rsvae.config.registry import (
    COSTS,
    IMAGE_PENALTIES,
    NETWORKS,
    OBJECTIVES,
    PENALTIES,
    ObjectiveEntry,
    PenaltyEntry,
)
from rsvae.config.yaml_files import with_numbers
from rsvae.util.fingerprints import flat
from rsvae.util.loading import USER_FUNCTION
from rsvae.util.sizes import Shape, is_like_mnist

LatentDim = Annotated[
    int, Field(ge=2), at_most(2**14, 4 * 10_000, "for the codes of 10,000 images")
]


class Part(Strict):
    """A function by its name, which may stand alone. The other keys are its options."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]
    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_config(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else with_numbers(value)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def is_users(self) -> bool:
        return bool(USER_FUNCTION.fullmatch(self.name))

    def completed(self) -> Self:
        """With its options checked. Those of a user's function are checked against its file."""
        if self.options and not self.is_users:
            raise ValueError(f"{self.name} takes no {', '.join(sorted(self.options))}")
        return self


class PlainPart(Part):
    """Without options it is written as its name, as in the records of every release."""

    @model_serializer(mode="wrap")
    def _name_alone(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.options else self.name


class Network(PlainPart):
    """The encoder's trunk and the decoder. The other keys are its options."""

    name: Annotated[str, one_of(["auto", *NETWORKS], or_function=True)] = "auto"


class Cost(PlainPart):
    """The cost of a reconstruction. The other keys are its options."""

    name: Annotated[str, one_of(COSTS, or_function=True)] = "squared"


class Penalty(Part):
    """What pulls the codes toward N(0, I). The other keys are its options."""

    name: Annotated[str, one_of(PENALTIES, or_function=True)] = "energy"

    @property
    def entry(self) -> PenaltyEntry:
        return PENALTIES.get(self.name, PenaltyEntry(self.name))

    def completed(self) -> "Penalty":
        """With its options checked, and the missing ones at their defaults."""
        if self.is_users:
            return self
        if unused := self.options.keys() - self.entry.options.model_fields.keys():
            raise ValueError(f"{self.name} takes no {', '.join(sorted(unused))}")
        return Penalty(name=self.name, **self.entry.options(**self.options).model_dump())


class Architecture(Strict):
    """What is needed, beside the images' shape, to rebuild a model from its weights."""

    network: Network = Network()
    """`auto` is `dense` for grey images of up to 32 × 32 pixels, and `conv` for the others."""
    latent_dim: LatentDim | None = None
    """By default 8 where `auto` is `dense`, and 64 elsewhere."""
    encoder: Literal["deterministic", "gaussian", "implicit", "none"] = "deterministic"

    def network_code(self, shape: Shape) -> str:
        if self.network.name == "auto":
            return NETWORKS["dense" if is_like_mnist(shape) else "conv"]
        return NETWORKS.get(self.network.name, self.network.name)


class Recipe(Architecture):
    """The settings that a dataset or a model can set. The defaults are Turinici's protocol."""

    objective: Annotated[str, one_of(OBJECTIVES)] = "transport"
    cost: Cost = Cost()
    """Per image. `bernoulli` and `gaussian` are negative log-likelihoods."""
    cost_weight: NonNegativeFloat = 1.0
    decoder_variance: PositiveFloat = 0.5
    """σ² of the `gaussian` cost."""
    penalty: Penalty = Field(Penalty(), validate_default=True)
    weight: NonNegativeFloat = 100.0
    """λ: the weight of the latent term or, for `wgan`, of the gradient penalty."""
    image_penalty: Annotated[str, one_of(["none", *IMAGE_PENALTIES])] = "none"
    """A third term, between images decoded from N(0, I) and real ones."""
    image_weight: PositiveFloat = 30.0
    image_ramp: PositiveInt = 1
    """The epochs over which that term rises to its full weight."""
    critic_width: int = Field(16, ge=1, le=512)
    """The channels of the first layer of the critic of images."""
    critic_norm: Literal["none", "spectral"] = "none"
    """`spectral` holds the norm of each of its layers at 1."""
    patch_weight: NonNegativeFloat = 0.0
    """Beside that critic, the weight of the patches' distance."""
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
    weights: Literal["trained", "author"] = "trained"
    """`author` trains nothing, and takes those that the paper's author published."""


class Settings(Recipe):
    """The complete settings of one run."""

    seed: Seed = 0

    @field_validator("penalty", "cost", "network")
    @classmethod
    def _complete(cls, part: Part) -> Part:
        return part.completed()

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
        if self.image_penalty != "none" and (
            self.objective != "transport" or self.penalty.entry.has_critic
        ):
            raise ValueError(
                "image_penalty needs objective: transport, and a penalty with no critic"
            )
        if self.patch_weight and self.image_penalty != "critic":
            raise ValueError("patch_weight needs image_penalty: critic")
        if self.critic_steps > 1 and not self.has_critic:
            raise ValueError("critic_steps needs a model with a critic")
        return self

    @property
    def has_critic(self) -> bool:
        return self._trained_by.has_critic

    @property
    def objective_code(self) -> str:
        return self._trained_by.code

    @property
    def _trained_by(self) -> ObjectiveEntry | PenaltyEntry:
        """The entry whose code is the class of the whole objective."""
        if self.penalty.entry.has_critic:
            return self.penalty.entry
        return IMAGE_PENALTIES.get(self.image_penalty) or OBJECTIVES[self.objective]

    @property
    def cost_code(self) -> str:
        return COSTS.get(self.cost.name, self.cost.name)

    def code(self, shape: Shape | None = None) -> list[str]:
        """Return the import path of each class and function that training loads by name.

        Args:
            shape: The images' (channels, height, width), from which `network: auto` picks a
                network. Without it, that network is left out.
        """
        parts = [self.objective_code]
        if shape is not None:
            parts.append(self.network_code(shape))
        elif self.network.name != "auto":
            parts.append(NETWORKS.get(self.network.name, self.network.name))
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
    def user_functions(self) -> list[Part]:
        return [part for part in (self.network, self.cost, self.penalty) if part.is_users]

    def in_effect(self) -> dict[str, Any]:
        """For a reader: by dotted name, without the seed and what this objective ignores."""
        objective, ignored = OBJECTIVES[self.objective], {"seed"}
        for keys, is_used in (
            (["penalty"], objective.has_penalty),
            (["weight"], objective.has_weight),
            (["cost", "cost_weight"], self.encoder != "none"),
            (["decoder_variance"], self.cost.name == "gaussian"),
            (["critic_learning_rate", "critic_steps"], self.has_critic),
            (["image_penalty", "image_weight", "image_ramp"], self.image_penalty != "none"),
            (["weights"], self.weights != "trained"),
            (["critic_width", "critic_norm", "patch_weight"], self.image_penalty == "critic"),
        ):
            if not is_used:
                ignored.update(keys)
        values = flat(self.model_dump(exclude=ignored, exclude_none=True))
        return {key.removesuffix(".name"): value for key, value in values.items()}
