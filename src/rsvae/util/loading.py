"""Loads code by name: `package.module:NAME`, or `FILE.py:NAME` for a user's file."""

import os
import re
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from rsvae.util import snapshots
from rsvae.util.errors import InputError

USER_FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>[^\W\d]\w*)")
# The paths of the user's files that this process has run.
user_files: set[str] = set()
# The modules that the last of those files imported from its own folders.
_local_modules: set[str] = set()


def load(reference: str) -> Any:
    """Return the function or class that `reference` names."""
    place, _, name = reference.rpartition(":")
    if not USER_FUNCTION.fullmatch(reference):
        return attrgetter(name)(import_module(place))
    function = getattr(_import_file(Path(place).expanduser().absolute()), name, None)
    if not callable(function):
        raise InputError(f"{place} defines no function {name}")
    return function


def import_roots(file: Path) -> list[Path]:
    """Return where a user's file imports from: its folder, its package's parent, and here."""
    above = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    return [file.parent, above, Path.cwd()]


def _import_file(file: Path) -> ModuleType:
    roots = import_roots(file)
    # Two of the user's folders may each have a utils.py.
    while _local_modules:
        sys.modules.pop(_local_modules.pop(), None)
    known, search_path = set(sys.modules), [p for p in sys.path if Path(p) not in roots]
    sys.path[:] = [*map(str, roots), *search_path]
    # Cached bytecode would hide an edit of the same length within the same second.
    cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    # The name cannot clash with a library's. Dataclasses need the module in sys.modules.
    module = sys.modules["<user file>"] = ModuleType("<user file>")
    module.__file__ = str(file)
    module.__package__ = ".".join(file.parent.relative_to(roots[1]).parts) or None
    user_files.add(os.fspath(file))
    try:
        exec(compile(snapshots.read_source(file), file, "exec"), vars(module))
    except ModuleNotFoundError as error:
        raise InputError(f"{file} imports {error.name}, which was not found") from None
    finally:
        # The roots now go last, so that a file such as profile.py hides no module from torch.
        sys.path[:] = [*search_path, *map(str, roots)]
        sys.dont_write_bytecode = cached
        for name in set(sys.modules) - known:
            top = name.partition(".")[0]
            places = (root / entry for root in roots for entry in (top, f"{top}.py"))
            if top != "rsvae" and top not in known and any(map(Path.exists, places)):
                _local_modules.add(name)
    return module
