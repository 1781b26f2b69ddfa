"""Checks of a user's functions, made from their source. No file is run."""

import ast
import symtable
from collections.abc import Collection
from importlib.util import decode_source
from pathlib import Path

from rsvae.util.errors import InputError


def check(reference: str, arguments: int, options: Collection[str] = ()) -> None:
    """FILE.py:NAME must exist, and take that many arguments by position and then the options."""
    place, _, name = reference.rpartition(":")
    file = Path(place).expanduser()
    try:
        source = decode_source(file.read_bytes())
        symbols = symtable.symtable(source, str(file), "exec")
    except (OSError, SyntaxError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    if name not in symbols.get_identifiers():
        raise InputError(f"{file} defines no function {name}")
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    function = {node.name: node for node in functions}.get(name)
    # What an import, an assignment or a decorator gives is known only once the file has run.
    if function and not function.decorator_list:
        _check_options(reference, function.args, arguments, options)


def _check_options(
    reference: str, signature: ast.arguments, arguments: int, options: Collection[str]
) -> None:
    positional = [one.arg for one in (*signature.posonlyargs, *signature.args)]
    keywords = dict(zip((a.arg for a in signature.kwonlyargs), signature.kw_defaults, strict=True))
    taken = [*positional[arguments:], *keywords]
    if not signature.kwarg and (unknown := [name for name in options if name not in taken]):
        known = f"its options are {', '.join(taken)}" if taken else "it has no options"
        raise InputError(f"{reference} takes no {', '.join(unknown)}: {known}")
    required = positional[arguments : len(positional) - len(signature.defaults)]
    required += [name for name, default in keywords.items() if default is None]
    if missing := [name for name in required if name not in options]:
        raise InputError(f"{reference} needs a value for {', '.join(missing)}")
