"""The settings of a training run: everything that affects the weights that it learns."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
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

from rsvae.config.fields import AS_LIST, Fraction, Seed, Strict, at_most, one_of
from rsvae.config.registry import (
    AUGMENTATIONS,
    COSTS,
    IMAGE_PENALTIES,
    MAX_PAPER_SIDE,
    NETWORKS,
    OBJECTIVES,
    OPTIONS,
    PENALTIES,
    ObjectiveEntry,
    PenaltyEntry,
)
from rsvae.config.user_functions import unknown_options
from rsvae.config.yaml_files import with_numbers
from rsvae.util.errors import InputError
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
        """Checks a built-in function's options, and returns the part with their defaults added."""
        if self.is_user_function:
            return self
        accepted = OPTIONS.get(self.name, Strict)
        if unknown := self.options.keys() - accepted.model_fields.keys():
            raise ValueError(unknown_options(self.name, unknown, accepted.model_fields))
        return type(self)(name=self.name, **accepted(**self.options).model_dump())


class PlainPart(Part):
    """A part that run.json stores as just its name if it has no options."""

    @model_serializer(mode="wrap")
    def _name_alone(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.options else self.name


class Network(PlainPart):
    """The encoder's trunk and the decoder. The other keys are its options."""

    name: Annotated[str, one_of(["auto", *NETWORKS], or_function=True)] = "auto"


class Cost(PlainPart):
    """The reconstruction loss. The other keys are its options."""

    name: Annotated[str, one_of(COSTS, or_function=True)] = "squared"


class ObjectivePart(PlainPart):
    """The training loss: a built-in one, or FILE.py:CLASS. The other keys are its options."""

    name: Annotated[str, one_of(OBJECTIVES, or_function=True)] = "transport"

    @property
    def entry(self) -> ObjectiveEntry:
        """The registry's entry. A user's class may use any encoder, and the penalty."""
        encoders = ("deterministic", "gaussian", "implicit", "none")
        return OBJECTIVES.get(self.name, ObjectiveEntry(self.name, encoders, has_penalty=True))


class Augmentation(PlainPart):
    """A random change to each training image. The other keys are its options."""

    name: Annotated[str, one_of(AUGMENTATIONS, or_function=True)]

    @property
    def code(self) -> str:
        return AUGMENTATIONS.get(self.name, self.name)


AugmentationList = Annotated[
    list[Annotated[Augmentation, AfterValidator(Augmentation.with_defaults)]], AS_LIST
]


class Optimizer(PlainPart):
    """A class of torch.optim. The other keys are its arguments."""

    name: str = "Adam"

    @property
    def is_adam(self) -> bool:
        """Whether it is Adam or AdamW, which are fused and can run in a CUDA graph."""
        return self.name in ("Adam", "AdamW")


class Penalty(Part):
    """The distance between the latents and N(0, I). The other keys are its options."""

    name: Annotated[str, one_of(PENALTIES, or_function=True)] = "energy"

    @property
    def entry(self) -> PenaltyEntry:
        return PENALTIES.get(self.name, PenaltyEntry(self.name))


class Architecture(Strict):
    """The settings that, with the image shape, rebuild a model from its weights."""

    network: Network = Network()
    """`auto` is `dense` for grey images of up to 32 × 32 pixels, `resnet` if a side is above 128
    pixels, and `conv` for the others."""
    latent_dim: LatentDim | None = None
    """By default 8 for grey images of up to 32 × 32 pixels, and 64 for the others."""
    encoder: Literal["deterministic", "gaussian", "implicit", "none"] = "deterministic"
    conditional: bool = False
    """Whether the encoder and the decoder also get each image's label."""

    def network_code(self, shape: Shape) -> str:
        """Returns the import path of the network for images of shape (channels, height, width)."""
        name, is_large = self.network.name, max(shape[1:]) > MAX_PAPER_SIDE
        if name == "auto":
            name = "resnet" if is_large else "dense" if is_like_mnist(shape) else "conv"
        if is_large and name in ("dense", "conv"):
            raise InputError(
                f"the images are {shape[2]}×{shape[1]}, and `network: {name}` takes sides of up to "
                f"{MAX_PAPER_SIDE} pixels: set `network: resnet`, or a smaller `size` (--size)"
            )
        return NETWORKS.get(name, name)


class Recipe(Architecture):
    """The settings that a dataset or a model can set. The defaults are Turinici's protocol."""

    objective: ObjectivePart = ObjectivePart()
    cost: Cost = Cost()
    """The reconstruction loss of an image. `bernoulli` and `gaussian` are −log likelihoods."""
    cost_weight: NonNegativeFloat = 1.0
    decoder_variance: PositiveFloat = 0.5
    """σ² of the `gaussian` cost."""
    penalty: Penalty = Field(Penalty(), validate_default=True)
    weight: NonNegativeFloat = 100.0
    """λ: the weight of the latent term or, for `wgan`, of the gradient penalty."""
    label_weight: NonNegativeFloat = 100.0
    """With `conditional`, the weight of the term that keeps the label out of the latents."""
    image_penalty: Annotated[str, one_of(["none", *IMAGE_PENALTIES])] = "none"
    """A third loss term, which compares images decoded from N(0, I) with real ones."""
    image_weight: PositiveFloat = 30.0
    """The image term's weight. For `features`, it is a ratio to the reconstruction gradient."""
    image_ramp: PositiveInt = 1
    """The number of epochs over which the image penalty rises to its full weight."""
    critic_width: int = Field(16, ge=1, le=512)
    """The number of channels in the first layer of the image critic."""
    critic_norm: Literal["none", "spectral"] = "none"
    """`spectral` applies spectral normalisation to each layer of `image_penalty: critic`."""
    critic_augment: AugmentationList = Field(default_factory=list)
    """With `image_penalty: features`, the changes to every image that the critic sees."""
    patch_weight: NonNegativeFloat = 0.0
    """The weight of the `patches` penalty when it is added to `image_penalty: critic`."""
    augment: AugmentationList = Field(default_factory=list)
    """The changes to each batch of training images, in order: flip, shift or FILE.py:FUNCTION."""
    batch_size: int = Field(469, ge=2)
    optimizer: Optimizer = Optimizer()
    learning_rate: PositiveFloat = 1e-3
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    schedule: Literal["constant", "cosine"] = "constant"
    warmup_epochs: NonNegativeFloat = 0.0
    """The learning rate rises linearly, step by step, over this many epochs."""
    clip_norm: NonNegativeFloat = 0.0
    """If above 0, a gradient with a larger norm is scaled down to this norm."""
    average: Fraction = 0.0
    """If above 0, the run saves a moving average (EMA) of the weights with this decay per step."""
    critic_learning_rate: PositiveFloat = 5e-4
    critic_steps: PositiveInt = 1
    """The number of critic updates for each update of the model."""
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    compile: bool = False
    """Whether the encoder and the decoder are trained through torch.compile."""
    epochs: PositiveInt = 500
    steps_per_epoch: PositiveInt | None = None
    """If set, an epoch is this many batches, so the run's length does not depend on the dataset."""
    select: Literal["reconstruction", "rs", "rs_paper", "sw", "cw"] | None = None
    """Save the epoch with the lowest value of this metric on the held-out images, not the last."""
    weights: Literal["trained", "author"] = "trained"
    """`author` loads the weights that the paper's author published, instead of training."""

    @property
    def uses_labels(self) -> bool:
        """Whether training reads the labels, so that changing them retrains the run."""
        return self.conditional or self.objective.is_user_function


class Settings(Recipe):
    """The complete settings of one run."""

    seed: Seed = 0

    @field_validator("penalty", "cost", "network", "objective")
    @classmethod
    def _complete(cls, part: Part) -> Part:
        return part.with_defaults()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        name, objective = self.objective.name, self.objective.entry
        if self.encoder not in objective.encoders:
            encoders = " or ".join(objective.encoders)
            raise ValueError(f"objective {name} needs encoder: {encoders}, got {self.encoder}")
        if not objective.has_penalty and self.penalty != Penalty().with_defaults():
            raise ValueError(f"objective {name} uses no penalty: remove {self.penalty.name}")
        if self.penalty.entry.has_critic and name != "transport":
            raise ValueError(f"penalty {self.penalty.name} needs objective: transport, got {name}")
        if objective.has_penalty and not (self.weight or self.cost_weight):
            raise ValueError("weight and cost_weight are both 0: set one of them above 0")
        if self.image_penalty != "none" and (name != "transport" or self.penalty.entry.has_critic):
            raise ValueError(
                "image_penalty needs objective: transport and a penalty with no critic, "
                f"got {name} and {self.penalty.name}"
            )
        if self.patch_weight and self.image_penalty != "critic":
            raise ValueError(f"patch_weight needs image_penalty: critic, got {self.image_penalty}")
        if self.critic_augment and self.image_penalty != "features":
            raise ValueError("critic_augment needs image_penalty: features")
        if self.critic_steps > 1 and not (self.has_critic or self.objective.is_user_function):
            raise ValueError(f"critic_steps must be 1 without a critic, got {self.critic_steps}")
        if self.select and self.encoder == "none":
            raise ValueError(f"select: {self.select} needs an encoder, and {name} has none")
        for option, setting in (("lr", "learning_rate"), ("betas", "beta1 and beta2")):
            if option in self.optimizer.options:
                raise ValueError(f"optimizer.{option}: set {setting} instead")
        return self

    def check_holdout(self, holdout: int) -> None:
        """Raises an InputError if `select` would use test images, as there is no holdout."""
        if self.select and not holdout:
            raise InputError(
                f"select: {self.select} must not look at the test images: give the dataset "
                "a `holdout`, which is the number of training images to set aside for it"
            )

    @property
    def has_critic(self) -> bool:
        return self._objective_entry.has_critic

    @property
    def objective_code(self) -> str:
        return self._objective_entry.code

    @property
    def _objective_entry(self) -> ObjectiveEntry | PenaltyEntry:
        """The registry entry of the objective's class. Some penalties bring their own class."""
        if self.penalty.entry.has_critic:
            return self.penalty.entry
        return IMAGE_PENALTIES.get(self.image_penalty) or self.objective.entry

    @property
    def cost_code(self) -> str:
        return COSTS.get(self.cost.name, self.cost.name)

    def code(self, shape: Shape | None = None) -> list[str]:
        """Returns the import path of each class and function that training loads by name.

        Args:
            shape: The images' (channels, height, width), from which `network: auto` picks a
                network. Without it, that network is left out.
        """
        parts = [self.objective_code, *(part.code for part in self.augment + self.critic_augment)]
        if shape is not None:
            parts.append(self.network_code(shape))
        elif self.network.name != "auto":
            parts.append(NETWORKS.get(self.network.name, self.network.name))
        if self.encoder != "none":
            parts.append(self.cost_code)
        if self.objective.entry.has_penalty:
            parts.append(self.penalty.entry.code)
        return parts

    def defaults(self) -> dict[str, Any]:
        """Returns the default of every setting and of this penalty's options, by dotted name."""
        penalty = Penalty(name=self.penalty.name).with_defaults()
        return flat(Settings().model_dump() | {"penalty": penalty.options})

    @property
    def user_functions(self) -> list[Part]:
        """The parts that are functions or classes in the user's own files."""
        parts = (self.network, self.cost, self.penalty, self.objective, *self.augment)
        return [part for part in (*parts, *self.critic_augment) if part.is_user_function]

    def in_effect(self) -> dict[str, Any]:
        """Returns the settings that affect this run, by dotted name and without the seed."""
        objective, ignored = self.objective.entry, {"seed"}
        # A user's objective may have a critic, so these keys count whenever they are set.
        critic_keys = {"critic_learning_rate", "critic_steps"}
        sets_critic = self.objective.is_user_function and self.model_dump(
            include=critic_keys, exclude_defaults=True
        )
        for keys, is_used in (
            (["penalty"], objective.has_penalty),
            (["weight"], objective.has_weight),
            (["cost", "cost_weight"], self.encoder != "none"),
            (["decoder_variance"], self.cost.name == "gaussian"),
            (critic_keys, self.has_critic or sets_critic),
            (["label_weight"], self.conditional and objective.has_penalty),
            (["image_penalty", "image_weight", "image_ramp"], self.image_penalty != "none"),
            (["weights"], self.weights != "trained"),
            (["critic_width"], self.image_penalty in ("critic", "features")),
            (["critic_norm", "patch_weight"], self.image_penalty == "critic"),
            (["critic_augment"], self.image_penalty == "features"),
        ):
            if not is_used:
                ignored.update(keys)
        values = flat(self.model_dump(exclude=ignored, exclude_none=True))
        return {key.removesuffix(".name"): value for key, value in values.items()}
