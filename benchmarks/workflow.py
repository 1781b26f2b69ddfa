"""Times Snakemake on one core. Wall time is used, since CPU time would miss the forked jobs."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.checkouts import HERE, checkouts, measure, report_each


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
        large = ["epochs=1", "datasets=mnist", "models=[rs, sw, cw, vae]", f"seeds={[*range(500)]}"]
        with chdir(folders[HERE]):
            pretend_finished(large)
        dry_run = ["snakemake", "--dry-run", "--config", *large]
        measure(dry_run, folders[HERE])  # The first call also hashes the files.
        report_each("Dry run of 2,000 finished runs", [measure(dry_run, folders[HERE]).seconds])


def pretend_finished(changes: list[str]) -> None:
    """Give each job of the config, up to the scores, a finished version with placeholder files."""
    from rsvae.config import schema
    from rsvae.config.experiment import Experiment
    from rsvae.pipeline import sources, versions
    from rsvae.pipeline.jobs import Jobs

    jobs = Jobs(Experiment.of(schema.load(base=Path("config.yaml"), texts=changes)))
    for job in jobs.all:
        job.folder.mkdir(parents=True)
        for path in job.files.values():
            path.write_text(json.dumps(dict.fromkeys(sources.HASH_NAMES.values(), str(path))))
        versions.finish(job, job.code)
        versions.put_in_use(job, jobs.paths)
