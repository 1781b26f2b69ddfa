"""The base class of the config's models, and the types of their values."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from rsvae.util.loading import USER_FUNCTION

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


class Strict(BaseModel):
    """An immutable model that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_true_as_number(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """pydantic would read `epochs: true` as 1."""
        result = validate(value)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, bool) and not isinstance(result, bool):
                raise ValueError(f"expected a number, got {str(item).lower()}")
        return result


def cached(method: Method) -> Method:
    """Cache a method's results on its instance. `functools.cache` would need a hashable one."""

    @wraps(method)
    def wrapper(self: Any, *arguments: Any) -> Any:
        results, key = self.__dict__.setdefault("_cache", {}), (method.__name__, *arguments)
        if key not in results:
            results[key] = method(self, *arguments)
        return results[key]

    return cast(Method, wrapper)


def at_most(limit: int, bytes_each: int, purpose: str) -> AfterValidator:
    """Refuse a value above `limit`, with the memory that it would need for `purpose`.

    The limit is fixed, because jobs may run on another machine than the one that reads the config.
    """

    def check(value: int) -> int:
        if value > limit:
            gigabytes = value * bytes_each / 1e9
            raise ValueError(
                f"{value:,} needs {gigabytes:,.0f} GB {purpose}: use at most {limit:,}"
            )
        return value

    return AfterValidator(check)


def one_of(names: Collection[str], *, or_function: bool = False) -> AfterValidator:
    """Accept only `names` and, with `or_function`, a user's function as FILE.py:FUNCTION."""

    def check(value: str) -> str:
        if value in names or (or_function and USER_FUNCTION.fullmatch(value)):
            return value
        choices = ", ".join(names) + (" or FILE.py:FUNCTION" if or_function else "")
        raise ValueError(f"{value!r} is not one of {choices}")

    return AfterValidator(check)


def _folder_name(punctuation: str) -> AfterValidator:
    def check(name: str) -> str:
        if re.fullmatch(f"[A-Za-z0-9][A-Za-z0-9{re.escape(punctuation)}]*", name):
            return name
        raise ValueError(
            f"{name!r} names a folder, so it must start with a letter or digit, and hold only "
            f"A-Z, a-z, 0-9 and any of {punctuation!r}. Put other text in a `label` or the `title`"
        )

    return AfterValidator(check)


def _single_line(text: str) -> str:
    line = " ".join(text.split())
    if control := [letter for letter in line if unicodedata.category(letter) == "Cc"]:
        raise ValueError(f"{text!r} holds the control character {control[0]!r}: remove it")
    return line


def _hex_colour(colour: Any) -> str:
    from PIL.ImageColor import getrgb

    try:
        return "#" + bytes(getrgb(str(colour))[:3]).hex()
    except ValueError:
        got = "nothing" if colour is None else repr(colour)
        raise ValueError(f'expected a CSS name, or "#0072b2" in quotes, got {got}') from None


def _distinct(items: list[T]) -> list[T]:
    if repeated := [item for index, item in enumerate(items) if item in items[:index]]:
        raise ValueError(f"{repeated[0]} is listed twice: remove one")
    return items


Name = Annotated[str, _folder_name("_-")]
ModelName = Annotated[str, _folder_name("_-.")]  # A grid's models have names such as rs-weight_0.5.
Label = Annotated[str, Field(max_length=40), AfterValidator(_single_line)]
Line = Annotated[str, Field(max_length=300), AfterValidator(_single_line)]
# An explicit null is refused, because YAML reads an unquoted #0072b2 as a comment.
Colour = Annotated[str | None, BeforeValidator(_hex_colour)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# `--config seeds=1` means a list of one.
AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str | int | dict) else value)
OneOrMore = Annotated[list[T], Field(min_length=1), AS_LIST, AfterValidator(_distinct)]
