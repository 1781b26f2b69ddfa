"""Remembers the kinds of training step whose CUDA graphs matched eager mode in `rsvae check`."""

import sys
from pathlib import Path

import torch

from rsvae.config.settings import Settings
from rsvae.util.fingerprints import short_hash

# The settings whose values change which operations a training step runs.
STRUCTURAL_SETTINGS = {
    *("objective", "penalty", "encoder", "conditional", "augment", "optimizer"),
    *("precision", "compile", "schedule", "critic_steps", "critic_augment"),
}
# These only scale numbers, except that 0 switches some operations off.
SWITCHES = ("weight", "cost_weight", "average", "patch_weight", "label_weight", "clip_norm")


def kind_of(settings: Settings, code: dict[str, str]) -> str:
    """Returns a hash that is equal for runs whose training steps have the same operations.

    Args:
        settings: The run's settings.
        code: The hashes of its training code, from `hash_code`.
    """
    switched_on = [name for name in SWITCHES if getattr(settings, name)]
    return short_hash([settings.model_dump(include=STRUCTURAL_SETTINGS), switched_on, code])


def marker_file(kind: str, gpu_name: str) -> Path:
    """Returns the file that exists if that kind of step passed on that GPU, with this torch."""
    from rsvae.util.downloads import cache_dir

    return cache_dir() / "cuda_graphs" / short_hash([kind, gpu_name, torch.__version__])


def decide(cuda_graphs: bool | str, kind: str, device: torch.device) -> bool:
    """Returns whether a run uses CUDA graphs. On a GPU, also logs the choice and its reason.

    Args:
        cuda_graphs: The setting: True, False, or `auto` to use them where the check passed.
        kind: The run's `kind_of`.
        device: The device that the run trains on.
    """
    if device.type != "cuda":
        return False
    gpu_name = torch.cuda.get_device_name(device)
    if cuda_graphs == "auto":
        graphed = marker_file(kind, gpu_name).exists()
        reason = f"CUDA graphs have {'' if graphed else 'not '}passed `rsvae check` for this model"
    else:
        graphed, reason = bool(cuda_graphs), "`cuda_graphs` is set"
    mode = "CUDA graphs" if graphed else "eager mode"
    print(f"{gpu_name}: using {mode}, because {reason}", file=sys.stderr)
    return graphed
