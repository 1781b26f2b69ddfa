"""Hashes of what comes from outside the workflow: the user's images, and pretrained weights."""

from collections.abc import Callable
from pathlib import Path

from rsvae.data.datasets import DATASETS
from rsvae.data.sources import hash_source
from rsvae.pipeline.versions import RECEIPT, Job
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import FileHashes

# For each of a dataset's files, the hash in summary.json that decides whether it has changed.
HASH_NAMES = dict.fromkeys(("images", "test_images", "summary"), "data_sha256")
HASH_NAMES |= dict.fromkeys(("labels", "test_labels"), "labels_sha256")


def source_hash(source: str, hashes: FileHashes) -> str:
    """Return a hash of a local source's file names and content, or a built-in dataset's name."""
    path = Path(source).expanduser()
    if source in DATASETS or not path.exists():
        return source
    return hash_source(path, hashes)


def weights_hash(named: str | Path | None, hashes: FileHashes) -> str:
    """Return the hash of a local file of weights, or else the name that is downloaded."""
    path = Path(named or "").expanduser()
    path = path / "model.safetensors" if named and path.is_dir() else path
    return hashes.of(path) if path.is_file() else str(named or "")


def data_hashes(job: Job) -> dict[str, str]:
    """Return the hashes of a dataset's pixels and labels. If need be, read the source."""
    if job.is_finished():
        summary = files.read_json(job.files["summary"])
        return {name: summary[name] for name in HASH_NAMES.values()}
    from rsvae.data.prepare import open_split

    settings = {name: value for name, value in job.settings.items() if name != "source_hash"}
    try:
        return open_split(**settings, **job.options).hashes()
    except InputError:  # The dataset's own job reports the error, if it is needed.
        return dict.fromkeys(HASH_NAMES.values(), "")


def content_keys(job: Job, hashes_of: Callable[[Job], dict[str, str]]) -> dict[str, str]:
    """Return the key that each of a dataset's files passes on to the jobs that read it.

    If an earlier version had the same pixels, the images pass on the key that they had then, and
    so do the labels. So new labels, or new code that reads the same pixels, train nothing.
    """
    if job.is_finished():
        return dict(job.receipt["content_keys"])
    keys: dict[str, str] = {}
    for receipt in job.folder.parent.glob(f"*/{RECEIPT}"):
        summary = receipt.with_name(job.names["summary"])
        if summary.exists() and (earlier := files.read_json(receipt).get("content_keys")):
            before, now = files.read_json(summary), hashes_of(job)
            keys |= {role: earlier[role] for role, n in HASH_NAMES.items() if before[n] == now[n]}
    return {role: keys.get(role, job.folder.name) for role in HASH_NAMES}
