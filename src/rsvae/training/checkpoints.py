"""Checkpoints, named KEY-EPOCH.safetensors. KEY.json says what they were made from."""

from pathlib import Path

from rsvae.config.paths import CHECKPOINTS
from rsvae.config.settings import Settings
from rsvae.util import files
from rsvae.util.fingerprints import Fingerprint, short_hash


def key_of(run: Path, settings: Settings, fingerprint: Fingerprint) -> str:
    """The same for two runs exactly when one is the beginning of the other."""
    shared = _shared(settings, fingerprint)
    for path in sorted((run / CHECKPOINTS).glob("[0-9a-f]*.json")):
        if shared.matches(Fingerprint(**files.read_json(path)), settings.defaults()):
            return path.stem
    return short_hash(shared)


def register(run: Path, settings: Settings, fingerprint: Fingerprint) -> str:
    """The key, under which later code will find the checkpoints even if it has more settings."""
    key = key_of(run, settings, fingerprint)
    files.write_json(run / CHECKPOINTS / f"{key}.json", _shared(settings, fingerprint)._asdict())
    return key


def path_of(run: Path, key: str, epoch: int) -> Path:
    return run / CHECKPOINTS / f"{key}-{epoch}.safetensors"


def epoch_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def saved(run: Path, key: str, last_epoch: int) -> list[Path]:
    """A run's checkpoints with that key, from the earliest up to that epoch."""
    found = (run / CHECKPOINTS).glob(f"{key}-[0-9]*.safetensors")
    return sorted((path for path in found if epoch_of(path) <= last_epoch), key=epoch_of)


def _shared(settings: Settings, fingerprint: Fingerprint) -> Fingerprint:
    if settings.schedule != "constant":  # The rate at each epoch depends on their number.
        return fingerprint
    endless = {name: value for name, value in fingerprint.settings.items() if name != "epochs"}
    return fingerprint._replace(settings=endless)
