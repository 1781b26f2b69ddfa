"""The paper: its sources, what they name and the macros, gathered and compiled."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.report import findings, macros, paper_inputs, tables
from rsvae.report.catalogue import catalogue
from rsvae.util import files
from rsvae.util.errors import InputError

LATEXMK = ("latexmk", "-pdf", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape")
SHOWN = re.compile(r"figures/[^{}%#\\]+\.(pdf|png|jpe?g)|tables/[^{}%#\\]+\.tex")


def build(experiment: Experiment, sources: Path, out: Path) -> None:
    if shutil.which("latexmk") is None:
        raise InputError("latexmk is not on the PATH: install TeX Live, or load its module")
    with tempfile.TemporaryDirectory() as name:
        _gather(experiment, sources, Path(name))
        # The PDF then depends on the results alone, and not on the day.
        undated = os.environ | {"SOURCE_DATE_EPOCH": "0"}
        if subprocess.run([*LATEXMK, "paper.tex"], cwd=name, env=undated).returncode:
            raise InputError("latexmk failed: its messages are above")
        files.copy(Path(name, "paper.pdf"), out)


def pack(experiment: Experiment, sources: Path, out: Path) -> None:
    """A tarball that pdflatex builds by itself, as arXiv does."""
    with tempfile.TemporaryDirectory() as name:
        _gather(experiment, sources, Path(name))
        with files.replacing(out) as partial, tarfile.open(partial, "w:gz") as archive:
            for path in sorted(Path(name).iterdir()):
                archive.add(path, path.name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _gather(experiment: Experiment, sources: Path, folder: Path) -> None:
    """Only what the paper names and this experiment has, so no earlier figure can slip in."""
    shutil.copytree(sources, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    products = paper_inputs.products(experiment, sources, catalogue(experiment, sources))
    made = [product.path for product in products]
    numbers = {}
    for path in (*made, *paper_inputs.from_rules(experiment, sources)):
        if path.suffix == ".txt":
            numbers[path.stem] = path.read_text("utf-8").strip()
        elif path.suffix != ".csv":
            files.copy(path, folder / path.relative_to(experiment.paths.root))
    for name in paper_inputs.PROTOCOL_TABLES:
        if text := getattr(tables, name)(experiment):
            files.write(Paths(folder).product(f"{name}.tex"), text)
    if experiment.config.reproduction:
        files.write(Paths(folder).findings(), findings.text(experiment))
        numbers |= findings.numbers(experiment)
    files.write(folder / "macros.tex", macros.definitions(experiment, numbers, _shown(folder)))


def _shown(folder: Path) -> list[str]:
    """The figures and tables, the user's drawings too, whose names LaTeX can take as they are."""
    found = (path for kind in ("figures", "tables") for path in (folder / kind).rglob("*"))
    names = (path.relative_to(folder).as_posix() for path in found)
    return sorted(name for name in names if SHOWN.fullmatch(name))
