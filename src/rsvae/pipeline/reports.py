"""The cheap jobs that write straight to documented paths: figures, tables and the paper.

These keep no versions. Each leaves a record of its key, which is a hash of the config, its code
and the content of its inputs, and runs again when that key has changed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsvae.config.experiment import MACHINE_KEYS, Experiment
from rsvae.config.paths import PAPER
from rsvae.report import paper_inputs
from rsvae.report.catalogue import catalogue
from rsvae.util import code_hashes, files, tracking
from rsvae.util.fingerprints import short_hash
from rsvae.util.loading import load

# This code chooses the runs and their labels, so it is a part of every figure and table.
SHARED_CODE = (
    *(f"rsvae.report.{name}" for name in ("catalogue", "paper_inputs")),
    *(f"rsvae.config.{name}" for name in ("experiment", "registry", "grids")),
)


@dataclass(frozen=True, eq=False)
class Report:
    name: str
    function: str
    """Takes the experiment, the outputs and the options, and reads the inputs by itself."""
    outputs: dict[str, Path]
    needs: list[Path] = field(default_factory=list)
    """The documented paths of the results that it reads."""
    code: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()
    """The other files that it reads: text, templates, and the outputs of the user's rules."""
    options: dict[str, Any] = field(default_factory=dict)

    def key(
        self,
        experiment: Experiment,
        content: Callable[[Path], str | None],
        hash_code: Callable[..., dict[str, str]] = code_hashes.hash_code,
    ) -> str:
        config = experiment.config.model_dump_json(exclude=MACHINE_KEYS, exclude_unset=True)
        contents = [*map(content, [*self.needs, *self.sources])]
        return short_hash([config, hash_code(*self.code), contents])

    def record(self, experiment: Experiment) -> Path:
        return experiment.paths.store(f"reports/{self.name}.json")

    def make(self, experiment: Experiment, content: Callable[[Path], str | None]) -> None:
        """Write the outputs, then record their key and the files that a user's script opened."""
        key = self.key(experiment, content)
        known = [*map(str, self.needs), *code_hashes.hash_code(*self.code)]
        with tracking.tracked(known, must_be_unchanged=False) as used_files:
            load(self.function)(experiment, **self.outputs, **self.options)
        files.write_json(self.record(experiment), {"key": key, "files": used_files})


def reports(experiment: Experiment, sources: Path) -> Iterator[Report]:
    """Yield the experiment's reports. `sources` is the snapshot's copy of the folder paper/."""
    paths, artifacts = experiment.paths, catalogue(experiment, PAPER)
    save = "rsvae.config.experiment:Experiment.save"
    yield Report("experiment", save, {"out": paths.experiment()})
    from_rules = tuple(paper_inputs.from_rules(experiment, PAPER))
    for name, artifact in artifacts.items():
        script = [f"{artifact.script}:make"] if artifact.script else []
        yield Report(
            name,
            "rsvae.report.catalogue:make",
            artifact.files,
            artifact.needs,
            (artifact.code, *script, *SHARED_CODE),
            (*artifact.templates, *from_rules) if artifact.is_page else (),
            {"artifact": artifact},
        )
    needs = [artifact.path for artifact in paper_inputs.products(experiment, PAPER, artifacts)]
    needs += map(paths.classifier_record, experiment.datasets_scored_with("classifier"))
    needs += artifacts["scores"].needs
    if experiment.config.reproduction:
        needs.append(paths.study("distance_costs"))
    text = (*sorted(filter(Path.is_file, sources.rglob("*"))), *from_rules, paths.findings())
    for name, file, function in (
        ("paper", "paper.pdf", "build"),
        ("arxiv", "arxiv.tar.gz", "pack"),
    ):
        code, outputs = f"rsvae.report.paper:{function}", {"out": paths.product(file)}
        yield Report(name, code, outputs, needs, (code, *SHARED_CODE), text, {"sources": sources})
