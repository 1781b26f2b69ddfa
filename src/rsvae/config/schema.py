"""The keys of config.yaml, their validation, and how they combine into each run's settings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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

from rsvae.config import grids, user_functions, yaml_files
from rsvae.config.fields import (
    AS_LIST,
    Colour,
    Label,
    Line,
    ModelName,
    Name,
    OneOrMore,
    Seed,
    Strict,
    at_most,
    cached,
    one_of,
)
from rsvae.config.paths import REFERENCE
from rsvae.config.registry import (
    AUTHOR_FILES,
    AUTHOR_SETTINGS,
    EXTRACTORS,
    METRICS,
    OBJECTIVES,
    PENALTIES,
    PRIOR,
    SAMPLERS,
    Scoring,
)
from rsvae.config.settings import Augmentation, Optimizer, Penalty, Recipe, Settings
from rsvae.util import loading
from rsvae.util.errors import InputError, one_line
from rsvae.util.sizes import MAX_SIDE
from rsvae.util.snapshots import PACKAGE

# The folder that `rsvae init` copies.
TEMPLATE = PACKAGE / "template"
SHIPPED = TEMPLATE / "config.yaml"
# The model name of the real-data baseline, which scores training images as if they were samples.
REAL_IMAGES = "real_images"
RESERVED_NAME = f"experiment: {REFERENCE} is reserved for the published results: use another name"

Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
Features = Annotated[str, one_of(EXTRACTORS), Field(json_schema_extra={"enum": [*EXTRACTORS]})]
Sampler = Annotated[
    str, one_of([PRIOR, *SAMPLERS]), Field(json_schema_extra={"enum": [PRIOR, *SAMPLERS]})
]
FeaturesOrSampler = Annotated[str, one_of([*EXTRACTORS, *SAMPLERS])]
Samples = Annotated[int, Field(ge=4), at_most(10**6, 4 * 2048, "for each run's features")]
BuiltInDataset = Literal["mnist", "fashion_mnist", "cifar10"]
Precision = Literal["float32", "tf32", "float16", "bfloat16"]


class RunKeys(Recipe):
    """The keys that say how runs are trained and scored."""

    seeds: OneOrMore[Seed] | None = None
    features: OneOrMore[Features] | None = None
    samplers: OneOrMore[Sampler] | None = None
    score_epochs: Annotated[list[PositiveInt], AS_LIST] | None = None
    """Earlier epochs at which the same training is also scored."""


class Entry(RunKeys):
    """The keys that both a dataset's entry and a model's can set."""

    label: Label | None = None
    """The name in figures and tables."""


class DataSettings(Strict):
    """The settings that determine a dataset's images."""

    source: str
    """mnist, fashion_mnist, cifar10, or a folder, an archive, an .npy or an .npz."""
    size: Side | tuple[Side, Side] | None = None
    """Resize and crop to this side, or to [height, width]."""
    white: PositiveFloat | None = None
    """The stored value that means white, such as 4095 for 12-bit images stored in 16 bits."""
    split_seed: Seed = 0
    holdout: NonNegativeInt = 0
    """If above 0, this many training images are set aside and replace the test images."""


class DatasetEntry(Entry, DataSettings):
    stands_for: BuiltInDataset | None = None
    """The paper's dataset that this one replaces in the figures. It gets no verdicts."""
    samples: Samples | None = None
    feature_precision: Precision | None = None


class ModelEntry(Entry):
    base: ModelName | None = None
    """The model whose settings this one starts from."""
    datasets: OneOrMore[Name] | None = None
    """Train on these of the experiment's datasets only."""
    also_score: dict[FeaturesOrSampler, OneOrMore[Seed]] = Field(default_factory=dict)
    """A further feature network or sampler for some seeds only, as in {dinov2: [0], gmm: [0]}."""
    by_dataset: dict[Name, RunKeys] = Field(default_factory=dict)
    """Keys that hold on one dataset only, as in {cifar10: {augment: flip, seeds: [0]}}."""
    grid: grids.Grid | None = None
    """Values for some settings, as in {weight: [10, 100]}. Each combination is a model."""
    colour: Colour = None
    """The colour of its curves: a CSS name, or "#0072b2"."""


