"""The experiment's config: its keys, their checks, and the settings of each run. No torch."""

import symtable
from collections.abc import Mapping
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from rsvae.base.errors import InputError, one_line
from rsvae.base.reach import PACKAGE
from rsvae.experiment.fields import LISTED, Label, Name, Seed, Some, Strict, one_of
from rsvae.experiment.parts import OBJECTIVES, PENALTIES
from rsvae.experiment.paths import REFERENCE
from rsvae.experiment.scores import EXTRACTORS
from rsvae.experiment.settings import Recipe, Settings

# What `rsvae init` copies.
TEMPLATE = PACKAGE / "template"
# The row of real training images in the tables of scores.
REAL_IMAGES = "real_images"

Side = Annotated[int, Field(ge=16, le=128)]
Features = Annotated[str, one_of(EXTRACTORS), Field(json_schema_extra={"enum": [*EXTRACTORS]})]


class Entry(Recipe):
    label: Label | None = None
    """The name in figures and tables."""
    seeds: Some[Seed] | None = None
    features: Some[Features] | None = None


class DataSettings(Strict):
    """What decides a dataset's pixels."""

    source: str
    """mnist, fashion_mnist, cifar10, or a folder, an archive, an .npy or an .npz."""
    size: Side | tuple[Side, Side] | None = None
    """Resize and crop to this side, or to [height, width]."""
    white: PositiveFloat | None = None
    """The stored value that means white, such as 4095 for 12 bits kept in 16."""
    split_seed: Seed = 0
    holdout: NonNegativeInt = 0
    """If above 0, this many training images are set aside and replace the test images."""


class DatasetEntry(Entry, DataSettings):
    stands_for: Literal["mnist", "fashion_mnist", "cifar10"] | None = None
    """Takes that dataset's place in the figures, with no verdict against published values."""


class ModelEntry(Entry):
    base: Name | None = None
    """The model whose settings this one starts from."""
    datasets: Some[Name] | None = None
    """Train on these of the experiment's datasets only."""


