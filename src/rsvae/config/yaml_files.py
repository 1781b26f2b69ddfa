"""Reads and merges YAML config files and KEY=VALUE arguments."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from rsvae.util.errors import InputError

# The limit on a file's values once its aliases are expanded. The largest preset has under 2,000.
MAX_VALUES = 1_000_000
# The only unquoted values that are not read as text. YAML 1.1 would turn 2027_01 into 202701, 010
# into 8 and 1.10 into 1.1. Here they stay text, and pydantic converts them for numeric settings.
IMPLICIT_TAGS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)\.(0|\d*[1-9])",
    "merge": r"<<",
}
# The settings whose value is a function's name, with or without options.
PARTS = ("penalty", "cost", "network", "objective", "optimizer")


class Numeral(str):
    """Unquoted text such as 1e-3 or 0.50. It is text in a label, and a number as an option."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in IMPLICIT_TAGS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)
_Loader.add_implicit_resolver(
    "!numeral", re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"), None
)
_Loader.add_constructor("!numeral", lambda loader, node: Numeral(node.value))


def read(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file, or raise an InputError that names the file."""
    source = path.read_bytes()
    try:
        content = _parse(source)
    except (yaml.YAMLError, InputError) as error:
        message = " ".join(str(error).replace('in "<byte string>",', "at").split())
        if "\N{NO-BREAK SPACE}".encode() in source:  # It is invisible, and comes with pasted text.
            message += " The file holds no-break spaces: replace them with ordinary ones"
        raise InputError(f"{path}: {message}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return content


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE texts into one mapping. Values are YAML, and `a.b=1` means `a={b: 1}`."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, typed = text.partition("=")
        try:
            value = _parse(typed)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"expected KEY=VALUE with a YAML value, got {text!r}")
        values = merged(values, nested(key.strip(), value))
    return values


def nested(dotted_name: str, value: Any) -> Any:
    """Return {"a": {"b": value}} for the name "a.b"."""
    for name in reversed(dotted_name.split(".")):
        value = {name: value}
    return value


def with_numbers(value: Any) -> Any:
    """Convert each Numeral in `value` to a float. Options need it, as they declare no type."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(with_numbers, value)]
    return float(value) if isinstance(value, Numeral) else value


def merged(old: Any, new: Any, key: str = "") -> Any:
    """Return `old` overridden by `new`. Mappings are merged, and other values are replaced.

    If `key` is one of PARTS, options are merged, but a new name or a name alone resets them.
    """
    if key in PARTS and isinstance(new, dict):
        old = {"name": old} if isinstance(old, str) else old
        if "name" in new and (len(new) == 1 or new["name"] != (old or {}).get("name", "energy")):
            return new
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: merged(old.get(name), value, name) for name, value in new.items()}
    return new


def _parse(text: str | bytes) -> Any:
    """Parse YAML, refusing duplicate keys and aliases that expand to over MAX_VALUES values."""

    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 1
        if isinstance(node, yaml.SequenceNode):
            return 1 + sum(map(size, node.value))
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value != "<<" and key.value in keys[:index]:
                line = key.start_mark.line + 1
                raise InputError(f"line {line} sets {key.value} a second time: remove one")
        return 1 + sum(size(key) + size(value) for key, value in node.value)

    loader = _Loader(text)
    try:
        if (root := loader.get_single_node()) is None:
            return None
        if (count := size(root)) > MAX_VALUES:
            raise InputError(f"its aliases make {count:,} values: use at most {MAX_VALUES:,}")
    except RecursionError:
        raise InputError("a value is nested too deeply, or an alias contains itself") from None
    return loader.construct_document(root)
