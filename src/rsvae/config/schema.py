"""The experiment's config: its keys, their checks, and the settings of each run. No torch."""

from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rsvae.config import author, grids, user_functions, yaml_files
from rsvae.config.fields import (
    LISTED,
    Colour,
    Label,
    Line,
    ModelName,
    Name,
    Seed,
    Some,
    Strict,
    T,
    at_most,
    one_of,
)
from rsvae.config.paths import REFERENCE
from rsvae.config.registry import EXTRACTORS, METRICS, OBJECTIVES, PENALTIES, PRIOR, SAMPLERS
from rsvae.config.settings import Recipe, Settings
from rsvae.util.code_hashes import PACKAGE
from rsvae.util.errors import InputError, one_line

# What `rsvae init` copies.
TEMPLATE = PACKAGE / "template"
SHIPPED = TEMPLATE / "config.yaml"
# The row of real training images in the tables of scores.
REAL_IMAGES = "real_images"

Side = Annotated[int, Field(ge=16, le=128)]
Features = Annotated[str, one_of(EXTRACTORS), Field(json_schema_extra={"enum": [*EXTRACTORS]})]
Sampler = Annotated[
    str, one_of([PRIOR, *SAMPLERS]), Field(json_schema_extra={"enum": [PRIOR, *SAMPLERS]})
]
Samples = Annotated[int, Field(ge=4), at_most(10**6, 4 * 2048, "of features for each run")]
Precision = Literal["float32", "bfloat16"]


class Entry(Recipe):
    label: Label | None = None
    """The name in figures and tables."""
    seeds: Some[Seed] | None = None
    features: Some[Features] | None = None
    samplers: Some[Sampler] | None = None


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
    samples: Samples | None = None
    feature_precision: Precision | None = None


class ModelEntry(Entry):
    base: ModelName | None = None
    """The model whose settings this one starts from."""
    datasets: Some[Name] | None = None
    """Train on these of the experiment's datasets only."""
    grid: grids.Grid | None = None
    """Values for some settings, as in {weight: [10, 100]}. Each combination is a model."""
    colour: Colour = None
    """Of its curves: a CSS name, or "#0072b2"."""


class Plot(Strict):
    """What the figure `grid` shows."""

    scores: Some[Annotated[str, one_of(METRICS)]] | None = None
    """Metrics of scores.csv. By default the Fréchet distance, the error and the probe."""
    against: Some[str] | None = None
    """Settings, such as weight or penalty.s. By default the keys of the grids."""


