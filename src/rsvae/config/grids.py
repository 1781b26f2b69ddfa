"""Expands a model's `grid` into one model for each combination of its values."""

import hashlib
import math
import re
from collections.abc import Mapping
from itertools import product
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, JsonValue

from rsvae.config import yaml_files
from rsvae.config.settings import Recipe
from rsvae.util.loading import USER_FUNCTION

MAX_MODELS = 256
MAX_NAME_LENGTH = 100
SETTING_LABELS = {"weight": "λ"}


class Point(NamedTuple):
    """One combination of a grid's values."""

    method: str
    """The name of the model entry that has the grid."""
    values: dict[str, Any]
    """The values, by dotted names such as `penalty.slices`."""

    @property
    def name(self) -> str:
        """The model's name, as in mine-latent_dim_8-weight_10, whatever the order of the keys."""
        pairs = (
            f"{key.rpartition('.')[2]}_{format_value(v)}" for key, v in sorted(self.values.items())
        )
        return "-".join([self.method, *(re.sub(r"[^A-Za-z0-9_.-]+", "_", pair) for pair in pairs)])

    @property
    def settings(self) -> dict[str, Any]:
        """The values as nested mappings, as in a model's entry."""
        settings: dict[str, Any] = {}
        for key, value in sorted(self.values.items()):
            settings = yaml_files.merged(settings, yaml_files.nested(key, value))
        return settings


def points(grids: Mapping[str, Mapping[str, list[Any]]]) -> dict[str, Point]:
    """Expand `grids`, which holds each entry's grid, and return the points by model name."""
    count = sum(math.prod(map(len, grid.values())) for grid in grids.values())
    if count > MAX_MODELS:
        raise ValueError(f"the grids make {count:,} models: use at most {MAX_MODELS}")
    found: dict[str, Point] = {}
    for method, grid in grids.items():
        for values in product(*grid.values()):
            point = Point(method, dict(zip(grid, values, strict=True)))
            if point.name in found:
                raise ValueError(f"{method}.grid makes {point.name} twice: remove one value")
            if len(point.name) > MAX_NAME_LENGTH:
                raise ValueError(
                    f"{method}.grid makes the name {point.name}, which has over "
                    f"{MAX_NAME_LENGTH} characters: use fewer keys or shorter values"
                )
            found[point.name] = point
    return found


def without_folders(value: Any) -> Any:
    """Make a setting's value fit to publish: /home/me/data/x.npy becomes dir-3fa2/x.npy.

    The short hash of the folder keeps apart two files of the same name.
    """
    if isinstance(value, list):
        return [*map(without_folders, value)]
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("/", "~/")):
        path = PurePath(value)
        return f"dir-{hashlib.sha256(bytes(path.parent)).hexdigest()[:4]}/{path.name}"
    return value


def format_value(value: Any) -> str:
    """Format a setting's value for names and labels. A user's function loses its file's path."""
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or value == []:
        return "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, list):
        return " ".join(map(format_value, value))
    if isinstance(value, dict) and "name" in value:  # An augmentation with its options.
        return format_value([value["name"], *(v for key, v in value.items() if key != "name")])
    function = USER_FUNCTION.fullmatch(str(value))
    return function["name"] if function else str(without_folders(value))


def setting_label(key: str) -> str:
    """Return the label of a setting's dotted name: "λ" for `weight`, "s" for `penalty.s`."""
    return SETTING_LABELS.get(key, key.rpartition(".")[2].replace("_", " "))


def label_with_values(label: str, values: Mapping[str, Any]) -> str:
    """Append settings' values to a label, as in "Mine, λ = 10, slices = 64"."""
    return ", ".join(
        [label, *(f"{setting_label(k)} = {format_value(v)}" for k, v in values.items())]
    )


def _by_dotted_name(grid: Any) -> Any:
    """Read `penalty: {s: [1, 2]}` as `penalty.s: [1, 2]`, and a single value as a list."""
    if not isinstance(grid, dict):
        return grid
    dotted: dict[str, Any] = {}
    for key, values in grid.items():
        if isinstance(values, dict):
            dotted |= {f"{key}.{option}": listed for option, listed in values.items()}
        else:
            dotted[str(key)] = values
    return {key.removesuffix(".name"): _checked(key, values) for key, values in dotted.items()}


def _checked(key: str, values: Any) -> Any:
    setting, _, option = key.partition(".")
    if setting not in Recipe.model_fields or (option and setting not in yaml_files.PARTS):
        raise ValueError(f"{key} is not a training setting, or an option such as penalty.s")
    values = values if isinstance(values, list) else [values]
    if not values:
        raise ValueError(f"{key} has no values: list at least one")
    if any(isinstance(value, dict) for value in values):
        raise ValueError(f"{key} lists a mapping: put an option's values under {setting}.OPTION")
    return yaml_files.with_numbers(values)


Grid = Annotated[
    dict[str, list[JsonValue]],
    BeforeValidator(_by_dotted_name, json_schema_input_type=dict[str, Any]),
]