class Plot(Strict):
    """What the figure `grid` shows."""

    scores: OneOrMore[Annotated[str, one_of(METRICS)]] | None = None
    """Metrics of scores.csv. By default the Fréchet distance, the error and the probe."""
    against: OneOrMore[str] | None = None
    """Settings, such as weight or penalty.s. By default the keys of the grids."""


class Config(Strict):
    """An experiment."""

    experiment: Name
    title: Line | None = None
    authors: Annotated[list[Line], AS_LIST] = Field(default_factory=list)
    reproduction: bool = True
    """Whether to make the original paper's figures and to test its claims."""
    datasets: OneOrMore[Name]
    seeds: OneOrMore[Seed]
    epochs: PositiveInt
    samples: Samples
    """The number of generated images for each score, and the maximum of real ones."""
    fewer_samples: dict[FeaturesOrSampler, Samples] = Field(default_factory=dict)
    """A lower number of samples for a feature network or a sampler, as in {dinov2: 2000}."""
    samplers: OneOrMore[Sampler] = Field(default_factory=lambda: [PRIOR])
    """How latents are drawn. `prior`, which is N(0, I), is always scored."""
    features: OneOrMore[Features]
    feature_precision: Precision = "tf32"
    """`tf32` is float32 on a CPU, and on GPUs before Ampere."""
    fid_weights: Path | None = None
    dinov2: str = "facebook/dinov2-small"
    data_dirs: Annotated[list[Path], AS_LIST] = Field(default_factory=list)
    device: Literal["auto", "any", "cuda", "cpu"] = "auto"
    """`auto` and `any` use CUDA when present; `auto` fails if Slurm's GPU cannot be found."""
    threads: PositiveInt = 1
    cuda_graphs: bool | Literal["auto"] = "auto"
    """`auto` uses CUDA graphs where `rsvae check` found that they match eager mode."""
    training: Recipe = Recipe()
    dataset_settings: dict[Name, DatasetEntry]
    model_settings: dict[ModelName, ModelEntry]
    # These two come after model_settings, whose grids their validator reads.
    models: OneOrMore[ModelName]
    sweep: list[ModelName] = Field(default_factory=list)
    """The models of the figure `lambda_sweep`. Any that are not in `models` are skipped."""
    plot: Plot = Plot()

    @field_validator("model_settings")
    @classmethod
    def _add_grid_models(cls, entries: dict[str, ModelEntry]) -> dict[str, ModelEntry]:
        """Add an entry for each grid point, keeping what the user has set under its name."""
        added = {}
        for name, point in _points(entries).items():
            own = entries.get(name, ModelEntry()).model_dump(exclude_unset=True)
            keys = {"datasets", "also_score"}  # `base` does not pass these on.
            inherited = entries[point.method].model_dump(include=keys, exclude_unset=True)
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
        """Replace the name of each entry that has a grid by the names of the grid's models."""
        points, models = _points(info.data.get("model_settings", {})), list[str]()
        for name in names:
            models += [model for model, point in points.items() if point.method == name] or [name]
        return [*dict.fromkeys(models)]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        wanted = [("datasets", self.datasets, "dataset"), ("models", self.models, "model")]
        wanted.append(("sweep", self.sweep, "model"))
        for name, entry in self.model_settings.items():
            wanted.append((f"model_settings.{name}.base", [entry.base or name], "model"))
            wanted.append((f"model_settings.{name}.datasets", entry.datasets or [], "dataset"))
            # The shipped models name built-in datasets, whose entries a user may have deleted.
            own = [key for key in entry.by_dataset if key not in get_args(BuiltInDataset)]
            wanted.append((f"model_settings.{name}.by_dataset", own, "dataset"))
        for key, names, kind in wanted:
            defined = getattr(self, f"{kind}_settings")
            for name in names:
                if name not in defined:
                    raise ValueError(
                        f"{key}: {name} is not in {kind}_settings, which has {', '.join(defined)}"
                    )
        if REAL_IMAGES in self.model_settings:
            raise ValueError(f"model_settings: {REAL_IMAGES} is reserved: use another name")
        # On a case-insensitive file system, `Reference` would write into the published results.
        if self.experiment.lower() == REFERENCE.name and not self.is_published:
            raise ValueError(RESERVED_NAME)
        if "epochs" in self.training.model_fields_set:
            raise ValueError("training.epochs: set `epochs` at the top level")
        shared = self.training, *self.dataset_settings.values()
        if any("weights" in layer.model_fields_set for layer in shared):
            raise ValueError("weights: set it in a model's entry")
        for model in self.models:
            for dataset in self.datasets:
                self._check_run(dataset, model)
        return self

    def _check_run(self, dataset: str, model: str) -> None:
        """Check the model's settings and, if it runs on the dataset, that they suit its images."""
        settings, data = self.settings(dataset, model), self.dataset_settings[dataset]
        if not self.seeds_of(dataset, model):
            return
        try:
            settings.check_holdout(data.holdout)
            if size := data.size:
                settings.network_code((3, size, size) if isinstance(size, int) else (3, *size))
        except InputError as error:
            raise ValueError(f"{model} on {dataset}: {error}") from None

    @model_validator(mode="after")
    def _check_plot(self) -> Self:
        entries: list[RunKeys] = [*self.dataset_settings.values(), *self.model_settings.values()]
        entries += [e for model in self.model_settings.values() for e in model.by_dataset.values()]
        in_use = {None, PRIOR, *self.features, *self.samplers}
        for entry in entries:
            in_use |= {*(entry.features or []), *(entry.samplers or [])}
        in_use |= {name for model in self.model_settings.values() for name in model.also_score}
        for score in self.plot.scores or []:
            if METRICS[score].extractor not in in_use:
                raise ValueError(f"plot.scores: {score} needs features: {METRICS[score].extractor}")
            if METRICS[score].sampler not in in_use:
                raise ValueError(f"plot.scores: {score} needs samplers: {METRICS[score].sampler}")
        known = {*Recipe.model_fields}
        for recipe in (self.training, *entries):
            known |= {
                f"{p}.{name}" for p in yaml_files.PARTS for name in getattr(recipe, p).options
            }
        for key in self.plot.against or []:
            if key not in known:
                raise ValueError(f"plot.against: {key} is not a setting, nor an option in use")
        return self

    @property
    def is_published(self) -> bool:
        """Whether this is `experiment: reference`, which redraws the published results."""
        return self.experiment == REFERENCE.name

    def model_copy(self, **options: Any) -> Self:
        """Copy the config as pydantic does, but without the results of `cached` methods."""
        copy = super().model_copy(**options)
        copy.__dict__.pop("_cache", None)
        return copy

    @property
    @cached
    def points(self) -> dict[str, grids.Point]:
        """The points of all grids, by model name."""
        return _points(self.model_settings)

    def point(self, model: str) -> grids.Point:
        """Return the model's grid point. A model outside the grids has one with no values."""
        return self.points.get(model, grids.Point(model, {}))

    def settings(self, dataset: str | None, model: str, **overrides: Any) -> Settings:
        """Return a model's training settings.

        Each of these overrides the ones before it: `training`, the entry of `dataset` (unless that
        is None), the entries of the model's bases, the entry of `model`, and `overrides`.
        """
        if not overrides:
            return self._settings(dataset, model)
        try:
            return Settings(**yaml_files.merged(self._merged_entries(dataset, model), overrides))
        except ValidationError as error:
            raise one_line(error) from None

    @cached
    def _settings(self, dataset: str | None, model: str) -> Settings:
        try:
            return Settings(**self._merged_entries(dataset, model))
        except ValidationError as error:
            raise one_line(error, "model_settings", model) from None

    @cached
    def _merged_entries(self, dataset: str | None, model: str) -> dict[str, Any]:
        merged: dict[str, Any] = {"epochs": self.epochs}
        for layer in (self.training, *self._entries(dataset, model)):
            values = layer.model_dump(include=set(Recipe.model_fields), exclude_unset=True)
            merged = yaml_files.merged(merged, values)
        return merged

    def require_effect(self, datasets: list[str], ignored: Iterable[str] = ()) -> None:
        """Refuse a change under `training` that all `datasets` override, unless it is `ignored`."""
        for key, value in self.training:
            if key in ("penalty", *ignored) or value == getattr(Recipe(), key):
                continue
            entries = [self.dataset_settings[name] for name in datasets]
            if all(key in e.model_fields_set and getattr(e, key) != value for e in entries):
                places = ", ".join(f"dataset_settings.{name}.{key}" for name in datasets)
                raise InputError(f"training.{key} has no effect here: change {places}")

    def seeds_of(self, dataset: str, model: str) -> list[int]:
        """Return the model's seeds on the dataset. There are none if it does not run there."""
        if dataset not in self.datasets or model not in self.models:
            return []
        if dataset not in (self.model_settings[model].datasets or self.datasets):
            return []
        if (settings := self.settings(dataset, model)).weights == "author":
            data = self.data(dataset)
            same_data = data.source in AUTHOR_FILES and data == DataSettings(source=data.source)
            authors = Settings.model_validate(AUTHOR_SETTINGS | {"weights": "author"})
            return [0] if same_data and settings == authors else []
        return [*self._list_setting(dataset, model, "seeds")]

    @cached
    def scorings_of(self, dataset: str, model: str, seed: int) -> list[Scoring]:
        """Return the ways in which a run is scored. The first is on the prior's samples."""
        features = self._list_setting(dataset, model, "features")
        samplers = [PRIOR, *self._list_setting(dataset, model, "samplers")]
        scorings = [Scoring(name, sampler) for sampler in samplers for name in features]
        for name, seeds in self.model_settings[model].also_score.items():
            if seed in seeds:
                scorings.append(Scoring(name) if name in EXTRACTORS else Scoring(features[0], name))
        has_encoder = self.settings(dataset, model).encoder != "none"  # Other samplers need one.
        return [one for one in dict.fromkeys(scorings) if has_encoder or one.sampler == PRIOR]

    def score_epochs_of(self, dataset: str, model: str) -> list[int]:
        """Return the epochs before the last at which the model's runs are also scored, in order."""
        lists = (entry.score_epochs for entry in reversed(self._entries(dataset, model)))
        epochs: list[int] = next((given for given in lists if given is not None), [])
        return sorted({epoch for epoch in epochs if epoch < self.settings(dataset, model).epochs})

    def samples_of(self, dataset: str, *through: str) -> int:
        """Return the number of samples, limited by `fewer_samples` for each name in `through`."""
        count = self.dataset_settings[dataset].samples or self.samples
        return min([count, *(self.fewer_samples.get(name, count) for name in through)])

    def precision_of(self, dataset: str) -> str:
        """Return the precision in which the dataset's features are computed."""
        return self.dataset_settings[dataset].feature_precision or self.feature_precision

    def data(self, dataset: str) -> DataSettings:
        entry = self.dataset_settings[dataset]
        return DataSettings(**entry.model_dump(include=set(DataSettings.model_fields)))

    @cached
    def _list_setting(self, dataset: str, model: str, key: str) -> list[Any]:
        """Return `key` from the last entry that sets it, or else from the top level."""
        layers = [*reversed(self._entries(dataset, model)), self]
        return list(next(values for layer in layers if (values := getattr(layer, key))))

    def _entries(self, dataset: str | None, model: str) -> list[RunKeys]:
        """Return the entries of the dataset, the model's bases and the model, in that order.

        Each model's entry is followed by its `by_dataset` entry for this dataset, if it has one.
        """
        if model not in self.model_settings:
            raise InputError(f"no model {model!r}: choose from {', '.join(self.model_settings)}")
        lineage = [model]
        while base := self.model_settings[lineage[0]].base:
            if base in lineage:
                raise InputError(f"model_settings.{model}.base: {base} is a base of itself")
            lineage.insert(0, base)
        entries: list[RunKeys] = [self.dataset_settings[dataset]] if dataset else []
        for entry in (self.model_settings[name] for name in lineage):
            entries += [entry, *(own for name, own in entry.by_dataset.items() if name == dataset)]
        return entries


