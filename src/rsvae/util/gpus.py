"""The NVIDIA cards as their driver sees them, and the build of torch that each needs. No torch."""

import ctypes
import os
import subprocess
from typing import NamedTuple

# The builds of the pinned torch, newest first: the least driver, and the kernels that each has.
# From PYTORCH_RELEASES_CODE_CC in torch.cuda, and NVIDIA's table of minor version compatibility.
BUILDS = {
    "cu130": (580, (75, 80, 86, 90, 100, 120)),
    "cu126": (525, (50, 60, 70, 75, 80, 86, 90)),
}
FIELDS = "index,uuid,name,driver_version,memory.total,memory.free"


class Card(NamedTuple):
    number: str
    uuid: str
    name: str
    driver: str
    megabytes: int
    free_megabytes: int
    capability: int | None
    """As in 75 for 7.5. Drivers before 510 do not tell."""


def visible_gpus() -> list[Card]:
    """Those that CUDA_VISIBLE_DEVICES allows. Slurm's cgroups hide the others by themselves."""
    cards = []
    for line in _ask(f"{FIELDS},compute_cap") or _ask(FIELDS):
        number, uuid, name, driver, *rest = line.split(", ")
        # A card that shares the host's memory reports "[N/A]".
        total, free, capability, *_ = (_whole(text.replace(".", "")) for text in (*rest, ""))
        cards.append(Card(number, uuid, name, driver, total, free, capability or None))
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return cards
    names = [name.strip() for name in allowed.split(",")]
    prefixes = tuple(name for name in names if name.startswith("GPU-"))
    return [card for card in cards if card.number in names or card.uuid.startswith(prefixes)]


def has_nvidia_driver() -> bool:
    """Return whether NVIDIA's driver is installed, by loading the library that torch would load."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def given_by_slurm() -> bool:
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


def has_kernels(capability: int, built_for: tuple[int, ...]) -> bool:
    """Compiled code runs on later cards of the same major version."""
    return any(built // 10 == capability // 10 and built <= capability for built in built_for)


def remedy(card: Card) -> str:
    """The command that installs a build which runs on this card, or else on the CPU."""
    driver = int(card.driver.partition(".")[0])
    fitting = {
        build: least_driver
        for build, (least_driver, kernels) in BUILDS.items()
        if card.capability is None or has_kernels(card.capability, kernels)
    }
    for build, least_driver in fitting.items():
        if driver >= least_driver:
            return f"Install a build that fits: {install_command(build)}"
    wanted = f"driver {min(fitting.values())} or newer" if fitting else "another card"
    return f"No build fits: it takes {wanted}. For the CPU alone: {install_command('cpu')}"


def install_command(build: str) -> str:
    index = f"https://download.pytorch.org/whl/{build}"
    by_pip = f"pip install --force-reinstall torch==2.14.1 torchvision==0.29.1 --index-url {index}"
    return f"`make setup TORCH={build}` in a clone, and elsewhere `{by_pip}`"


def _whole(text: str) -> int:
    return int(text) if text.isdigit() else 0


def _ask(fields: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.stdout.splitlines()
