"""Finds and identifies the weights of the feature networks, without importing torch."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from rsvae.config.registry import OFFICIAL_INCEPTION
from rsvae.util.downloads import Download, fetch
from rsvae.util.errors import InputError

INCEPTION = Download(
    "pt_inception-2015-12-05-6726825d.pth",
    ("https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/",),
    ("inception", "hub/checkpoints"),
    f"sha256:{OFFICIAL_INCEPTION}",
)
DINOV2_FILES = ("config.json", "model.safetensors")


def locate(extractor: str, named: str | None, data_dirs: Sequence[Path]) -> Path:
    """Returns the weights that the user `named`, whatever their hash, or else the official ones."""
    if extractor == "dinov2":
        return _dinov2_folder(named or "facebook/dinov2-small")
    if named:
        return Path(named).expanduser()
    if extractor == "classifier":
        raise InputError(
            "name the classifier with --weights: the workflow writes it to "
            "results/EXPERIMENT/networks/DATASET/classifier.safetensors"
        )
    return fetch(INCEPTION, data_dirs)


def same_origin(a: Mapping[str, str], b: Mapping[str, str]) -> bool:
    """Returns whether features with these two `Extractor.origin`s can be compared.

    The weights match if their files or their tensors do. Older features have no `tensors_sha256`.
    TF32 counts as float32, as it moves an FID by about 0.02%.
    """
    hashes = {"weights_sha256", "tensors_sha256"} & a.keys() & b.keys()
    same_weights = any(a[key] == b[key] for key in hashes)
    precisions = {origin["precision"].replace("tf32", "float32") for origin in (a, b)}
    return same_weights and a["network"] == b["network"] and len(precisions) == 1


def joint_origin(real: Mapping[str, str], generated: Mapping[str, str]) -> dict[str, str]:
    """Returns the origin to record for a score. Its precision is tf32 if either set's is."""
    origin = {**generated, **real}
    if generated.get("precision") == "tf32":
        origin["precision"] = "tf32"
    return origin


def _dinov2_folder(name: str) -> Path:
    """Returns the folder `name`, or downloads the model of that name from Hugging Face."""
    if find_spec("transformers") is None:
        raise InputError("DINOv2 needs the transformers package: pip install transformers")
    folder = Path(name).expanduser()
    if not folder.is_dir():
        from huggingface_hub import hf_hub_download

        try:
            for file in DINOV2_FILES:
                folder = Path(hf_hub_download(name, file)).parent
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name} is not a folder, and its download from Hugging Face failed "
                f"({type(error).__name__}): name a folder that holds {' and '.join(DINOV2_FILES)}"
            ) from None
    for file in DINOV2_FILES:
        if not (folder / file).is_file():
            raise InputError(f"{folder} has no {file}: copy it from facebook/dinov2-small")
    return folder
