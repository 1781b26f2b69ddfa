"""Functions that the user names as FILE.py:NAME."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rsvae.errors import InputError


def user_function(reference: str) -> Callable[..., Any]:
    file, name = reference.rsplit(":", maxsplit=1)
    function: Callable[..., Any] | None = runpy.run_path(str(Path(file).expanduser())).get(name)
    if not callable(function):
        raise InputError(f"{file} defines no function {name}")
    return function
