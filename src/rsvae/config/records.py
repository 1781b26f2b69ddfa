"""Reads run.json, which marks a run as finished and says what it was made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rsvae.config.paths import RECORD
from rsvae.config.settings import Penalty, Recipe, Settings
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint, flat
from rsvae.util.sizes import Shape

FORMAT_VERSION = 1
# The module that makes a run's weights, for each value of the setting `weights`.
TRAINING_MODULES = {"trained": "rsvae.training.loop", "author": "rsvae.training.author_weights"}
Record = dict[str, Any]


def read(run: Path) -> Record:
    try:
        record: Record = files.read_json(run / RECORD)
        newer = record["format_version"] > FORMAT_VERSION
    except FileNotFoundError:
        raise InputError(f"{run} is not a finished run: it has no {RECORD}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{run / RECORD} is damaged, or was not written by rsvae") from None
    if newer:
        raise InputError(f"{run} was written by a newer rsvae: upgrade to open it")
    if "code" not in record:  # The first release recorded no code, and all penalties' options.
        penalty = record["settings"]["penalty"]
        own = ["name", *Penalty(name=penalty["name"]).entry.options.model_fields]
        record["settings"]["penalty"] = {name: penalty[name] for name in own if name in penalty}
        record["code"] = {}
    return record


def training_code(settings: Settings, shape: Shape | None) -> list[str]:
    """Return the modules and functions whose code decides a run's weights."""
    return [TRAINING_MODULES[settings.weights], "rsvae.util.runtime", *settings.code(shape)]


def fingerprint(settings: Record, hashes: Mapping[str, Any], code: dict[str, str]) -> Fingerprint:
    """Return what a run is made from.

    Args:
        settings: The run's settings, from `model_dump`.
        hashes: The dataset's `data_sha256` and `labels_sha256`, as far as they are known. The
            labels count only if the run uses them.
        code: The hashes of its training code, from `hash_code`.
    """
    inputs = {"images": hashes.get("data_sha256")}
    deciding = {key: settings[key] for key in ("conditional", "objective") if key in settings}
    if Recipe(**deciding).uses_labels:
        inputs["labels"] = hashes.get("labels_sha256")
    return Fingerprint(flat(settings), inputs, code)


def recorded_fingerprint(record: Record) -> Fingerprint:
    return fingerprint(record["settings"], record, record["code"])
