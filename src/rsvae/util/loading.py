"""Code by its name: `package.module:NAME`, or `FILE.py:NAME` for a file of the user's."""

import re
import runpy
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from rsvae.util.errors import InputError

USER_FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>[^\W\d]\w*)")
# The modules that the last file of the user's brought in from beside itself.
_local_modules: set[str] = set()


def load(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not USER_FUNCTION.fullmatch(reference):
        return attrgetter(name)(import_module(place))
    function = _run(Path(place).expanduser().absolute()).get(name)
    if not callable(function):
        raise InputError(f"{place} defines no function {name}")
    return function


def import_roots(file: Path) -> list[Path]:
    """Where a user's file finds its imports: beside it, above its package, and right here."""
    above = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    return [file.parent, above, Path.cwd()]


def _run(file: Path) -> dict[str, Any]:
    roots = import_roots(file)
    # Two of the user's folders may each have a utils.py.
    while _local_modules:
        sys.modules.pop(_local_modules.pop(), None)
    known, search_path = set(sys.modules), [p for p in sys.path if Path(p) not in roots]
    sys.path[:] = [*map(str, roots), *search_path]
    # Cached bytecode would hide an edit of the same length within the same second.
    cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        name = ".".join(file.with_suffix("").relative_to(roots[1]).parts)
        return runpy.run_path(str(file), run_name=name if roots[0] != roots[1] else None)
    except ModuleNotFoundError as error:
        raise InputError(f"{file} imports {error.name}, which was not found") from None
    finally:
        # Last from now on, so that a file such as profile.py hides nothing from torch.
        sys.path[:] = [*search_path, *map(str, roots)]
        sys.dont_write_bytecode = cached
        for module in set(sys.modules) - known:
            top = module.partition(".")[0]
            places = (root / entry for root in roots for entry in (top, f"{top}.py"))
            if top != "rsvae" and top not in known and any(map(Path.exists, places)):
                _local_modules.add(module)
