"""`rsvae clean`: finds the stored versions and checkpoints that nothing uses."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rsvae.config import records
from rsvae.config.paths import CHECKPOINTS, RECORD, STATE, VERSIONS, WEIGHTS, Paths
from rsvae.pipeline import versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.steps import RESTARTED
from rsvae.pipeline.versions import FORCED, RECEIPT
from rsvae.training import checkpoints
from rsvae.util import files
from rsvae.util.fingerprints import FileHashes

# For each version's folder or checkpoint, the files in it that rsvae wrote.
Listing = dict[Path, list[Path]]
CHECKPOINT_NAME = re.compile(r"([0-9a-f]{16})(-\d+\.safetensors|\.json)")


class Unused(NamedTuple):
    runs: Listing
    derived: Listing
    """Checkpoints, and what can be made again without training."""


def unused(paths: Paths, configs: list[Jobs]) -> Unused:
    """Return what is neither at a documented path, nor planned by one of the configs."""
    planned = {job.folder for jobs in configs for job in jobs.all}
    # Until a run is trained again, any of its versions may be the one to go back to.
    waiting = {paths.run(r) for j in configs for r, job in j.train.items() if not job.is_finished()}
    stored = {
        path.parent: files.read_json(path)["files"]
        for path in paths.root.rglob(RECEIPT)
        if _is_ours(path, paths.root)
    }
    in_use, linked = _in_use(paths)
    found, kept_runs = Unused({}, {}), set()
    for folder, hashes in sorted(stored.items()):
        own_files = [
            *filter(Path.exists, map(folder.joinpath, [*hashes, RECEIPT, FORCED, RESTARTED]))
        ]
        if folder.resolve() in linked:
            continue
        if parent := next((one for one in folder.parents if one in found.runs), None):
            found.runs[parent] += own_files
        elif (
            folder in planned
            or waiting & {*folder.parents}
            or (hashes and {*hashes.values()} <= in_use)
        ):
            kept_runs.add(folder)
        else:
            (found.runs if WEIGHTS in hashes else found.derived)[folder] = own_files
    for run in {path.parent for path in paths.root.glob(f"runs/*/*/*/{RECORD}")} - waiting:
        kept = [one for one in versions.trained_versions(run) if one == run or one in kept_runs]
        keys = {records.read(one)["key"] for one in kept}
        keys |= {marker.stem for marker in checkpoints.unfinished(run)}
        for path in sorted((run / CHECKPOINTS).glob("*")):
            if (match := CHECKPOINT_NAME.fullmatch(path.name)) and match[1] not in keys:
                found.derived[path] = [path]
    return found


def _is_ours(receipt: Path, root: Path) -> bool:
    """Return whether a receipt is in a version's folder, and not in a copy that the user made."""
    pattern = (
        rf"(store|runs/[^/]+/[^/]+/seed\d+(/epoch\d+)?/{VERSIONS})/(.+/)?[0-9a-f]{{16}}(-\d+)?"
    )
    return bool(re.fullmatch(pattern, receipt.parent.relative_to(root).as_posix()))


def _in_use(paths: Paths) -> tuple[set[str], set[Path]]:
    """Return the hashes of the files at the documented paths, and the folders that they link to."""
    hashes, linked, cached = set(), set(), FileHashes(STATE / "hashes.json")
    for kind in ("data", "networks", "runs", "features", "scores", "studies"):
        for folder, folders, names in os.walk(paths.root / kind):
            folders[:] = [name for name in folders if name not in (VERSIONS, CHECKPOINTS)]
            for path in filter(Path.is_file, map(Path(folder).joinpath, names)):
                if path.is_symlink():
                    linked.add(path.resolve().parent)
                else:
                    hashes.add(cached.of(path))
    return hashes, linked


def sizes(listing: Listing) -> dict[Path, int]:
    """Return the bytes that deleting each entry frees. A hard link that stays frees nothing."""
    stats = {entry: [path.stat() for path in paths] for entry, paths in listing.items()}
    links = Counter(stat.st_ino for own in stats.values() for stat in own)
    return {
        entry: sum(s.st_size // s.st_nlink for s in own if links[s.st_ino] == s.st_nlink)
        for entry, own in stats.items()
    }


def delete(listing: Listing) -> None:
    """Delete the listed files, and the folders that this leaves empty."""
    for path in (path for paths in listing.values() for path in paths):
        path.unlink()
        with suppress(OSError):
            os.removedirs(path.parent)
