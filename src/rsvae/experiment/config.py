"""The experiment's config: its keys, their checks, and the settings of each run. No torch."""

import symtable
from collections.abc import Iterable, Mapping
from functools import reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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
from rsvae.experiment import reading
from rsvae.experiment.fields import LISTED, Label, Name, Seed, Some, Strict, at_most, one_of
from rsvae.experiment.parts import OBJECTIVES, PENALTIES
from rsvae.experiment.paths import REFERENCE
from rsvae.experiment.scores import EXTRACTORS
from rsvae.experiment.settings import Recipe, Settings

# What `rsvae init` copies.
TEMPLATE = PACKAGE / "template"
SHIPPED = TEMPLATE / "config.yaml"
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
    samples: Annotated[int, Field(ge=4), at_most(10**6, 4 * 2048, "of features for each run")]
    """Generated images for each score, and the most real ones that they are compared with."""
    features: Some[Features]
    feature_precision: Literal["float32", "bfloat16"] = "float32"
    fid_weights: Path | None = None
    dinov2: str = "facebook/dinov2-small"
    data_dirs: Annotated[list[Path], LISTED] = Field(default_factory=list)
    device: Literal["auto", "any", "cuda", "cpu"] = "auto"
    """`auto` and `any` use CUDA when present; `auto` fails if Slurm's GPU cannot be found."""
    threads: PositiveInt = 1
    cuda_graphs: bool | Literal["auto"] = "auto"
    """`auto` uses them where `rsvae check` has shown that they give the plain results."""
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
            values = layer.model_dump(include=set(Recipe.model_fields), exclude_unset=True)
            merged = reading.merged(merged, values)
        try:
            return Settings(**reading.merged(merged, overrides))
        except ValidationError as error:
            raise one_line(error, *([] if overrides else ["model_settings", model])) from None

    def require_effect(self, datasets: list[str], ignored: Iterable[str] = ()) -> None:
        """Refuse a change under `training` that the entry of each of these datasets overrides."""
        for key, value in self.training:
            if key in ("penalty", *ignored) or value == getattr(Recipe(), key):
                continue
            entries = [self.dataset_settings[name] for name in datasets]
            if all(key in e.model_fields_set and getattr(e, key) != value for e in entries):
                places = ", ".join(f"dataset_settings.{name}.{key}" for name in datasets)
                raise InputError(f"training.{key} has no effect here: change {places}")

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


def load(*overrides: Path, base: Path = SHIPPED, texts: Iterable[str] = ()) -> Config:
    """A config.yaml, with other files and then KEY=VALUE texts merged into it."""
    layers = [*map(reading.read, (base, *overrides)), reading.assignments(texts)]
    return parse(reduce(reading.merged, layers))


def in_use() -> Path:
    """The config.yaml of the working copy that this is run in, or else the package's."""
    snakefile, config = Path("Snakefile"), Path("config.yaml")
    ours = snakefile.is_file() and b"rsvae" in snakefile.read_bytes()
    return config if ours and config.is_file() else SHIPPED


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


def check_user_functions(settings: Settings) -> None:
    """Find each of the user's functions in its file, without running the file."""
    for file, name in settings.user_functions:
        try:
            symbols = symtable.symtable(decode_source(file.read_bytes()), str(file), "exec")
        except (OSError, SyntaxError) as error:
            raise InputError(f"cannot read {file}: {error}") from None
        if name not in symbols.get_identifiers():
            raise InputError(f"{file} defines no function {name}")
