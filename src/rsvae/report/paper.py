"""Build the paper's PDF and its arXiv tarball from the LaTeX sources and the results."""

import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from importlib import import_module, metadata
from pathlib import Path
from urllib.request import url2pathname

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.config.registry import EXTRACTORS
from rsvae.report import manuscript, paper_inputs, results, settings_tables, wording
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.reproduction import original
from rsvae.report.reproduction import paper as reproduction
from rsvae.report.reproduction.claims import has_official_weights
from rsvae.report.wording import listed
from rsvae.util import files
from rsvae.util.errors import InputError

# -g ignores the files of an earlier build. -recorder lists the files that LaTeX reads in paper.fls.
LATEXMK = "latexmk -pdf -g -recorder -interaction=nonstopmode -halt-on-error -no-shell-escape"
# Figures and tables whose names LaTeX can take without escaping.
RESULT_FILE = re.compile(r"figures/[^{}%#\\]+\.(pdf|png|jpe?g)|tables/[^{}%#\\]+\.tex")
PROTOCOL_TABLES = {
    "data_table.tex": settings_tables.data_table,
    "protocol_table.tex": settings_tables.protocol_table,
    "facts_table.tex": settings_tables.facts_table,
    "rule_table.tex": reproduction.rule_table,
}


def build(experiment: Experiment, sources: Path, out: Path) -> None:
    """Compile paper.tex of the folder `sources` with the experiment's results, to the PDF `out`."""
    with tempfile.TemporaryDirectory() as name:
        _compile(experiment, sources, Path(name))
        files.copy(Path(name, "paper.pdf"), out)


def pack(experiment: Experiment, sources: Path, out: Path) -> None:
    """Write a tarball that pdflatex alone can build, with only the files that LaTeX read.

    arXiv publishes the sources, so notes, reviews and unused drawings must stay out.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        definitions = _compile(experiment, sources, folder)
        used = _files_read(folder)
        # macros.tex names every figure and table. Keep the ones that the paper shows or tests for.
        tested = {Path(file).stem for file in manuscript.read(sources).optional}
        kept = [file for file in _result_files(folder) if file in used or Path(file).stem in tested]
        files.write(folder / "macros.tex", definitions + _file_macros(kept))
        with (
            files.replacing(out) as partial,
            tarfile.open(partial, "w:gz", dereference=True) as archive,
        ):
            for file in sorted(used):
                archive.add(folder / file, file, filter=_without_owner)


def _files_read(folder: Path) -> set[str]:
    """Return the folder's files that pdflatex read and did not write. The .bbl is one of them."""
    recorded: dict[str, set[str]] = {"INPUT": set(), "OUTPUT": set()}
    for line in os.fsdecode((folder / "paper.fls").read_bytes()).splitlines():
        kind, _, path = line.partition(" ")
        if kind in recorded:
            recorded[kind].add(os.path.normpath(path))
    read = recorded["INPUT"] - recorded["OUTPUT"]
    return {path for path in read if not path.startswith(("/", "../"))}


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _compile(experiment: Experiment, sources: Path, folder: Path) -> str:
    """Build paper.pdf in the empty `folder`. Return macros.tex without its list of files."""
    if shutil.which("latexmk") is None:
        raise InputError("latexmk is not on the PATH: install TeX Live, or load its module")
    numbers = _gather(experiment, sources, folder)
    lines = [rf"\newcommand{{\{name}}}{{{text}}}" for name, text in macros(experiment).items()]
    lines += [rf"\setresultnumber{{{name}}}{{{escape(text)}}}" for name, text in numbers.items()]
    text = "\n".join([*lines, ""])
    files.write(folder / "macros.tex", text + _file_macros(_result_files(folder)))
    undated = os.environ | {"SOURCE_DATE_EPOCH": "0"}  # The same results give the same bytes.
    if subprocess.run([*LATEXMK.split(), manuscript.MAIN], cwd=folder, env=undated).returncode:
        raise InputError("latexmk failed: its messages are above")
    return text


