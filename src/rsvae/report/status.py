"""How far the runs are, read from their files while jobs may still be writing them."""

import time
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.table import Table

from rsvae.config import REFERENCE
from rsvae.errors import InputError
from rsvae.experiment import Experiment, Run
from rsvae.training import checkpoints


def show(folder: Path) -> None:
    found = [*folder.glob("experiment.json"), *sorted(folder.glob("*/experiment.json"))]
    found = [path for path in found if path.parent.name != REFERENCE]
    if not found:
        raise InputError(f"no experiment has started in {folder}: run this where snakemake runs")
    for experiment in map(Experiment.load, found):
        rows = [(str(run), *_state(experiment, run)) for run in experiment.runs()]
        done = sum(row[2] == "scored" for row in rows)
        table = Table("run", "epoch", "state", box=None)
        for row in rows:
            table.add_row(*row)
        print(f"{experiment.root}: {done} of {len(rows)} runs scored")
        Console().print(table)


def _state(experiment: Experiment, run: Run) -> tuple[str, str]:
    total, record = experiment.settings(run).epochs, experiment.run_file(run, "run.json")
    try:
        if experiment.is_trained(run):
            return f"{total}/{total}", "scored" if experiment.is_scored(run) else "trained"
        saved = [(path.stat().st_mtime, path) for path in checkpoints.saved(record.parent)]
    except FileNotFoundError:  # The job has just replaced the file.
        return _state(experiment, run)
    if not saved or record.exists():  # A record of other settings stays until the job starts.
        return f"0/{total}", "waiting"
    moment, latest = max(saved)
    age = timedelta(seconds=max(0, round(time.time() - moment)))
    return f"{checkpoints.epoch_of(latest)}/{total}", f"last checkpoint {age} ago"
