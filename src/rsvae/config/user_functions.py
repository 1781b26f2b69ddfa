"""Checks a user's function against its source code, without running the file."""

import ast
import symtable
from collections.abc import Collection
from importlib.util import decode_source
from pathlib import Path

from rsvae.util.errors import InputError


def check(reference: str, arguments: int, options: Collection[str] = ()) -> None:
    """Raise an InputError unless the function exists and accepts the options.

    Args:
        reference: The function or class, as FILE.py:NAME.
        arguments: How many positional arguments rsvae passes before the options.
        options: The names of the keyword arguments that the config sets.
    """
    path, _, name = reference.rpartition(":")
    file = Path(path).expanduser()
    try:
        source = decode_source(file.read_bytes())
        symbols = symtable.symtable(source, str(file), "exec")
    except (OSError, SyntaxError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    if name not in symbols.get_identifiers():
        raise InputError(f"{file} defines no function {name}")
    # The signature of an imported, inherited or decorated function is unknown until the file runs.
    definition = _definition(ast.parse(source), name)
    if isinstance(definition, ast.ClassDef):
        definition, arguments = _definition(definition, "__init__"), arguments + 1
    if isinstance(definition, ast.FunctionDef):
        _check_options(reference, definition.args, arguments, options)


def unknown_options(name: str, unknown: Collection[str], accepted: Collection[str]) -> str:
    """Return the message for `unknown` options that were given to the function `name`."""
    remedy = f"its options are {', '.join(accepted)}" if accepted else "it takes no options"
    return f"{name} has no option {', '.join(sorted(unknown))}: {remedy}"


def _definition(parent: ast.Module | ast.ClassDef, name: str) -> ast.stmt | None:
    """Return the last function or class with that name, unless it is decorated."""
    nodes = [node for node in parent.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    found = {node.name: node for node in nodes}.get(name)
    return found if found and not found.decorator_list else None


def _check_options(
    reference: str, signature: ast.arguments, arguments: int, options: Collection[str]
) -> None:
    positional = [one.arg for one in (*signature.posonlyargs, *signature.args)]
    keywords = dict(zip((a.arg for a in signature.kwonlyargs), signature.kw_defaults, strict=True))
    accepted = [*positional[arguments:], *keywords]
    unknown = [name for name in options if name not in accepted]
    if unknown and not signature.kwarg:
        raise InputError(unknown_options(reference, unknown, accepted))
    required = positional[arguments : len(positional) - len(signature.defaults)]
    required += [name for name, default in keywords.items() if default is None]
    if missing := [name for name in required if name not in options]:
        raise InputError(f"{reference} needs a value for {', '.join(missing)}: set it as an option")
