"""Everything that decides what a training run learns. Imports no torch."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rsvae.errors import InputError

USER_FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>[^\W\d]\w*)")


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


def check_sides(height: int, width: int) -> None:
    if not 16 <= min(height, width) <= max(height, width) <= 128:
        raise InputError(
            f"the images are {width}×{height}, and the networks take sides of 16 to 128 pixels: "
            "set `size` (--size)"
        )


def name_or_function(*names: str) -> AfterValidator:
    """Accepts one of `names`, or a function of the user's as FILE.py:NAME."""

    def check(value: str) -> str:
        if value not in names and not USER_FUNCTION.fullmatch(value):
            raise ValueError(f"{value!r} is not one of {', '.join(names)} or FILE.py:FUNCTION")
        return value

    return AfterValidator(check)


Cost = Annotated[str, name_or_function("squared", "absolute", "bernoulli", "gaussian")]
Network = Annotated[str, name_or_function("auto", "dense", "conv")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

PENALTY_OPTIONS = {
    "energy": {"beta", "normal", "unbiased"},
    "sobolev": {"s", "projection_dim", "unbiased"},
    "sliced_wasserstein": {"directions"},
    "cramer_wold": set(),
    "mmd": set(),
    "adversarial": set[str](),
}


class Penalty(Strict):
    """What pulls the codes toward N(0, I). The options are those of `rsvae.distances`."""

    name: Annotated[str, name_or_function(*PENALTY_OPTIONS)] = "energy"
    beta: float = Field(1.0, gt=0, lt=2)
    normal: Literal["exact", "paper", "coarse"] = "exact"
    s: float = 1.0
    projection_dim: PositiveInt = 1
    unbiased: bool = False
    directions: PositiveInt = 1000

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        changed = set(self.model_dump(exclude_defaults=True)) - {"name"}
        if unused := changed - PENALTY_OPTIONS.get(self.name, set()):
            raise ValueError(f"{self.name} takes no {', '.join(sorted(unused))}")
        if self.normal != "exact" and self.beta != 1:
            raise ValueError(f"normal: {self.normal} needs beta: 1")
        if self.s <= self.projection_dim / 2:
            raise ValueError("s must be above projection_dim / 2")
        return self


class Architecture(Strict):
    """What is needed, beside the images' shape, to rebuild a model from its weights."""

    network: Network = "auto"
    """`auto` is `dense` for grey images of up to 32 × 32 pixels, and `conv` for the others."""
    latent_dim: int | None = Field(None, ge=2)
    """By default 8 where `auto` is `dense`, and 64 elsewhere."""
    encoder: Literal["deterministic", "gaussian", "implicit", "none"] = "deterministic"


class Recipe(Architecture):
    """The settings that a dataset or a model can set. The defaults are Turinici's protocol."""

    objective: Literal["transport", "vae", "avb", "gan", "wgan"] = "transport"
    cost: Cost = "squared"
    """Per image. `bernoulli` and `gaussian` are negative log-likelihoods."""
    cost_weight: NonNegativeFloat = 1.0
    decoder_variance: PositiveFloat = 0.5
    """σ² of the `gaussian` cost."""
    penalty: Penalty = Penalty()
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

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        encoders = {
            "transport": ("deterministic", "gaussian", "implicit"),
            "vae": ("gaussian",),
            "avb": ("implicit", "gaussian"),
        }.get(self.objective, ("none",))
        if self.encoder not in encoders:
            raise ValueError(f"objective {self.objective} needs encoder: {' or '.join(encoders)}")
        if self.objective != "transport" and self.penalty != Penalty():
            raise ValueError(f"objective {self.objective} takes no penalty")
        if self.objective == "transport" and not (self.weight or self.cost_weight):
            raise ValueError("weight and cost_weight are both 0, which leaves nothing to learn")
        if self.critic_steps > 1 and not self.has_critic:
            raise ValueError("critic_steps needs a model with a critic")
        return self

    @property
    def has_critic(self) -> bool:
        return self.objective in ("avb", "gan", "wgan") or self.penalty.name == "adversarial"

    @property
    def user_functions(self) -> list[tuple[Path, str]]:
        """The file and the name of each function of the user's that the run calls."""
        matches = map(USER_FUNCTION.fullmatch, (self.network, self.cost, self.penalty.name))
        return [(Path(match["file"]).expanduser(), match["name"]) for match in matches if match]
