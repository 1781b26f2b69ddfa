"""The settings of a training run: everything that affects the weights that it learns."""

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
from rsvae.config.user_functions import unknown_options
from rsvae.config.yaml_files import with_numbers
from rsvae.util.fingerprints import flat
from rsvae.util.loading import USER_FUNCTION
from rsvae.util.sizes import Shape, is_like_mnist

LatentDim = Annotated[int, Field(ge=2), at_most(2**14, 4 * 10_000, "for 10,000 latents")]


class Part(Strict):
    """A function that the config chooses, as NAME or as {name: NAME, OPTION: VALUE}."""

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
    def is_user_function(self) -> bool:
        """Whether the name is a user's FILE.py:FUNCTION."""
        return bool(USER_FUNCTION.fullmatch(self.name))

    def with_defaults(self) -> Self:
        """Check a built-in function's options, and return the part with their defaults added."""
        if self.options and not self.is_user_function:
            raise ValueError(unknown_options(self.name, self.options, []))
        return self


class PlainPart(Part):
    """A part that is serialised as its name alone if it has no options, as run.json stores it."""

    @model_serializer(mode="wrap")
    def _name_alone(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.options else self.name


class Network(PlainPart):
    """The encoder's trunk and the decoder. The other keys are its options."""

    name: Annotated[str, one_of(["auto", *NETWORKS], or_function=True)] = "auto"


class Cost(PlainPart):
    """The reconstruction loss. The other keys are its options."""

    name: Annotated[str, one_of(COSTS, or_function=True)] = "squared"


class Penalty(Part):
    """The distance between the latents and N(0, I). The other keys are its options."""

    name: Annotated[str, one_of(PENALTIES, or_function=True)] = "energy"

    @property
    def entry(self) -> PenaltyEntry:
        return PENALTIES.get(self.name, PenaltyEntry(self.name))

    def with_defaults(self) -> "Penalty":
        if self.is_user_function:
            return self
        accepted = self.entry.options.model_fields
        if unknown := self.options.keys() - accepted.keys():
            raise ValueError(unknown_options(self.name, unknown, accepted))
        return Penalty(name=self.name, **self.entry.options(**self.options).model_dump())


class Architecture(Strict):
    """The settings that, with the image shape, rebuild a model from its weights."""

    network: Network = Network()
    """`auto` is `dense` for grey images of up to 32 × 32 pixels, and `conv` for the others."""
    latent_dim: LatentDim | None = None
    """By default 8 for grey images of up to 32 × 32 pixels, and 64 for the others."""
    encoder: Literal["deterministic", "gaussian", "implicit", "none"] = "deterministic"

    def network_code(self, shape: Shape) -> str:
        """Return the import path of the network for images of shape (channels, height, width)."""
        if self.network.name == "auto":
            return NETWORKS["dense" if is_like_mnist(shape) else "conv"]
        return NETWORKS.get(self.network.name, self.network.name)


class Recipe(Architecture):
    """The settings that a dataset or a model can set. The defaults are Turinici's protocol."""

    objective: Annotated[str, one_of(OBJECTIVES)] = "transport"
    cost: Cost = Cost()
    """The reconstruction loss of an image. `bernoulli` and `gaussian` are −log likelihoods."""
    cost_weight: NonNegativeFloat = 1.0
    decoder_variance: PositiveFloat = 0.5
    """σ² of the `gaussian` cost."""
    penalty: Penalty = Field(Penalty(), validate_default=True)
    weight: NonNegativeFloat = 100.0
    """λ: the weight of the latent term or, for `wgan`, of the gradient penalty."""
    image_penalty: Annotated[str, one_of(["none", *IMAGE_PENALTIES])] = "none"
    """A third loss term, which compares images decoded from N(0, I) with real ones."""
    image_weight: PositiveFloat = 30.0
    image_ramp: PositiveInt = 1
    """The number of epochs over which the image penalty rises to its full weight."""
    critic_width: int = Field(16, ge=1, le=512)
    """The number of channels in the first layer of the image critic."""
    critic_norm: Literal["none", "spectral"] = "none"
    """`spectral` applies spectral normalisation to each layer of the image critic."""
    patch_weight: NonNegativeFloat = 0.0
    """The weight of the `patches` penalty when it is added to `image_penalty: critic`."""
    batch_size: int = Field(469, ge=2)
    learning_rate: PositiveFloat = 1e-3
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    schedule: Literal["constant", "cosine"] = "constant"
    average: Fraction = 0.0
    """If above 0, the run saves a moving average (EMA) of the weights with this decay per step."""
    critic_learning_rate: PositiveFloat = 5e-4
    critic_steps: PositiveInt = 1
    """The number of critic updates for each update of the model."""
    precision: Literal["float32", "bfloat16"] = "float32"
    epochs: PositiveInt = 500
    weights: Literal["trained", "author"] = "trained"
    """`author` loads the weights that the paper's author published, instead of training."""


class Settings(Recipe):
    """The complete settings of one run."""

    seed: Seed = 0

    @field_validator("penalty", "cost", "network")
    @classmethod
    def _complete(cls, part: Part) -> Part:
        return part.with_defaults()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        objective = OBJECTIVES[self.objective]
        if self.encoder not in objective.encoders:
            encoders = " or ".join(objective.encoders)
            raise ValueError(
                f"objective {self.objective} needs encoder: {encoders}, got {self.encoder}"
            )
        if not objective.has_penalty and self.penalty != Penalty().with_defaults():
            raise ValueError(
                f"objective {self.objective} uses no penalty: remove {self.penalty.name}"
            )
        if objective.has_penalty and not (self.weight or self.cost_weight):
            raise ValueError("weight and cost_weight are both 0: set one of them above 0")
        if self.image_penalty != "none" and (
            self.objective != "transport" or self.penalty.entry.has_critic
        ):
            raise ValueError(
                "image_penalty needs objective: transport and a penalty with no critic, "
                f"got {self.objective} and {self.penalty.name}"
            )
        if self.patch_weight and self.image_penalty != "critic":
            raise ValueError(f"patch_weight needs image_penalty: critic, got {self.image_penalty}")
        if self.critic_steps > 1 and not self.has_critic:
            raise ValueError(f"critic_steps must be 1 without a critic, got {self.critic_steps}")
        return self

    @property
    def has_critic(self) -> bool:
        return self._objective_entry.has_critic

    @property
    def objective_code(self) -> str:
        return self._objective_entry.code

    @property
    def _objective_entry(self) -> ObjectiveEntry | PenaltyEntry:
        """The registry entry of the objective's class, which some penalties replace."""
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
        """Return the default of every setting and of this penalty's options, by dotted name."""
        penalty = Penalty(name=self.penalty.name).with_defaults()
        return flat(Settings().model_dump() | {"penalty": penalty.options})

    @property
    def user_functions(self) -> list[Part]:
        return [part for part in (self.network, self.cost, self.penalty) if part.is_user_function]

    def in_effect(self) -> dict[str, Any]:
        """Return the settings that affect this run, by dotted name and without the seed."""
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
