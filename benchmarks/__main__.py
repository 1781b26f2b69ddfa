"""`python -m benchmarks [--against CHECKOUT] [GROUP...]` prints a Markdown table."""

import argparse
import os
import platform
from pathlib import Path

import torch

from benchmarks import (
    ageing,
    commands,
    distances,
    features,
    gpu,
    memory_map,
    models,
    neighbours,
    parquet,
    peers,
    resnet,
    scores,
    stats,
    threads,
    training,
    workflow,
)
from benchmarks.checkouts import AGAINST
from benchmarks.timing import report

MODULES = (
    *(distances, stats, training, resnet, memory_map, parquet, models, ageing),
    *(features, scores, neighbours, commands, threads, workflow, gpu),
)
GROUPS = {module.__name__.removeprefix("benchmarks."): module for module in MODULES}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; by default all")
    parser.add_argument(
        "--against", default=os.environ.get(AGAINST), help=f"another checkout; or set {AGAINST}"
    )
    arguments = parser.parse_args()
    if arguments.against:
        if not Path(arguments.against, "src/rsvae").is_dir():
            parser.error(f"{arguments.against} is not a checkout of rsvae")
        os.environ[AGAINST] = arguments.against
    chosen = arguments.groups or [*GROUPS]
    if unknown := set(chosen) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}")
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    setting = f"threads: {torch.get_num_threads()}, device: {peers.DEVICE}"
    print(f"{processor}, torch {torch.__version__}, {setting}\n")
    report("Work", "rsvae", "Peer", "The peer's", "Outcome")
    report(*["---"] * 5)
    for group in chosen:
        GROUPS[group].run()
