"""The one exception that the commands print as a line, with no traceback."""

import reprlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """A mistake that the user can put right. The message says how."""


def one_line(error: "ValidationError", *place: str) -> InputError:
    """The settings that pydantic refused, each by the key that the user typed."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in (*place, *problem["loc"]))
        if problem["type"] == "extra_forbidden":
            reason = "unknown key"
        elif problem["type"] in ("value_error", "missing"):
            reason = problem["msg"].removeprefix("Value error, ")
        else:
            reason = f"{problem['msg']}, not {reprlib.repr(problem['input'])}"
        problems.append(f"{key}: {reason}" if key else reason)
    return InputError("; ".join(problems))