def _points(entries: Mapping[str, ModelEntry]) -> dict[str, grids.Point]:
    return grids.points({name: entry.grid for name, entry in entries.items() if entry.grid})


def parse(values: Mapping[str, Any]) -> Config:
    """Validate a config's values, or raise an InputError that names each bad key."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise one_line(error) from None


def load(*overrides: Path, base: Path = SHIPPED, texts: Iterable[str] = ()) -> Config:
    """Read the config file `base`, and merge in the files `overrides`, then KEY=VALUE `texts`."""
    layers = [*map(yaml_files.read, (base, *overrides)), yaml_files.assignments(texts)]
    return parse(reduce(yaml_files.merged, layers))


def load_together(*presets: Path, base: Path = SHIPPED) -> Config:
    """Return one config with the runs of all the presets. Where they differ, the first decides."""
    configs = [load(preset, base=base) for preset in presets]
    datasets_of: dict[str, list[str]] = defaultdict(list)
    for config in configs:
        for model, dataset in product(config.models, config.datasets):
            if config.seeds_of(dataset, model) and dataset not in datasets_of[model]:
                datasets_of[model].append(dataset)
    runs = {
        "datasets": [*dict.fromkeys(name for config in configs for name in config.datasets)],
        "models": [*datasets_of],
        "model_settings": {model: {"datasets": names} for model, names in datasets_of.items()},
    }
    return parse(reduce(yaml_files.merged, [*map(yaml_files.read, (base, *presets[::-1])), runs]))


def in_use() -> Path:
    """Return ./config.yaml if this folder is an rsvae project, or else the package's config."""
    snakefile, config = Path("Snakefile"), Path("config.yaml")
    ours = snakefile.is_file() and b"rsvae" in snakefile.read_bytes()
    return config if ours and config.is_file() else SHIPPED


