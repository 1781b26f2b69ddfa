"""The code that a function can reach, found by reading imports. Nothing is run."""

import ast
import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from rsvae.util.errors import InputError
from rsvae.util.loading import USER_FUNCTION, import_roots

PACKAGE = Path(__file__).parents[1]
# These decide where, whether and how safely work is done, or hold settings, which count by value.
# They are the only code that a job runs and that is not in its fingerprint.
UNCOUNTED = (
    "rsvae/__init__.py",
    "rsvae/__main__.py",
    "rsvae/cli.py",
    "rsvae/pipeline/",
    "rsvae/config/",
    *(f"rsvae/util/{name}.py" for name in ("errors", "files", "progress", "downloads", "limits")),
    *(f"rsvae/util/{name}.py" for name in ("loading", "code_hashes", "fingerprints")),
    *(f"rsvae/util/{name}.py" for name in ("devices", "gpus", "locks")),
    "rsvae/training/graph_checks.py",
)
Import = tuple[int, str, list[str]]  # The leading dots, the module, and the names taken from it.


def hash_code(*references: str) -> dict[str, str]:
    """A hash of each file that the functions or modules can reach, by the file's name."""
    hashes = {}
    for reference in references:
        place, _, function = reference.partition(":")
        if match := USER_FUNCTION.fullmatch(reference):
            place, function = match["file"], match["name"]
            start = Path(place).expanduser().absolute()
            roots = import_roots(start)
        else:
            start, roots = _module_file(PACKAGE.parent.joinpath(*place.split("."))), []
        for file in _reached_from(start, roots):
            name = _name_in_package(file)
            if name is None:  # As the user spells it, so that moving the project changes nothing.
                name = os.path.normpath(Path(place).parent / os.path.relpath(file, start.parent))
            hashes[name] = _read(file)[0]
        if function:
            hashes[reference] = "called"
    return hashes


def _reached_from(start: Path, roots: list[Path]) -> set[Path]:
    reached, waiting = {start}, [start]
    while waiting:
        file = waiting.pop()
        for level, module, names in _read(file)[1]:
            bases = [] if _name_in_package(file) else roots
            if level:
                bases = [file.parents[level - 1]]
            elif module.partition(".")[0] == PACKAGE.name:
                bases = [PACKAGE.parent]
            for found in (path for base in bases for path in _imported(base, module, names)):
                if found not in reached and not (_name_in_package(found) or "").startswith(
                    UNCOUNTED
                ):
                    reached.add(found)
                    waiting.append(found)
    return reached


def _imported(base: Path, module: str, names: list[str]) -> Iterator[Path]:
    """The files that an import runs. Of those that one of our packages exports, only the named."""
    parts = module.split(".") if module else []
    place = base.joinpath(*parts)
    wanted = [_module_file(place), *(_module_file(place / name) for name in names)]
    if not _name_in_package(place):
        packages = (base.joinpath(*parts[:depth]) for depth in range(1, len(parts)))
        wanted += map(_module_file, packages)
    elif names and names != ["*"] and wanted[0].name == "__init__.py":
        for level, origin, exported in _read(wanted.pop(0))[1]:
            if taken := [name for name in exported if name in names]:
                yield from _imported(place if level else PACKAGE.parent, origin, taken)
    yield from filter(Path.is_file, wanted)


def _module_file(place: Path) -> Path:
    package = place / "__init__.py"
    return package if package.is_file() else place.with_name(f"{place.name}.py")


def _name_in_package(path: Path) -> str | None:
    inside = path.parts[: len(PACKAGE.parts)] == PACKAGE.parts
    return "/".join(path.parts[len(PACKAGE.parts) - 1 :]) if inside else None


def _read(file: Path) -> tuple[str, list[Import]]:
    try:
        return _parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from None


@lru_cache(maxsize=1024)
def _parse(source: bytes) -> tuple[str, list[Import]]:
    """The hash of the syntax tree without its docstrings, and every import in it."""
    imports: list[Import] = []

    # Not ast.dump, whose text differs between versions of Python.
    def spelt(node: object) -> object:
        if isinstance(node, list):
            return [spelt(item) for item in node if not _is_docstring(item)]
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Import):
            imports.extend((0, alias.name, []) for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            imports.append((node.level, node.module or "", [alias.name for alias in node.names]))
        fields = ((name, spelt(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [field for field in fields if field[1] not in (None, [])]

    return hashlib.sha256(ascii(spelt(ast.parse(source))).encode()).hexdigest()[:16], imports


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
