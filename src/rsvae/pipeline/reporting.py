"""The steps that are cheap to repeat: studies, figures, tables and the paper."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsvae.config.experiment import MACHINE_KEYS, Experiment
from rsvae.config.paths import PAPER
from rsvae.pipeline.step import Ledger, Step
from rsvae.report import paper_inputs
from rsvae.report.catalogue import catalogue
from rsvae.studies import STUDIES
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint, short_hash
from rsvae.util.loading import load

# Which runs are shown, and under what names, is a part of every figure and table.
SHARED = (
    *(f"rsvae.report.{name}" for name in ("catalogue", "paper_inputs")),
    *(f"rsvae.config.{name}" for name in ("experiment", "registry", "grids", "differences")),
)


class Study(Step):
    is_stored = False

    def make(self) -> None:
        files.write(self.outputs["table"], load(self.function)().to_csv(index=False))


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Step):
    """Its function takes the whole experiment, and reads the inputs by itself."""

    experiment: Experiment
    sources: tuple[Path, ...] = ()
    """Text, templates and the files of the user's rules, which count by content."""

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

    def step(function: str, outputs: dict[str, Path], read: list[Path], **options: Any) -> Report:
        inputs = {str(path): path for path in read}
        store = paths.store(f"report/{outputs['out'].name}")
        return Report(function, store, outputs, inputs, experiment=experiment, **options)

    yield step("rsvae.config.experiment:Experiment.save", {"out": paths.experiment()}, [])
    # These are no inputs of the steps, which are all `ancient`: see `own_rules_files`.
    from_rules = tuple(paper_inputs.from_rules(experiment, PAPER))
    for product in products.values():
        script = [f"{product.script}:make"] if product.script else []
        yield step(
            "rsvae.report.catalogue:make",
            product.files,
            product.needs,
            machine={"artifact": product},
            parts=(product.code, *script, *SHARED),
            sources=(*product.templates, *from_rules) if product.is_page else (),
        )
    read = [product.path for product in paper_inputs.products(experiment, PAPER, products)]
    read += map(paths.classifier_record, experiment.datasets_scored_with("classifier"))
    read += products["scores"].needs
    if experiment.config.reproduction:
        read.append(paths.study("distance_costs"))
    sources = (*sorted(p for p in PAPER.rglob("[!.]*") if p.is_file()), *from_rules)
    sources += (paths.findings(),) if paths.findings().exists() else ()
    for file, function in (("paper.pdf", "build"), ("arxiv.tar.gz", "pack")):
        code = f"rsvae.report.paper:{function}"
        options = {"machine": {"sources": PAPER}, "parts": (code, *SHARED)}
        yield step(code, {"out": paths.product(file)}, read, sources=sources, **options)


def own_rules_files(experiment: Experiment, workflow: Any) -> Callable[[Any], list[str]]:
    """An input function: what the paper takes from the user's rules, which Snakemake follows.

    It checks the paper, so a mistake there stops only the targets that show what the paper names.
    """

    def has_rule(path: Path) -> bool:
        return any(rule.is_producer(str(path)) for rule in workflow.rules)

    def of(job: Any) -> list[str]:
        try:
            paper_inputs.check(experiment, PAPER, has_rule)
        except InputError as error:
            sys.exit(f"error: {error}")
        return [*map(str, paper_inputs.from_rules(experiment, PAPER))]

    return of