def _gather(experiment: Experiment, sources: Path, folder: Path) -> dict[str, str]:
    """Copy the sources and the results that they name to `folder`. Return the named numbers."""
    hidden = shutil.ignore_patterns(".*")
    shutil.copytree(
        sources, folder, ignore=hidden, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    artifacts = paper_inputs.products(experiment, sources, catalogue(experiment, sources))
    numbers = {}
    for path in (*(one.path for one in artifacts), *paper_inputs.from_rules(experiment, sources)):
        if path.suffix == ".txt":
            numbers[path.stem] = path.read_text("utf-8").strip()
        elif path.suffix != ".csv":
            files.copy(path, folder / path.relative_to(experiment.paths.root))
    for file, make_table in PROTOCOL_TABLES.items():
        path = Paths(folder).product(file)
        if not path.exists() and (text := make_table(experiment)):
            files.write(path, text)
    if experiment.config.reproduction:
        files.write(Paths(folder).findings(), reproduction.findings(experiment))
        numbers |= reproduction.numbers(experiment)
    return numbers


def _result_files(folder: Path) -> list[str]:
    """List the figures and tables in the folder, the user's own included."""
    found = (path for kind in ("figures", "tables") for path in (folder / kind).rglob("*"))
    names = (path.relative_to(folder).as_posix() for path in found)
    return sorted(filter(RESULT_FILE.fullmatch, names))


def _file_macros(names: list[str]) -> str:
    """Write each file's path in full, since arXiv deletes files that no command names."""
    commands = {name: "input" if name.endswith(".tex") else "includegraphics" for name in names}
    return "".join(
        f"\\setresultfile{{{name}}}{{\\{command}{{{name}}}}}\n"
        for name, command in commands.items()
    )


def macros(experiment: Experiment) -> dict[str, str]:
    """Return the LaTeX of each macro that states a fact about the experiment, by name."""
    config, runs, extractors = experiment.config, experiment.runs(), experiment.extractors()
    reported, trained = experiment.reported.datasets, [*filter(experiment.is_trained, runs)]
    seed_counts = {len(experiment.runs(*run[:2])) for run in experiment.first_runs()}
    real_counts = sorted({results.real_count(experiment, name) for name in reported})
    sample_counts = sorted({results.sample_count(experiment, name) for name in reported})
    precisions = results.scores(experiment.reported).feature_precision.dropna().unique()
    fewer = [f"{count:,} for {name}" for count, name in wording.sample_limits(experiment, runs)]
    diverged = [
        f"{experiment.model_label(run.model)} on {experiment.dataset_label(run.dataset)} "
        f"(seed {run.seed}, epoch {epoch})"
        for run in runs
        if (epoch := results.diverged_epoch(experiment, run))
    ]
    values: dict[str, object] = {
        "IfTitle": bool(config.title),
        "IfAuthors": bool(config.authors),
        "IfFid": config.features[0] == "inception",
        "IfOfficialWeights": has_official_weights(experiment, runs),
        "IfFewSamples": real_counts[0] < original.SAMPLES,
        "IfOneSeed": seed_counts == {1},
        "IfFloors": bool(experiment.real_baselines()),
        "IfDiverged": bool(diverged),
        "IfFewerSamples": bool(fewer),
        "PaperTitle": config.title or config.experiment,
        "ExperimentName": config.experiment,
        "RsvaeVersion": version(),
        "RunCount": wording.counted(len(trained), "run"),
        "DatasetList": listed(map(experiment.dataset_label, reported)),
        "EpochList": listed(sorted({experiment.settings(run).epochs for run in runs}), "or"),
        "SeedList": listed(sorted({run.seed for run in runs}), "or"),
        "SampleCount": listed((f"{count:,}" for count in sample_counts), "or"),
        "RealCount": listed((f"{count:,}" for count in real_counts), "or"),
        "DeviceList": listed(sorted(settings_tables.by_device(experiment, trained or runs))),
        "ScoreName": wording.score_name(experiment, runs, config.features[0]),
        "FeatureList": listed(wording.network(experiment, runs, name) for name in extractors),
        "FeaturePrecision": listed(sorted(precisions), "or"),
        "FewerSamplesList": listed(fewer),
        "DivergedList": listed(diverged),
    }
    commands = {
        "PaperAuthors": r" \and ".join(map(escape, config.authors)),
        "FeatureFacts": " ".join(_feature_facts(experiment, name) for name in extractors),
    }
    if config.reproduction:
        values |= reproduction.macros(experiment)
        commands["OtherDatasetFigures"] = reproduction.other_dataset_figures(experiment)
    return {name: _as_latex(value) for name, value in values.items()} | commands


def _as_latex(value: object) -> str:
    """Escape a value. True and False become macros that print their first or second argument."""
    if isinstance(value, bool):
        return r"\UseFirst" if value else r"\UseSecond"
    return escape(str(value))


def version() -> str:
    """Return rsvae's version, and its commit if pip installed it from git or as an editable clone.

    Jobs run a copy of the package, so the clone is found through pip's direct_url.json (PEP 610).
    """
    text = str(import_module("rsvae").__version__)
    records = (one.read_text("direct_url.json") for one in metadata.distributions(name="rsvae"))
    origin = json.loads(next(filter(None, records), "{}"))

    def git(*arguments: str) -> str:
        clone = url2pathname(origin["url"].removeprefix("file://"))
        command = ["git", "--no-optional-locks", "-C", clone, *arguments, "--", "src", "paper"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    if "vcs_info" in origin:
        return f"{text}, commit {origin['vcs_info']['commit_id'][:7]}"
    is_clone = origin.get("dir_info", {}).get("editable") and shutil.which("git")
    if is_clone and (commit := git("log", "-1", "--format=%h")):  # The code's last change.
        return f"{text}, commit {commit}" + (" with local changes" if git("status", "-s") else "")
    return text


def _feature_facts(experiment: Experiment, extractor: str) -> str:
    """Describe a feature network by calls of the macros in results.tex, which hold the wording."""
    if EXTRACTORS[extractor].pretrained:
        name = wording.network(experiment, experiment.runs(), extractor)
        return _call("weightsnote", name, wording.short_hashes(experiment, extractor))
    tasks = []
    for dataset in experiment.datasets_scored_with(extractor):
        record = files.read_json(experiment.paths.classifier_record(dataset))
        accuracy = f"{record['training_accuracy']:.0%}"
        tasks.append(_call(f"learnt{record['task']}", experiment.dataset_label(dataset), accuracy))
    return rf"\classifiernote{{{'; '.join(tasks)}}}"


def _call(macro: str, *arguments: str) -> str:
    return f"\\{macro}" + "".join(f"{{{escape(text)}}}" for text in arguments)
