"""Carrying finished work over a change of code: `rsvae keep`, and what every plan does first."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import safetensors

from rsvae import __version__
from rsvae.config import records
from rsvae.config.experiment import Experiment
from rsvae.config.paths import RECORD
from rsvae.config.settings import Settings
from rsvae.pipeline import steps, store
from rsvae.pipeline.step import Ledger, Step
from rsvae.training import checkpoints
from rsvae.util import files
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError


def secure(ledger: Ledger) -> None:
    """Fill the store with what is on disk. No result changes, so a dry run may do it too."""
    for step in ledger.steps:
        present = [path.exists() for path in step.outputs.values()]
        if isinstance(step, steps.Train) and all(present):
            whole = filter(store.Version.is_whole, store.versions(step.store))
            if not any(ledger.is_in_place(step, version) for version in whole):
                step.save()
        elif isinstance(step, steps.Data | steps.Download) and any(present):
            unrecorded = not store.versions(step.store)
            if unrecorded or (not ledger.version(step) and _differs_in_code_alone(ledger, step)):
                _make_aside(ledger, step)
        elif step.is_stored and not step.store.exists():
            released = _as_released(step)
            if _was_up_to_date(released):
                released.save(released.fingerprint(Ledger(ledger.paths))._replace(code={}))
    ledger.read_again()


def keep(experiment: Experiment) -> list[Path]:
    """Accept the runs, and their samples and features. Returns the runs' folders."""
    ledger, kept = steps.ledger_of(experiment), []
    secure(ledger)
    for step in ledger.steps:
        if not isinstance(step, steps.Train) or ledger.version(step):
            continue
        if version := _differs_in_code_alone(ledger, step):
            if not ledger.is_in_place(step, version):
                step.restore(version)
            keep_run(step.folder)
            step.save()
            kept.append(step.folder)
    ledger.read_again()
    # Scores are computed again, which is quick, so that a mended score never shows an old value.
    kinds = (steps.classifier, steps.samples, steps.features)
    for step in (step for kind in kinds for step in kind(experiment)):
        if ledger.version(step):
            continue
        if (version := _differs_in_code_alone(ledger, step)) and version.is_whole():
            _accept(ledger, step, version)
    return kept


def keep_run(run: Path) -> bool:
    """Give one run the present code's fingerprint, and note that in its record."""
    record = records.read(run)
    settings = Settings.model_validate(record["settings"])
    code = hash_code(*records.training_code(settings, tuple(record["image_shape"])))
    if code == record["code"]:
        return False
    key = checkpoints.register(
        run, settings, records.fingerprint(settings.model_dump(), record["data_sha256"], code)
    )
    if (last := checkpoints.path_of(run, record["key"], settings.epochs)).exists():
        files.link(last, checkpoints.path_of(run, key, settings.epochs))
    note = {"on": str(date.today()), "rsvae": __version__, "key": record["key"]}
    note["code"] = {name: old for name, old in record["code"].items() if code.get(name) != old}
    history = [*record.get("kept", []), note]
    files.write_json(run / RECORD, record | {"key": key, "code": code, "kept": history})
    return True


def _accept(ledger: Ledger, step: Step, version: store.Version) -> None:
    """Store its files under the present code, with any that the step has gained since."""
    earlier = [version.folder / name for name in version.contents]
    gained = [path for path in step.outputs.values() if path.name not in version.contents]
    if not gained:
        step.save(step.fingerprint(ledger), earlier)
        ledger.read_again()
        return
    for maker in {ledger.makers[path] for path in step.inputs.values()}:
        _put_in_place(ledger, maker)
    with _made_aside(step) as folder:
        step.save(step.fingerprint(ledger), [*earlier, *(folder / path.name for path in gained)])
    ledger.read_again()
    _put_in_place(ledger, step)


def _put_in_place(ledger: Ledger, step: Step) -> None:
    version = ledger.version(step)
    if version and not ledger.is_in_place(step, version):
        step.restore(version)


def _differs_in_code_alone(ledger: Ledger, step: Step) -> store.Version | None:
    """An input that only the present code reads is a difference of code too."""
    present = step.fingerprint(ledger)
    for version in store.versions(step.store):
        earlier = version.fingerprint._replace(inputs=present.inputs | version.fingerprint.inputs)
        if not present.changes(earlier, step.defaults()):
            return version
    return None


def _make_aside(ledger: Ledger, step: Step) -> None:
    """New code mostly gives the same files. Knowing that now spares every run a job."""
    # The job will report a mistake, if it is needed.
    with suppress(InputError), _made_aside(step) as folder:
        step.save(step.fingerprint(ledger), [folder / path.name for path in step.outputs.values()])


@contextmanager
def _made_aside(step: Step) -> Iterator[Path]:
    """A passing folder that holds the step's outputs."""
    step.store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=step.store) as scratch:
        outputs = {name: Path(scratch, path.name) for name, path in step.outputs.items()}
        replace(step, outputs=outputs).make()
        yield Path(scratch)


def _as_released(step: Step) -> Step:
    """Version 0.1 made only the samples and the sheets."""
    if "sheets" not in step.outputs:
        return step
    inputs = {name: step.inputs[name] for name in ("weights", "test_images")}
    outputs = {name: step.outputs[name] for name in ("samples", "sheets")}
    return replace(step, inputs=inputs, outputs=outputs)


def _was_up_to_date(step: Step) -> bool:
    """For files without a receipt, by the rules of version 0.1: times, counts and precision."""
    outputs, inputs = step.outputs.values(), step.inputs.values()
    if not all(path.exists() and path.stat().st_size for path in (*outputs, *inputs)):
        return False
    if min(p.stat().st_mtime for p in outputs) < max(p.stat().st_mtime for p in inputs):
        return False
    if "samples" in step.outputs:
        return bool(len(np.load(step.outputs["samples"], "r")) == step.settings["count"])
    if "features" in step.outputs:
        count = min(len(np.load(step.inputs["images"], "r")), step.settings["count"])
        with safetensors.safe_open(step.outputs["features"], "np") as file:
            found = file.get_slice("features").get_shape()[0], file.metadata()["precision"]
        return found == (count, step.settings["precision"])
    return True
