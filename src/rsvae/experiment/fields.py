"""The kinds of value that a config holds."""

import re
import unicodedata
from collections.abc import Collection
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pylatexenc.latexencode import unicode_to_latex

from rsvae.base.loading import USER_FUNCTION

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


def _printable(label: str) -> str:
    refusal = ValueError(f"{label!r} has a character that pdfLaTeX cannot print")
    try:
        unicode_to_latex(label, unknown_char_policy="fail", unknown_char_warning=False)
    except ValueError:
        raise refusal from None
    if any(unicodedata.name(letter, "").startswith("CYRILLIC") for letter in label):
        raise refusal  # It has macros, but they need fonts that a small TeX lacks.
    return " ".join(label.split())


def _distinct(items: list[T]) -> list[T]:
    if repeated := [item for index, item in enumerate(items) if item in items[:index]]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return items


Name = Annotated[str, AfterValidator(_folder_name)]
Label = Annotated[str, Field(max_length=40), AfterValidator(_printable)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# `--config seeds=1` means a list of one.
LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Some = Annotated[list[T], Field(min_length=1), LISTED, AfterValidator(_distinct)]
