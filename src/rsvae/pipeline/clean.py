"""What `rsvae clean` may delete: never a run's only result, unless the config has dropped it."""

import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from rsvae.config.experiment import Experiment
from rsvae.config.paths import CHECKPOINTS, WEIGHTS
from rsvae.pipeline import steps
from rsvae.training import checkpoints


class Unused(NamedTuple):
    runs: list[Path]
    """Folders that hold trained weights."""
    remade: list[Path]
    """What can be made again without training, and checkpoints of other settings."""


def unused(configs: list[Experiment]) -> Unused:
    """The files of one experiment's folder that none of these configs uses."""
    paths, used, browsed = configs[0].paths, set[Path](), set[Path]()
    for ledger in map(steps.ledger_of, configs):
        for step in ledger.steps:
            version = ledger.version(step)
            used.update(step.outputs.values())
            # Until a step is done again, any earlier version may be the one to go back to.
            is_done = version and version.is_whole() and not ledger.is_outdated(step)
            used.add(version.folder if version and is_done else step.store)
            if isinstance(step, steps.Train | steps.Data):
                browsed.update(path.parent for path in step.outputs.values())
            if isinstance(step, steps.Train):
                key = checkpoints.key_of(step.folder, step.recipe, step.fingerprint(ledger))
                folder = step.folder / CHECKPOINTS
                used.update(folder.glob(f"{key}*") if is_done else [folder])
    above = {parent for path in used for parent in path.parents}

    def walk(folder: Path) -> list[Path]:
        if folder in used or not folder.exists():
            return []
        if folder not in above:
            return [folder]
        return [path for child in sorted(folder.iterdir()) for path in walk(child)]

    found = [path for folder in paths.bulky_folders() for path in walk(folder)]
    # What the user put among the results is theirs.
    found = [path for path in found if path.parent not in browsed or path.name == CHECKPOINTS]
    found = [path for path in found if path.is_dir() or path.suffix == ".safetensors"]
    runs = [path for path in found if any(path.rglob(WEIGHTS))]
    return Unused(runs, [path for path in found if path not in runs])


def sizes(paths: list[Path]) -> dict[Path, int]:
    """What deleting them all frees. A file with a hard link elsewhere frees nothing."""
    stats = {p: [f.lstat() for f in (p, *p.rglob("*")) if f.is_file()] for p in paths}
    links = Counter(stat.st_ino for own in stats.values() for stat in own)
    return {
        path: sum(s.st_size // s.st_nlink for s in own if links[s.st_ino] == s.st_nlink)
        for path, own in stats.items()
    }


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
