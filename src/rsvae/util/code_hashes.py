"""Hashes the code that a function can reach, by following its imports. Nothing is executed."""

import ast
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from rsvae.util import files, snapshots
from rsvae.util.errors import InputError
from rsvae.util.loading import USER_FUNCTION, import_roots
from rsvae.util.snapshots import PACKAGE

# These files decide where and how safely work is done, or they hold settings, which are hashed by
# value. They must never change a result. A job runs no other code that is not in its key.
NOT_HASHED = (
    "rsvae/__init__.py",
    "rsvae/__main__.py",
    "rsvae/cli.py",
    "rsvae/pipeline/",
    "rsvae/config/",
    "rsvae/models/checks.py",
    *(f"rsvae/util/{name}.py" for name in ("errors", "files", "locks", "progress", "downloads")),
    *(f"rsvae/util/{name}.py" for name in ("limits", "devices", "gpus", "fingerprints")),
    *(f"rsvae/util/{name}.py" for name in ("loading", "code_hashes", "snapshots", "tracking")),
    *(f"rsvae/training/{name}.py" for name in ("runs", "resuming", "checkpoints", "graph_checks")),
    "rsvae/training/tensorboard_logs.py",
)
# The value that stands for the name of a function among the hashes of files.
CALLED = "called"
Import = tuple[int, str, list[str]]  # The leading dots, the module, and the names taken from it.


def hash_code(*references: str) -> dict[str, str]:
    """Return a hash of each file that the functions or modules can reach, by file name."""
    hashes = {}
    for reference in references:
        place, _, function = reference.partition(":")
        if match := USER_FUNCTION.fullmatch(reference):
            place, function = match["file"], match["name"]
            start = Path(place).expanduser().absolute()
            roots = tuple(import_roots(start))
        else:
            start, roots = _module_file(PACKAGE.parent.joinpath(*place.split("."))), ()
        # A snapshot never changes, so each of its files needs to be examined only once.
        examine = _examine_in_snapshot(snapshots.active) if snapshots.active else _examine
        waiting, seen = [start], {start}
        for file in waiting:  # The list grows as imports are found.
            name, file_hash, imported = examine(file, roots)
            if name is None:  # The user's spelling stays valid when the project is moved.
                name = os.path.normpath(Path(place).parent / os.path.relpath(file, start.parent))
            hashes[name] = file_hash
            waiting += sorted(imported - seen)
            seen |= imported
        if function:
            hashes[reference] = CALLED
    return hashes


def hash_file(name: str, hash_content: Callable[[Path], str] = files.sha256) -> str | None:
    """Return the hash of one entry of `hash_code` or of `tracked`, or None for a missing file."""
    in_package = name.startswith(f"{PACKAGE.name}/")
    path = PACKAGE.parent / name if in_package else Path(name).expanduser().absolute()
    if not path.is_file():
        return CALLED if ":" in name else None
    return _read(path)[0] if path.suffix == ".py" else hash_content(path)[:16]


def changed(
    recorded: Mapping[str, str],
    planned: Mapping[str, str],
    hash_file: Callable[[str], str | None] = hash_file,
) -> list[str]:
    """Return the names of the files that changed since a job recorded their hashes.

    `planned` has the files that can be found before a job runs. The job may have recorded more.
    """
    present = {name: hash_file(name) for name in recorded if name not in planned} | dict(planned)
    return [name for name, value in present.items() if recorded.get(name) != value]


def _examine(file: Path, roots: tuple[Path, ...]) -> tuple[str | None, str, set[Path]]:
    """Return a file's name in the package, its hash, and the hashed files that it imports."""
    name, (file_hash, imports), imported = _name_in_package(file), _read(file), set[Path]()
    for level, module, names in imports:
        bases = () if name else roots
        if level:
            bases = (file.parents[level - 1],)
        elif module.partition(".")[0] == PACKAGE.name:
            bases = (PACKAGE.parent,)
        imported.update(path for base in bases for path in _imported(base, module, names))
    return (
        name,
        file_hash,
        {f for f in imported if not (_name_in_package(f) or "").startswith(NOT_HASHED)},
    )


@cache
def _examine_in_snapshot(snapshot: Path) -> Callable[..., tuple[str | None, str, set[Path]]]:
    return cache(_examine)


def _imported(base: Path, module: str, names: list[str]) -> Iterator[Path]:
    """Yield the files that an import runs. From rsvae's packages, only the named exports count."""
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
        return _parse(snapshots.read_source(file))
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from None


@lru_cache(maxsize=1024)
def _parse(source: bytes) -> tuple[str, list[Import]]:
    """Return a hash of the syntax tree without docstrings and error messages, and its imports."""
    imports: list[Import] = []

    # The text of ast.dump differs between versions of Python.
    def dump(node: object) -> object:
        if isinstance(node, list):
            return [dump(item) for item in node if not _is_docstring(item)]
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            return "Raise", dump(node.exc.func)
        if isinstance(node, ast.Import):
            imports.extend((0, alias.name, []) for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            imports.append((node.level, node.module or "", [alias.name for alias in node.names]))
        fields = ((name, dump(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [field for field in fields if field[1] not in (None, [])]

    return hashlib.sha256(ascii(dump(ast.parse(source))).encode()).hexdigest()[:16], imports


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
