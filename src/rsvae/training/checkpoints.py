"""Names and finds a run's checkpoints. This module imports no torch.

A checkpoint is KEY-EPOCH.safetensors, and KEY.json holds the fingerprint that KEY stands for. The
fingerprint leaves out `epochs`, so a longer run resumes from a shorter one. KEY.unfinished marks
training that was started after the run's current results were put in place.

A checkpoint from inside epoch N is also KEY-N, and is replaced when that epoch ends. So it never
overwrites the final checkpoint of a run of N − 1 epochs, and such a run never resumes from it.
"""

from pathlib import Path

from rsvae.config.paths import CHECKPOINTS
from rsvae.config.settings import Settings
from rsvae.util import code_hashes, files
from rsvae.util.fingerprints import Fingerprint, short_hash


def fingerprints(run: Path) -> dict[str, Fingerprint]:
    """Returns the fingerprint of each key, with the most recently trained last."""
    found = sorted((run / CHECKPOINTS).glob("[0-9a-f]*.json"), key=lambda p: p.stat().st_mtime_ns)
    return {path.stem: Fingerprint(**files.read_json(path)) for path in found}


def key_of(run: Path, settings: Settings, fingerprint: Fingerprint) -> str:
    """Returns the key of the checkpoints that this training can resume from, or else a new key."""
    known = fingerprints(run)
    for key, earlier in known.items():
        same_code = not code_hashes.changed(earlier.code, fingerprint.code)
        if same_code and can_resume(settings, fingerprint, earlier):
            return key
    return short_hash([fingerprint, sorted(known)])


def can_resume(settings: Settings, fingerprint: Fingerprint, earlier: Fingerprint) -> bool:
    """Returns whether the settings and images allow resuming. The code is not compared."""
    # With a schedule, the learning rate of each epoch depends on the number of epochs.
    ignored = {"epochs"} if settings.schedule == "constant" else set()
    return set(fingerprint.changes(earlier, settings.defaults())) <= ignored


def register(run: Path, key: str, fingerprint: Fingerprint) -> None:
    """Writes the key's fingerprint, and marks its training as unfinished."""
    files.write_json(run / CHECKPOINTS / f"{key}.json", fingerprint._asdict())
    (run / CHECKPOINTS / f"{key}.unfinished").touch()


def unfinished(run: Path) -> list[Path]:
    return [*(run / CHECKPOINTS).glob("*.unfinished")]


def mark_finished(run: Path) -> None:
    for marker in unfinished(run):
        marker.unlink(missing_ok=True)


def path_of(run: Path, key: str, epoch: int) -> Path:
    return run / CHECKPOINTS / f"{key}-{epoch}.safetensors"


def epoch_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def saved(run: Path, key: str, last_epoch: float = float("inf")) -> list[Path]:
    """Returns the checkpoints with that key up to `last_epoch`, in the order of their epochs."""
    found = (run / CHECKPOINTS).glob(f"{key}-[0-9]*.safetensors")
    return sorted((path for path in found if epoch_of(path) <= last_epoch), key=epoch_of)
