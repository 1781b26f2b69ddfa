"""How far the runs are, read from their files while jobs may still be writing them."""

import time
from datetime import timedelta

from rich.console import Console
from rich.table import Table

from rsvae.config import records
from rsvae.config.experiment import Experiment
from rsvae.pipeline import steps, store
from rsvae.pipeline.step import Ledger
from rsvae.training import checkpoints
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint

SCORED, DIVERGED = "scored", "diverged"


def show(experiment: Experiment) -> None:
    found = states(experiment)
    table = Table("run", "epoch", "state", box=None)
    for step, (epoch, state) in found.items():
        table.add_row(str(step.name), f"{epoch}/{step.recipe.epochs}", state)
    words = [state for _, state in found.values()]
    diverged = f", {words.count(DIVERGED)} diverged" if DIVERGED in words else ""
    print(f"{experiment.paths.root}: {words.count(SCORED)} of {len(words)} runs scored{diverged}")
    Console(markup=False).print(table)


def states(experiment: Experiment) -> dict[steps.Train, tuple[int, str]]:
    """The epoch that each run has reached, and its state in words."""
    ledger = steps.ledger_of(experiment)
    runs = (step for step in ledger.steps if isinstance(step, steps.Train))
    return {step: _state(experiment, ledger, step) for step in runs}


def why_outdated(ledger: Ledger, step: steps.Train) -> str | None:
    """What has changed, for a run that had finished and must now be trained again."""
    version = ledger.version(step)
    if version and version.is_whole():
        return None
    earlier = [version.fingerprint for version in store.versions(step.store) if version.is_whole()]
    if step.outputs["record"].exists():
        earlier.append(records.recorded_fingerprint(records.read(step.folder)))
    if not earlier:
        return None
    present, defaults = step.fingerprint(ledger), step.defaults()
    differences = sorted((_differences(present, one, defaults) for one in earlier), key=len)
    return ", ".join(differences[0])


def _differences(
    present: Fingerprint, earlier: Fingerprint, defaults: dict[str, object]
) -> list[str]:
    changes = present.changes(earlier, defaults)
    files = [name for name in present.changed_code(earlier) if name.endswith(".py")]
    if present.changed_code(earlier) and not set(changes) - {"images"}:
        changes.append(f"code ({', '.join(files)})" if 0 < len(files) <= 3 else "code")
    return changes


def _state(experiment: Experiment, ledger: Ledger, step: steps.Train) -> tuple[int, str]:
    last_epoch = step.recipe.epochs
    try:
        if not ledger.is_outdated(step):
            if epoch := records.read(step.folder).get("diverged_epoch"):
                return epoch, DIVERGED
            scores = [
                experiment.score_file(step.name, one) for one in experiment.scorings(step.name)
            ]
            done = all(p.exists() and not ledger.is_outdated(ledger.makers[p]) for p in scores)
            return last_epoch, SCORED if done else "trained"
        reason = why_outdated(ledger, step)
        if reason == "" or (reason is None and ledger.version(step)):
            return last_epoch, "trained earlier; snakemake puts it in place"
        key = checkpoints.key_of(step.folder, step.recipe, step.fingerprint(ledger))
        saved = checkpoints.saved(step.folder, key, last_epoch)
        if saved and not step.outputs["record"].exists():
            age = timedelta(seconds=max(0, round(time.time() - saved[-1].stat().st_mtime)))
            return checkpoints.epoch_of(saved[-1]), f"last checkpoint {age} ago"
    except FileNotFoundError:  # The job has just replaced the file.
        return _state(experiment, ledger, step)
    except InputError as error:
        return 0, str(error)
    return 0, f"outdated: {reason}" if reason else "waiting"
