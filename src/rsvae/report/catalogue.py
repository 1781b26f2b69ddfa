"""List the figures and tables that an experiment can show, with their input files, and make them.

Every plan imports this module, so pandas and matplotlib are imported only inside `make`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, SCRIPTS, Run
from rsvae.report import entries, manuscript
from rsvae.report.reproduction import entries as reproduction
from rsvae.report.reproduction import original
from rsvae.util import files
from rsvae.util.loading import load

PREVIEW_DPI = 200
# Every built-in figure and table, by file name.
ARTIFACTS = entries.ENTRIES | {
    file: replace(entry, only_in="reproduction") for file, entry in reproduction.ENTRIES.items()
}
# What a user's script returns, by the suffix of the file that the paper names.
SCRIPT_KINDS = {".pdf": "figure", ".tex": "table", ".txt": "number"}
READ_BY_SCRIPTS = ("scores", "epochs", "sheets", "codes")  # All that `Results` can read.


@dataclass(frozen=True)
class Artifact:
    """A figure, a table, a number or the page, of one experiment."""

    path: Path
    code: str
    """MODULE:NAME of the function that returns its content."""
    caption: str
    needs: list[Path]
    """Every result file that it reads."""
    preview: Path | None
    """For a figure, the PNG that the page shows."""
    runs: list[Run] | None = None
    script: Path | None = None
    """The user's script, if one makes it."""

    @property
    def is_page(self) -> bool:
        return self.path.suffix == ".html"

    @property
    def files(self) -> dict[str, Path]:
        """Its output files, as keyword arguments for `make`."""
        return {"out": self.path} | ({"preview": self.preview} if self.preview else {})

    @property
    def templates(self) -> tuple[Path, ...]:
        """The files of this package, other than code, that it is made from."""
        return (Path(__file__).with_name("page.html"),) if self.is_page else ()


def catalogue(experiment: Experiment, sources: Path = PAPER) -> dict[str, Artifact]:
    """Return the artifacts for which the experiment has runs, by target name.

    Args:
        experiment: Its runs need not have been trained yet.
        sources: The folder of paper.tex, which names the user's scripts.
    """
    reported, paths, artifacts = experiment.reported, experiment.paths, {}
    offered = ARTIFACTS | reproduction.for_other_datasets(experiment)
    if experiment.config.reproduction:
        offered |= reproduction.NARROWED
    all_scores = cache(partial(_files_of_scores_csv, experiment))

    def needs(kinds: Iterable[str], runs: list[Run]) -> list[Path]:
        found = (all_scores() if k == "scores" else _files(experiment, runs, k) for k in kinds)
        return [*dict.fromkeys(chain.from_iterable(found))]

    for file in manuscript.read(sources).named:
        if file not in offered and has_script(file):
            path, script = paths.product(file), script_of(file)
            kind = SCRIPT_KINDS[path.suffix]
            read = needs(READ_BY_SCRIPTS, experiment.runs())
            code, caption = f"rsvae.report.api:script_{kind}", f"Made by {script}."
            artifacts[f"{kind}_{path.stem}"] = Artifact(
                path, code, caption, read, paths.preview(file), script=script
            )
    for file, entry in offered.items():
        if not entry.suits(experiment):
            continue
        runs = entry.runs(experiment if entry.tuning else reported) if entry.runs else None
        if runs != []:
            path, code = paths.product(file), f"rsvae.report.{entry.code}"
            read = needs(entry.reads, runs or experiment.runs())
            artifacts[entry.target or path.stem] = Artifact(
                path, code, entry.caption, read, paths.preview(file), runs
            )
    page = artifacts.pop("index")
    shown = [file for artifact in artifacts.values() for file in artifact.files.values()]
    return artifacts | {"index": replace(page, needs=[*page.needs, *shown])}


def make(
    experiment: Experiment, artifact: Artifact, out: Path, preview: Path | None = None
) -> None:
    """Write the artifact to `out` and, if it is a figure and `preview` is given, as a PNG too."""
    content = load(artifact.code)(experiment, *filter(None, (artifact.runs, artifact.script)))
    if isinstance(content, str):
        files.write(out, content)
        return
    with files.replacing(out) as partial_file:
        content.savefig(partial_file, metadata={"CreationDate": None})
    if preview:
        content.set_layout_engine("none")  # Reuse the layout, which is the slow part.
        with files.replacing(preview) as partial_file:
            content.savefig(partial_file, dpi=PREVIEW_DPI)


def script_of(file: str) -> Path:
    return SCRIPTS / f"{Path(file).stem}.py"


def is_scriptable(file: str) -> bool:
    return Path(file).suffix in SCRIPT_KINDS and bool(re.fullmatch(r"[\w-]+\.\w+", file))


def has_script(file: str) -> bool:
    return is_scriptable(file) and script_of(file).is_file()


def _files_of_scores_csv(experiment: Experiment) -> list[Path]:
    paths, runs = experiment.paths, experiment.runs()
    scored = runs + experiment.real_baselines()
    scores = [experiment.score_file(run, one) for run in scored for one in experiment.scorings(run)]
    others = (path(run) for run in runs for path in (paths.record, paths.trace, paths.probe))
    nearest = (paths.nearest(run, name) for run in runs for name in experiment.samplers(run))
    return [*scores, *others, *nearest, *map(paths.summary, experiment.datasets)]


def _files(experiment: Experiment, runs: list[Run], kind: str) -> list[Path]:
    """Return the runs' result files of one kind of `Entry.reads`.

    The kinds are `trace`, `sheets`, `nearest`, `codes`, `score` (on the features that all the runs
    have), `epochs` (the scores at every epoch), `ablations` (their traces), `study:NAME` and the
    file name of another entry. `scores` stands for all that scores.csv is made from.
    """
    paths = experiment.paths
    if kind in ARTIFACTS:
        return [paths.product(kind)]
    if kind.startswith("study:"):
        return [paths.study(kind.removeprefix("study:"))]
    if kind == "ablations":
        return _files(experiment, experiment.runs(runs[0].dataset, *original.ABLATIONS), "trace")
    # run.json says whether a run diverged, and summary.json has the image size and the classes.
    records = [*map(paths.record, runs), *(paths.summary(run.dataset) for run in runs)]
    if kind == "epochs":
        return records + [
            paths.score(extractor, paths.at_epoch(run, epoch))
            for run in runs
            for epoch in (*experiment.score_epochs(run), None)
            for extractor in experiment.features(run)
        ]
    if kind == "score":
        by_dataset = ([run for run in runs if run.dataset == name] for name in experiment.datasets)
        common = ((experiment.common_extractor(some) or "", some) for some in by_dataset)
        return [*records, *(paths.score(name, run) for name, some in common for run in some)]
    return [*records, *(getattr(paths, kind)(run) for run in runs)]
