"""The steps that are cheap to repeat: studies, figures, tables and the paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsvae.base import files
from rsvae.base.fingerprints import Fingerprint, short_hash
from rsvae.base.loading import load
from rsvae.experiment.runs import MACHINE_KEYS, Experiment
from rsvae.pipeline.step import Ledger, Step
from rsvae.report.catalogue import catalogue
from rsvae.studies import STUDIES

PAPER_SOURCES = Path("paper")
# Which runs are shown, and under what names, is a part of every figure and table.
SHARED = ("rsvae.report.catalogue", "rsvae.experiment.runs", "rsvae.experiment.scores")


class Study(Step):
    is_stored = False

    def make(self) -> None:
        files.write(self.outputs["table"], load(self.function)().to_csv(index=False))


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Step):
    """Its function takes the whole experiment, and reads the inputs by itself."""

    experiment: Experiment
    sources: tuple[Path, ...] = ()
    """Text and templates, which count by content."""

    is_stored = False

    def fingerprint(self, ledger: Ledger) -> Fingerprint:
        config = self.experiment.config.model_dump_json(exclude=MACHINE_KEYS, exclude_unset=True)
        contents = [*map(ledger.content, [*self.inputs.values(), *self.sources])]
        inputs = {"files": None if None in contents else short_hash(contents)}
        return Fingerprint({"config": short_hash(config)}, inputs, ledger.code(*self.parts))

    def make(self) -> None:
        load(self.function)(self.experiment, **self.outputs, **self.machine)


def study(experiment: Experiment) -> Iterator[Step]:
    paths = experiment.paths
    for name in STUDIES:
        outputs = {"table": paths.study(name)}
        yield Study(f"rsvae.studies.{name}:run", paths.store(f"studies/{name}"), outputs)


def report(experiment: Experiment) -> Iterator[Step]:
    paths, products = experiment.paths, catalogue(experiment)

    def step(function: str, out: Path, needs: list[Path], **options: Any) -> Report:
        inputs = {str(path): path for path in needs}
        store = paths.store(f"report/{out.name}")
        return Report(function, store, {"out": out}, inputs, experiment=experiment, **options)

    yield step("rsvae.experiment.runs:Experiment.save", paths.experiment(), [])
    for name, product in products.items():
        yield step(
            "rsvae.report.catalogue:make",
            product.path,
            product.needs,
            machine={"name": name},
            parts=(product.code, *SHARED),
            sources=product.templates,
        )
    needs = [product.path for product in products.values() if not product.is_page]
    needs += map(paths.classifier_record, experiment.datasets_scored_with("classifier"))
    needs += map(paths.record, experiment.runs())
    sources = tuple(sorted(p for p in PAPER_SOURCES.rglob("[!.]*") if p.is_file()))
    for file, function in (("paper.pdf", "build"), ("arxiv.tar.gz", "pack")):
        code = f"rsvae.report.paper:{function}"
        options = {"machine": {"sources": PAPER_SOURCES}, "parts": (code, *SHARED)}
        yield step(code, paths.product(file), needs, sources=sources, **options)
