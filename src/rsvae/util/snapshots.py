"""A copy of the code, taken when Snakemake starts, so that later edits change no job.

A snapshot is a folder that holds the package, the paper's sources, the user's Python files and the
pickled plan. Jobs find it through the environment variable RSVAE_SNAPSHOT.
"""

import atexit
import os
import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import short_hash

PACKAGE = Path(__file__).parents[1]
VARIABLE = "RSVAE_SNAPSHOT"
# The snapshot that this process reads source files from, if any.
active: Path | None = None


def take(parent: Path, *folders: Path) -> Path:
    """Copy the package and `folders` into a new snapshot, which lasts as long as this process."""
    global active
    parent.mkdir(parents=True, exist_ok=True)
    active = Path(tempfile.mkdtemp(dir=parent)).absolute()
    atexit.register(shutil.rmtree, active, ignore_errors=True)
    (active / "started").touch()
    for folder in filter(Path.is_dir, (PACKAGE, *folders)):
        shutil.copytree(folder, active / folder.name, ignore=_hidden_or_dangling)
    os.environ[VARIABLE] = str(active)
    return active


def _hidden_or_dangling(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name.startswith(".") or not Path(folder, name).exists()]


def save(snapshot: Path, plan: object) -> None:
    (snapshot / "plan.pickle").write_bytes(pickle.dumps(plan))


def resume() -> Any:
    """In a job: read source files from the workflow's snapshot, and return its plan."""
    global active
    active = Path(os.environ[VARIABLE])
    return pickle.loads((active / "plan.pickle").read_bytes())


def read_source(path: Path) -> bytes:
    """Return a Python file as it was when the snapshot was taken.

    A user's file is added on first use, since some imports are found only by running the code.
    """
    if active is None:
        return path.read_bytes()
    if path.is_relative_to(PACKAGE):
        return (active / PACKAGE.name / path.relative_to(PACKAGE)).read_bytes()
    copy = active / "user" / short_hash(os.path.relpath(path))
    if not copy.exists():
        source = path.read_bytes()
        require_unchanged(path)
        files.write(copy, source)
    return copy.read_bytes()


def require_unchanged(path: Path) -> None:
    """Raise an error if the file was written after the snapshot was taken."""
    if active and path.stat().st_ctime_ns > (active / "started").stat().st_ctime_ns:
        raise InputError(
            f"{os.path.relpath(path)} changed after snakemake started, so this job would not "
            "match the others: run snakemake again"
        )
