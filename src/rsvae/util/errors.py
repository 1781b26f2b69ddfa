"""The exception for a user's mistakes, and helpers that fit an error on one line."""

import reprlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """A mistake that the user can fix. The commands print its message without a traceback."""


def first_line(error: Exception) -> str:
    """Return the exception's type and the first line of its message."""
    return f"{type(error).__name__}: {error}".splitlines()[0]


def one_line(error: "ValidationError", *parent_keys: str) -> InputError:
    """Convert pydantic's error to an InputError that names each bad key as the user typed it.

    Args:
        error: The failed validation.
        parent_keys: The keys under which the validated mapping stands in the config.
    """
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in (*parent_keys, *problem["loc"]) if part != "[key]")
        if problem["type"] == "extra_forbidden":
            reason = "unknown key"
        elif problem["type"] in ("value_error", "missing"):
            reason = problem["msg"].removeprefix("Value error, ")
        else:
            reason = f"{problem['msg']}, got {reprlib.repr(problem['input'])}"
        problems.append(f"{key}: {reason}" if key else reason)
    return InputError("; ".join(problems))
