"""Config files and KEY=VALUE texts, read as they were typed and merged in order."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from rsvae.util.errors import InputError

# After aliases are expanded. The largest preset has under 2,000.
MAX_VALUES = 1_000_000
# YAML 1.1 would turn 2027_01 into 202701, 010 into 8 and 1.10 into 1.1. Such text stays text, and
# becomes a number only where the setting is one.
PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)\.(0|\d*[1-9])",
    "merge": r"<<",
}
# The settings that are a name with options.
PARTS = ("penalty", "cost", "network")


class Numeral(str):
    """Unquoted text such as 1e-3 or 0.50. As a label it is text, and as an option a number."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in PLAIN.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)
_Loader.add_implicit_resolver(
    "!numeral", re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"), None
)
_Loader.add_constructor("!numeral", lambda loader, node: Numeral(node.value))


def read(path: Path) -> dict[str, Any]:
    try:
        content = _value(path.read_bytes())
    except (yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return content


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """A value is YAML, as in the config. `a.b=1` means `a={b: 1}`."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, typed = text.partition("=")
        try:
            value = _value(typed)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"{text!r} is not KEY=VALUE, with a value as in the config")
        values = merged(values, nested(key.strip(), value))
    return values


def nested(dotted_name: str, value: Any) -> Any:
    for name in reversed(dotted_name.split(".")):
        value = {name: value}
    return value


def with_numbers(value: Any) -> Any:
    """For values whose type no setting declares."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(with_numbers, value)]
    return float(value) if isinstance(value, Numeral) else value


def merged(old: Any, new: Any, key: str = "") -> Any:
    """Mappings are merged and all else is replaced. A part of another name starts afresh."""
    if key in PARTS and isinstance(new, dict):
        old = {"name": old} if isinstance(old, str) else old
        if "name" in new and (len(new) == 1 or new["name"] != (old or {}).get("name", "energy")):
            return new
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: merged(old.get(name), value, name) for name, value in new.items()}
    return new


def _value(text: str | bytes) -> Any:
    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 1
        if isinstance(node, yaml.SequenceNode):
            return 1 + sum(map(size, node.value))
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value != "<<" and key.value in keys[:index]:
                raise InputError(f"line {key.start_mark.line + 1} sets {key.value} a second time")
        return 1 + sum(size(key) + size(value) for key, value in node.value)

    loader = _Loader(text)
    try:
        if (root := loader.get_single_node()) is None:
            return None
        if (count := size(root)) > MAX_VALUES:
            raise InputError(f"its aliases make {count:,} values, and the most is {MAX_VALUES:,}")
    except RecursionError:
        raise InputError("a value is nested without end") from None
    return loader.construct_document(root)
