"""Draws the figures, tables and paper of results/reference from its files. Nothing is trained."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, REFERENCE, Paths
from rsvae.config.schema import Config, Entry
from rsvae.report import catalogue
from rsvae.util.errors import InputError

AnEntry = TypeVar("AnEntry", bound=Entry)
# These targets include the figures, so all figures are drawn first.
WHOLE = ("all", "paper", "arxiv", "index")


def experiment(present: Config) -> Experiment:
    """Return the published runs, with the present config's labels, colours, title and authors."""
    described = Paths(REFERENCE).experiment()
    if not described.exists():
        raise InputError(
            f"{REFERENCE} holds no runs. The published ones come with a clone of rsvae, "
            "and `snakemake merge` puts yours there"
        )
    held = Experiment.load(described)
    update = {
        "title": present.title or held.config.title,
        "authors": present.authors or held.config.authors,
        "dataset_settings": _restyled(held.config.dataset_settings, present.dataset_settings),
        "model_settings": _restyled(held.config.model_settings, present.model_settings),
    }
    return replace(held, config=held.config.model_copy(update=update))


def targets(published: Experiment) -> list[str]:
    return [*dict.fromkeys([*WHOLE, *catalogue.catalogue(published)])]


def draw(published: Experiment, target: str = "all") -> None:
    from rsvae.report import paper

    paths, artifacts = published.paths, catalogue.catalogue(published)
    if target not in WHOLE:
        catalogue.make(published, artifacts[target], artifacts[target].path)
        return
    for artifact in artifacts.values():
        catalogue.make(published, artifact, **artifact.files)
    # The README needs a PNG.
    catalogue.make(published, artifacts["sample_sheet"], paths.product("sample_sheet.png"))
    if target == "arxiv":
        paper.pack(published, PAPER, paths.product("arxiv.tar.gz"))
    elif target != "index":
        paper.build(published, PAPER, paths.product("paper.pdf"))


def _restyled(held: Mapping[str, AnEntry], present: Mapping[str, Entry]) -> dict[str, AnEntry]:
    def looks(name: str) -> dict[str, object]:
        return present.get(name, Entry()).model_dump(include={"label", "colour"}, exclude_none=True)

    return {name: entry.model_copy(update=looks(name)) for name, entry in held.items()}