def json_schema() -> dict[str, Any]:
    """Return the JSON schema for editors. It requires no key, since presets are partial configs."""
    whole = Config.model_json_schema()
    for part in (whole, *filter(lambda one: "properties" in one, whole["$defs"].values())):
        part.pop("required", None)
        for key in part["properties"].keys() & {"augment", "critic_augment"}:
            augment = part["properties"][key]
            augment["items"] = {"anyOf": [augment["items"], {"type": "string"}]}
        for key in part["properties"].keys() & yaml_files.PARTS:
            field = part["properties"][key]
            field["anyOf"] = [{"$ref": field.pop("$ref")}, {"type": "string"}]
    whole["$defs"]["ObjectivePart"]["properties"]["name"]["examples"] = [*OBJECTIVES]
    penalty = whole["$defs"]["Penalty"]["properties"]
    penalty["name"]["examples"] = [*PENALTIES]
    for entry in PENALTIES.values():
        penalty |= entry.options.model_json_schema()["properties"]
    return whole


def check_user_functions(settings: Settings) -> None:
    """Raise an InputError unless the user's functions and the optimizer accept their options."""
    for part in settings.user_functions:
        arguments = 1 if isinstance(part, Penalty | Augmentation) else 2
        user_functions.check(part.name, arguments, part.options)
    if settings.optimizer != Optimizer():  # Only such a config pays for importing torch.
        loading.load("rsvae.training.optimizers:check")(settings)
