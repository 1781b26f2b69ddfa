"""The kinds of value that a config holds."""

import re
import unicodedata
from collections.abc import Collection
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pylatexenc.latexencode import unicode_to_latex

from rsvae.util.loading import USER_FUNCTION

T = TypeVar("T")


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _no_truth_as_number(cls, values: Any) -> Any:
        """pydantic would take `epochs: true` for 1."""
        for key, value in values.items() if isinstance(values, dict) else ():
            field, items = cls.model_fields.get(key), value if isinstance(value, list) else [value]
            if (
                field
                and bool not in (field.annotation, *get_args(field.annotation))
                and bool in map(type, items)
            ):
                raise ValueError(f"{key} takes no true or false")
        return values


def at_most(most: int, bytes_each: int, what: str) -> AfterValidator:
    """A limit that holds on every machine, since jobs may run on another than the plan."""

    def check(value: int) -> int:
        if value > most:
            gigabytes = value * bytes_each / 1e9
            raise ValueError(f"{value:,} needs {gigabytes:,.0f} GB {what}; the most is {most:,}")
        return value

    return AfterValidator(check)


def one_of(names: Collection[str], *, or_function: bool = False) -> AfterValidator:
    """Accepts a table's names and, if asked, a function of the user's as FILE.py:NAME."""

    def check(value: str) -> str:
        if value in names or (or_function and USER_FUNCTION.fullmatch(value)):
            return value
        choices = ", ".join(names) + (" or FILE.py:FUNCTION" if or_function else "")
        raise ValueError(f"{value!r} is not one of {choices}")

    return AfterValidator(check)


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError(
            f"{name!r} names a folder, so it takes only letters, digits, _ and -; "
            "any other text can go in its `label`"
        )
    return name


def _model_name(name: str) -> str:
    """A grid's models have numbers such as 0.5 in their names."""
    return name if re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII) else _folder_name(name)


def is_printable(text: str) -> bool:
    """By pdfLaTeX. Cyrillic has macros, but they need fonts that a small TeX lacks."""
    try:
        unicode_to_latex(text, unknown_char_policy="fail", unknown_char_warning=False)
    except ValueError:
        return False
    return not any(unicodedata.name(letter, "").startswith("CYRILLIC") for letter in text)


def _printable(text: str) -> str:
    if not is_printable(text):
        raise ValueError(f"{text!r} has a character that pdfLaTeX cannot print")
    return " ".join(text.split())


def _hex_colour(colour: Any) -> str:
    from PIL.ImageColor import getrgb

    try:
        return "#" + bytes(getrgb(str(colour))[:3]).hex()
    except ValueError:
        raise ValueError('must be a CSS name such as teal, or "#0072b2" in quotes') from None


def _distinct(items: list[T]) -> list[T]:
    if repeated := [item for index, item in enumerate(items) if item in items[:index]]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return items


Name = Annotated[str, AfterValidator(_folder_name)]
ModelName = Annotated[str, AfterValidator(_model_name)]
Label = Annotated[str, Field(max_length=40), AfterValidator(_printable)]
Line = Annotated[str, Field(max_length=300), AfterValidator(_printable)]
# Null is refused too, since that is how YAML reads a #0072b2 without quotes.
Colour = Annotated[str | None, BeforeValidator(_hex_colour)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# `--config seeds=1` means a list of one.
LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Some = Annotated[list[T], Field(min_length=1), LISTED, AfterValidator(_distinct)]
