"""Which device does the work."""

import sys

import torch

from rsvae.util.errors import InputError
from rsvae.util.gpus import given_by_slurm, has_kernels, remedy, visible_gpus


def choose(name: str) -> torch.device:
    """`auto` is CUDA where there is a card, and refuses one that does not work. `any` does not."""
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available() and _has_kernels():
        return torch.device("cuda")
    problem = _problem(required=name == "cuda" or given_by_slurm())
    if problem and name != "any":
        raise InputError(f"{problem}. Or allow the CPU with `device: any` (`--device any`)")
    if problem:
        print(f"Using the CPU: {problem}", file=sys.stderr)
    return torch.device("cpu")


def layout(device: torch.device, precision: str) -> torch.memory_format:
    """The fastest for convolutions. In float32, cuDNN would reorder channels-last maps."""
    if device.type == "cuda" and precision == "float32":
        return torch.contiguous_format
    return torch.channels_last


def build() -> str:
    kind = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    return f"torch {torch.__version__} ({kind})"


def _problem(*, required: bool) -> str | None:
    if cards := visible_gpus():
        if torch.version.cuda is None and not required:
            return None  # Whoever installed the CPU's build wants the CPU.
        card = cards[0]
        return f"{build()} cannot use the {card.name} with driver {card.driver}. {remedy(card)}"
    if torch.cuda.is_available():
        return f"{build()} has no kernels for the {torch.cuda.get_device_name()}"
    if required:
        return f"this job asked for a GPU, but neither {build()} nor nvidia-smi finds one"
    return None


def _has_kernels() -> bool:
    """torch only warns of a card that it has no code for, and then fails at the first kernel."""
    major, minor = torch.cuda.get_device_capability()
    capability, architectures = 10 * major + minor, torch.cuda.get_arch_list()

    def numbers(prefix: str) -> tuple[int, ...]:
        own = (name.removeprefix(prefix) for name in architectures if name.startswith(prefix))
        return tuple(int(name.rstrip("af")) for name in own)

    # The driver can compile "compute" code for any later card. AMD's builds list neither kind.
    compiled, portable = numbers("sm_"), numbers("compute_")
    return (
        not compiled or has_kernels(capability, compiled) or any(n <= capability for n in portable)
    )
