"""Snakemake on one core, by the clock: its CPU time would miss the jobs that are forks."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.checkouts import checkouts, measure, report_each


def run() -> None:
    with tempfile.TemporaryDirectory() as inputs:
        digits, tiny = Path(inputs, "digits.npy"), Path(inputs, "tiny.json")
        np.save(digits, peers.mnist()[:200].numpy())
        experiment = {
            "experiment": "tiny",
            "datasets": ["digits"],
            "dataset_settings": {"digits": {"source": str(digits)}},
            "models": ["rs", "vae"],
            "seeds": [0, 1, 2, 3, 4],
            "epochs": 2,
            "samples": 20,
            "features": ["classifier"],
            "device": "cpu",
        }
        tiny.write_text(json.dumps(experiment))
        folders = {checkout: Path(tempfile.mkdtemp(dir=inputs)) for checkout in checkouts()}
        for checkout, folder in folders.items():
            measure(["rsvae", "init", "."], folder, checkout)
        for name, options in (
            ("Dry run of the full experiment", ["--dry-run"]),
            ("An experiment of ten tiny runs", ["--cores=1", f"--configfile={tiny}"]),
        ):
            costs = [measure(["snakemake", *options], own, each) for each, own in folders.items()]
            report_each(name, [cost.seconds for cost in costs])
