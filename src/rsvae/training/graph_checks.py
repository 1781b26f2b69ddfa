"""Where `rsvae check` has shown that CUDA graphs give the plain step's results."""

import sys
from pathlib import Path

import torch

from rsvae.config.settings import Settings
from rsvae.util.fingerprints import short_hash

# The settings that choose a step's operations, beside its code. The others only scale numbers.
SHAPING = {"penalty", "encoder", "precision", "schedule", "critic_steps"}
SWITCHES = ("weight", "cost_weight", "average", "patch_weight")


def kind_of(settings: Settings, code: dict[str, str]) -> str:
    switched_on = [name for name in SWITCHES if getattr(settings, name)]
    return short_hash([settings.model_dump(include=SHAPING), switched_on, code])


def proof(kind: str, device: torch.device) -> Path:
    """The file that exists if that kind of step is proved on this card, with this torch."""
    from rsvae.util.downloads import cache_dir

    card = torch.cuda.get_device_name(device)
    return cache_dir() / "cuda_graphs" / short_hash([kind, card, torch.__version__])


def decide(wish: bool | str, kind: str, device: torch.device) -> bool:
    """Whether to use graphs. On a GPU, the log says so."""
    if device.type != "cuda":
        return False
    graphed = proof(kind, device).exists() if wish == "auto" else bool(wish)
    reason = "as the config asks"
    if wish == "auto":
        reason = (
            f"as `rsvae check` has {'proved' if graphed else 'not proved graphs for'} this step"
        )
    way = "CUDA graphs" if graphed else "the plain step"
    print(f"{torch.cuda.get_device_name(device)}: using {way}, {reason}", file=sys.stderr)
    return graphed