class Config(Strict):
    """An experiment."""

    experiment: Name
    datasets: Some[Name]
    models: Some[Name]
    sweep: list[Name] = Field(default_factory=list)
    """The models of the figure `lambda_sweep`, as far as they are in `models`."""
    seeds: Some[Seed]
    epochs: PositiveInt
    samples: int = Field(ge=4)
    """Generated images for each score, and the most real ones that they are compared with."""
    features: Some[Features]
    feature_precision: Literal["float32", "bfloat16"] = "float32"
    fid_weights: Path | None = None
    dinov2: str = "facebook/dinov2-small"
    data_dirs: Annotated[list[Path], LISTED] = Field(default_factory=list)
    device: Literal["auto", "any", "cuda", "cpu"] = "auto"
    """`auto` and `any` use CUDA when present; `auto` fails if Slurm's GPU cannot be found."""
    threads: PositiveInt = 1
    cuda_graphs: bool = False
    training: Recipe = Recipe()
    dataset_settings: dict[Name, DatasetEntry]
    model_settings: dict[Name, ModelEntry]

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        wanted = [("datasets", self.datasets, "dataset"), ("models", self.models, "model")]
        wanted.append(("sweep", self.sweep, "model"))
        for name, entry in self.model_settings.items():
            wanted.append((f"model_settings.{name}.base", [entry.base or name], "model"))
            wanted.append((f"model_settings.{name}.datasets", entry.datasets or [], "dataset"))
        for key, names, kind in wanted:
            defined = getattr(self, f"{kind}_settings")
            for name in names:
                if name not in defined:
                    raise ValueError(
                        f"{key}: {name} is not in {kind}_settings, which has {', '.join(defined)}"
                    )
        if REAL_IMAGES in self.model_settings:
            raise ValueError(f"model_settings: {REAL_IMAGES} is the name of the tables' floor row")
        if self.experiment.lower() == REFERENCE.name:
            raise ValueError(f"experiment: {REFERENCE} is kept for the published results")
        if "epochs" in self.training.model_fields_set:
            raise ValueError("training.epochs: set `epochs` at the top level")
        for model in self.models:
            for dataset in self.datasets:
                self.settings(dataset, model)
        return self

    def settings(self, dataset: str | None, model: str, **overrides: Any) -> Settings:
        """`training`, overridden by the dataset, then by the model's bases, then by the model."""
        merged: dict[str, Any] = {"epochs": self.epochs}
        for layer in (self.training, *self._entries(dataset, model)):
            merged |= layer.model_dump(include=set(Recipe.model_fields), exclude_unset=True)
        try:
            return Settings(**merged | overrides)
        except ValidationError as error:
            raise one_line(error, *([] if overrides else ["model_settings", model])) from None

    def seeds_of(self, dataset: str, model: str) -> list[int]:
        """The seeds of a cell of the tables; none if the model is not trained on that dataset."""
        if dataset not in self.datasets or model not in self.models:
            return []
        if dataset not in (self.model_settings[model].datasets or self.datasets):
            return []
        chosen = (entry.seeds for entry in reversed(self._entries(dataset, model)) if entry.seeds)
        return next(chosen, self.seeds)

    def features_of(self, dataset: str, model: str) -> list[Features]:
        entries = reversed(self._entries(dataset, model))
        return next((entry.features for entry in entries if entry.features), self.features)

    def data(self, dataset: str) -> DataSettings:
        entry = self.dataset_settings[dataset]
        return DataSettings(**entry.model_dump(include=set(DataSettings.model_fields)))

    def _entries(self, dataset: str | None, model: str) -> list[Entry]:
        if model not in self.model_settings:
            raise InputError(f"no model {model!r}: there are {', '.join(self.model_settings)}")
        lineage = [model]
        while base := self.model_settings[lineage[0]].base:
            if base in lineage:
                raise InputError(f"model_settings.{model}.base: {base} is a base of itself")
            lineage.insert(0, base)
        datasets = [self.dataset_settings[dataset]] if dataset else []
        return [*datasets, *(self.model_settings[name] for name in lineage)]


def parse(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise one_line(error) from None


def load(*overrides: Path) -> Config:
    """The package's config.yaml, with other files merged into it as Snakemake does."""
    values: dict[str, Any] = {}
    for path in (TEMPLATE / "config.yaml", *overrides):
        try:
            content = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{path}: {' '.join(str(error).split())}") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} must hold `key: value` lines")
        values = _merged(values, content)
    return parse(values)


def schema() -> dict[str, Any]:
    """For editors. No key is required, since a preset is merged into the full config."""
    whole = Config.model_json_schema()
    for part in (whole, *whole["$defs"].values()):
        part.pop("required", None)
        if "objective" in part["properties"]:
            part["properties"]["objective"]["enum"] = [*OBJECTIVES]
    penalty = whole["$defs"]["Penalty"]["properties"]
    penalty["name"]["examples"] = [*PENALTIES]
    for entry in PENALTIES.values():
        penalty |= entry.options.model_json_schema()["properties"]
    return whole


def assignments(texts: list[str], **given: int | None) -> dict[str, Any]:
    """KEY=VALUE texts as settings, beside those given. A value is YAML, as in the config."""
    values = {key: value for key, value in given.items() if value is not None}
    for text in texts:
        key, equals, value = text.partition("=")
        try:
            values[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"{text!r} is not KEY=VALUE, with a value as in the config")
    return values


def check_user_functions(settings: Settings) -> None:
    """Find each of the user's functions in its file, without running the file."""
    for file, name in settings.user_functions:
        try:
            symbols = symtable.symtable(decode_source(file.read_bytes()), str(file), "exec")
        except (OSError, SyntaxError) as error:
            raise InputError(f"cannot read {file}: {error}") from None
        if name not in symbols.get_identifiers():
            raise InputError(f"{file} defines no function {name}")


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