class Config(Strict):
    """An experiment."""

    experiment: Name
    title: Line | None = None
    authors: Annotated[list[Line], LISTED] = Field(default_factory=list)
    reproduction: bool = True
    """Whether to make the original paper's figures and to test its claims."""
    datasets: Some[Name]
    seeds: Some[Seed]
    epochs: PositiveInt
    samples: Samples
    """Generated images for each score, and the most real ones that they are compared with."""
    fewer_samples: dict[Annotated[str, one_of([*EXTRACTORS, *SAMPLERS])], Samples] = Field(
        default_factory=dict
    )
    """The most for a feature network or a sampler, as in {dinov2: 2000}."""
    samplers: Some[Sampler] = Field(default_factory=lambda: [PRIOR])
    """Where the codes come from. `prior`, which is N(0, I), is scored in any case."""
    features: Some[Features]
    feature_precision: Precision = "float32"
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
    model_settings: dict[ModelName, ModelEntry]
    # These two come after model_settings, whose grids their validator reads.
    models: Some[ModelName]
    sweep: list[ModelName] = Field(default_factory=list)
    """The models of the figure `lambda_sweep`, as far as they are in `models`."""
    plot: Plot = Plot()

    @field_validator("model_settings")
    @classmethod
    def _add_grids_models(cls, entries: dict[str, ModelEntry]) -> dict[str, ModelEntry]:
        """An entry that already has such a model's name can give it a label or a colour."""
        added = {}
        for name, point in _points(entries).items():
            own = entries.get(name, ModelEntry()).model_dump(exclude_unset=True)
            inherited = entries[point.method].model_dump(include={"datasets"}, exclude_unset=True)
            try:
                added[name] = ModelEntry(
                    **inherited | own | point.settings | {"base": point.method}
                )
            except ValidationError as error:
                raise one_line(error, point.method, "grid") from None
        return entries | added

    @field_validator("models", "sweep")
    @classmethod
    def _replace_grids(cls, names: list[str], info: ValidationInfo) -> list[str]:
        points, models = _points(info.data.get("model_settings", {})), list[str]()
        for name in names:
            models += [model for model, point in points.items() if point.method == name] or [name]
        return [*dict.fromkeys(models)]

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
        if self.experiment != self.experiment.lower() == REFERENCE.name:
            raise ValueError(f"experiment: {REFERENCE} is kept for the published results")
        if "epochs" in self.training.model_fields_set:
            raise ValueError("training.epochs: set `epochs` at the top level")
        if any(
            "weights" in one.model_fields_set
            for one in (self.training, *self.dataset_settings.values())
        ):
            raise ValueError("weights: set it in a model's entry")
        for model in self.models:
            for dataset in self.datasets:
                self.settings(dataset, model)
        return self

    @model_validator(mode="after")
    def _plot_is_possible(self) -> Self:
        entries = [*self.dataset_settings.values(), *self.model_settings.values()]
        features = {*self.features, *(name for entry in entries for name in entry.features or [])}
        samplers = {*self.samplers, *(name for entry in entries for name in entry.samplers or [])}
        for score in self.plot.scores or []:
            if METRICS[score].extractor not in (None, *features):
                raise ValueError(f"plot.scores: {score} needs features: {METRICS[score].extractor}")
            if METRICS[score].sampler not in (PRIOR, *samplers):
                raise ValueError(f"plot.scores: {score} needs samplers: {METRICS[score].sampler}")
        known = {*Recipe.model_fields}
        for recipe in (self.training, *entries):
            known |= {
                f"{p}.{name}" for p in yaml_files.PARTS for name in getattr(recipe, p).options
            }
        for key in self.plot.against or []:
            if key not in known:
                raise ValueError(f"plot.against: {key} is not a setting, or an option that is set")
        return self

    @property
    def is_published(self) -> bool:
        """`experiment: reference` shows the published results, and trains nothing."""
        return self.experiment == REFERENCE.name

    @cached_property
    def points(self) -> dict[str, grids.Point]:
        """The models that grids make."""
        return _points(self.model_settings)

    def point(self, model: str) -> grids.Point:
        """A model outside the grids is a method of its own."""
        return self.points.get(model, grids.Point(model, {}))

    def settings(self, dataset: str | None, model: str, **overrides: Any) -> Settings:
        """`training`, overridden by the dataset, then by the model's bases, then by the model."""
        merged: dict[str, Any] = {"epochs": self.epochs}
        for layer in (self.training, *self._entries(dataset, model)):
            values = layer.model_dump(include=set(Recipe.model_fields), exclude_unset=True)
            merged = yaml_files.merged(merged, values)
        try:
            return Settings(**yaml_files.merged(merged, overrides))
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
        if self._nearest(dataset, model, "weights", "trained") == "author":
            as_published = self.data(dataset) == DataSettings(source=self.data(dataset).source)
            fits = author.has_weights(self.data(dataset).source, self.settings(dataset, model))
            return [0] if as_published and fits else []
        return self._nearest(dataset, model, "seeds", self.seeds)

    def features_of(self, dataset: str, model: str) -> list[str]:
        return self._nearest(dataset, model, "features", self.features)

    def samplers_of(self, dataset: str, model: str) -> list[str]:
        return [*dict.fromkeys([PRIOR, *self._nearest(dataset, model, "samplers", self.samplers)])]

    def samples_of(self, dataset: str, *through: str) -> int:
        """How many are drawn or, with a feature network and a sampler, how many are scored."""
        whole = self.dataset_settings[dataset].samples or self.samples
        return min([whole, *(self.fewer_samples.get(name, whole) for name in through)])

    def precision_of(self, dataset: str) -> str:
        return self.dataset_settings[dataset].feature_precision or self.feature_precision

    def data(self, dataset: str) -> DataSettings:
        entry = self.dataset_settings[dataset]
        return DataSettings(**entry.model_dump(include=set(DataSettings.model_fields)))

    def _nearest(self, dataset: str, model: str, key: str, default: T) -> T:
        """The value of the last entry that sets the key."""
        entries = (e for e in reversed(self._entries(dataset, model)) if key in e.model_fields_set)
        return next(filter(None, (getattr(entry, key) for entry in entries)), default)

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


def _points(entries: Mapping[str, ModelEntry]) -> dict[str, grids.Point]:
    return grids.points({name: entry.grid for name, entry in entries.items() if entry.grid})


def parse(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise one_line(error) from None


def load(*overrides: Path, base: Path = SHIPPED, texts: Iterable[str] = ()) -> Config:
    """A config.yaml, with other files and then KEY=VALUE texts merged into it."""
    layers = [*map(yaml_files.read, (base, *overrides)), yaml_files.assignments(texts)]
    return parse(reduce(yaml_files.merged, layers))


def in_use() -> Path:
    """The config.yaml of the working copy that this is run in, or else the package's."""
    snakefile, config = Path("Snakefile"), Path("config.yaml")
    ours = snakefile.is_file() and b"rsvae" in snakefile.read_bytes()
    return config if ours and config.is_file() else SHIPPED


def json_schema() -> dict[str, Any]:
    """For editors. No key is required, since a preset is merged into the full config."""
    whole = Config.model_json_schema()
    for part in (whole, *filter(lambda one: "properties" in one, whole["$defs"].values())):
        part.pop("required", None)
        if "objective" in part["properties"]:
            part["properties"]["objective"]["enum"] = [*OBJECTIVES]
        for key in part["properties"].keys() & yaml_files.PARTS:
            field = part["properties"][key]
            field["anyOf"] = [{"$ref": field.pop("$ref")}, {"type": "string"}]
    penalty = whole["$defs"]["Penalty"]["properties"]
    penalty["name"]["examples"] = [*PENALTIES]
    for entry in PENALTIES.values():
        penalty |= entry.options.model_json_schema()["properties"]
    return whole


def check_user_functions(settings: Settings) -> None:
    """Each must be in its file, and take its options."""
    for part in settings.user_functions:
        arguments = 1 if part is settings.penalty else 2
        user_functions.check(part.name, arguments, part.options)
