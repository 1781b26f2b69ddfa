"""`python -m benchmarks [GROUP...]` prints a Markdown table."""

import argparse
import platform

import torch

from benchmarks import ageing, distances, jobs, peers, scoring, training
from benchmarks.timing import report

GROUPS = {
    module.__name__.removeprefix("benchmarks."): module
    for module in (distances, training, ageing, scoring, jobs)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; by default all")
    chosen = parser.parse_args().groups or [*GROUPS]
    if unknown := set(chosen) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}")
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    threads = torch.get_num_threads()
    print(f"{processor}, {threads} threads, {peers.DEVICE}, torch {torch.__version__}\n")
    report("Work", "rsvae", "Peer", "The peer's", "Outcome")
    report(*["---"] * 5)
    for group in chosen:
        GROUPS[group].run()
