"""Checkpoints, named KEY-EPOCH.safetensors. The key stands for the settings, data and code."""

import hashlib
import json
from pathlib import Path

from rsvae import files
from rsvae.settings import Settings
from rsvae.sources import training_code

FOLDER = "checkpoints"


def key_of(settings: Settings, data_hash: str) -> str:
    """The same for two runs exactly when one is the beginning of the other."""
    ignored = {"epochs"} if settings.schedule == "constant" else set()
    code = [files.sha256(path) for path in training_code(settings)]
    identity = json.dumps([settings.model_dump(exclude=ignored), data_hash, code], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def path_of(run: Path, key: str, epoch: int) -> Path:
    return run / FOLDER / f"{key}-{epoch}.safetensors"


def epoch_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def saved(run: Path, key: str = "[0-9a-f]*") -> list[Path]:
    """A run's checkpoints with that key, or with any, from the earliest epoch to the latest."""
    return sorted((run / FOLDER).glob(f"{key}-[0-9]*.safetensors"), key=epoch_of)
