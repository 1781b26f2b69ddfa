"""Writes docs/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import rsvae
from rsvae import data, distances, metrics, stats
from rsvae.models.model import Model
from rsvae.objectives.objective import Objective
from rsvae.objectives.transport import Transport
from rsvae.report.api import Results

PAGE = Path(__file__).with_name("api.md")
# rsvae creates these objects, so the page shows their methods and not their constructors.
CLASSES = (Model, Results, Objective, Transport)


def exports(package: ModuleType) -> dict[str, Any]:
    """Returns the package's public functions and then its classes, by full name."""
    names = sorted(package.__all__, key=lambda name: name != "radon_sobolev")  # The main one first.
    objects = {f"{package.__name__}.{name}": getattr(package, name) for name in names}
    kinds = inspect.isfunction, inspect.isclass
    return {name: item for kind in kinds for name, item in objects.items() if kind(item)}


def with_methods(cls: type) -> dict[str, Any]:
    """Returns the class, and the public methods and properties that it defines, by name."""
    methods = {
        f"{cls.__name__}.{name}": member
        for name, member in vars(cls).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    }
    return {f"{cls.__module__}.{cls.__name__}": cls, **methods}


SECTIONS = {
    "Distances": (distances.__doc__, exports(distances)),
    "Statistical tests": (stats.__doc__, exports(stats)),
    "Metrics": (metrics.__doc__, exports(metrics)),
    "Data": (data.__doc__, exports(data)),
    "Training": (None, {"rsvae.train": rsvae.train}),
    "Trained models": (None, {"rsvae.load_run": rsvae.load_run} | with_methods(Model)),
    "Results": (None, {"rsvae.load_results": rsvae.load_results} | with_methods(Results)),
    "Objectives": (None, with_methods(Objective) | with_methods(Transport)),
}


def signature(item: Any) -> inspect.Signature | None:
    """Returns the signature without `self` and annotations, or None if users do not call it."""
    if item in CLASSES or isinstance(item, property):
        return None
    parameters = inspect.signature(item).parameters.values()
    return inspect.Signature(
        [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    )


def markdown(docstring: str) -> str:
    """Turns a docstring's `Args:` section into a list, and its doctests into code blocks."""
    paragraphs = []
    for text in docstring.split("\n\n"):
        if text.startswith("Args:\n"):
            text = re.sub(r"^    (\S.*?):", r"- `\1`:", text.removeprefix("Args:\n"), flags=re.M)
            text = re.sub(r"^ +", "  ", text, flags=re.M)
        elif text.startswith(">>>"):
            text = f"```pycon\n{text}\n```"
        paragraphs.append(text)
    return "\n\n".join(paragraphs)


def paragraphs() -> Iterator[str]:
    yield "# API reference"
    yield "This page is generated from the docstrings by `python docs/make_api.py`."
    yield " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS)
    for title, (introduction, items) in SECTIONS.items():
        yield f"## {title}"
        if introduction:
            yield introduction.strip()
        for name, item in items.items():
            yield f"### `{name}`"
            if (arguments := signature(item)) is not None:
                yield f"```text\n{item.__name__}{arguments}\n```"
            if docstring := inspect.getdoc(item):
                yield markdown(docstring)


def page() -> str:
    return "\n\n".join(paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
