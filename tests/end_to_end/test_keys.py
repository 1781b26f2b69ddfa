"""No job runs code that is missing from its key."""

import json
import shutil
import sys

import numpy as np
import pytest
from support import blobs, run

from rsvae.util.code_hashes import NOT_HASHED
from rsvae.util.snapshots import PACKAGE

# Runs each job in a fork, and prints the files of the package and of the user whose functions it
# called, beside the files in its key.
WATCH = """
import cProfile, json, os, sys
from pathlib import Path
import matplotlib.figure, matplotlib.backends.backend_pdf, pandas, scipy.stats, torch._dynamo
import torchvision
# These are imported first, so that what they do on import is not taken for a call.
import rsvae.data, rsvae.distances, rsvae.metrics, rsvae.objectives
import rsvae.studies.distance_costs
from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.pipeline import steps, versions
from rsvae.pipeline.jobs import Jobs
from rsvae.pipeline.plan import Plan
from rsvae.util.code_hashes import hash_code
from rsvae.util.snapshots import PACKAGE

rsvae.studies.distance_costs.DIMENSIONS = (2, 4)

def name(file):
    roots = (f"{PACKAGE.parent}/", f"{os.getcwd()}/")
    return next((file.removeprefix(root) for root in roots if file.startswith(root)), None)

def watch(rule, work, hashed):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    with cProfile.Profile() as profile:
        work()
    functions = (entry.code for entry in profile.getstats() if not isinstance(entry.code, str))
    called = {name(code.co_filename) for code in functions if code.co_name != "<module>"}
    print("WATCHED", json.dumps([rule, hashed(), [*filter(None, called)]]), flush=True)
    os._exit(0)

for files in (["all.yaml", "others.yaml"], ["all.yaml"]):
    jobs = Jobs(Experiment.of(schema.load(*map(Path, files))))
    for job in jobs.all:
        if job.is_finished() or (files[1:] and job.rule not in ("data", "train")):
            continue
        paths = job.files | {role: source.path for role, source in job.inputs.items()}
        # A job that reads a run's weights is covered by that run's key too.
        covering = [job, *(one.job for one in job.inputs.values() if one.job.rule == "train")]
        hashed = lambda: [file for one in covering for file in one.receipt["fingerprint"]["code"]]
        watch(job.rule, lambda: steps.run(job, paths, job.settings), hashed)
        versions.put_in_use(job, jobs.paths)
plan = Plan(jobs, Path())
for report in plan.reports.values():
    if report.name not in ("experiment", "paper"):  # The same module makes the tarball.
        work = lambda: report.make(plan.experiment, plan.content)
        templates = [name(str(path)) for path in report.sources]
        watch("report", work, lambda: [*hash_code(*report.code), *templates])
"""
EVERY_KIND = """
experiment: watched
datasets: [blobs]
models: [mine]
seeds: [0]
epochs: 1
samples: 4
features: [classifier, inception]
samplers: [gmm]
fid_weights: {weights}
dataset_settings: {{blobs: {{source: blobs.npy}}}}
model_settings:
  mine: {{penalty: "mine.py:pull", network: conv}}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_every_file_whose_functions_a_job_calls_is_in_its_key(tmp_path, weights):
    np.save(tmp_path / "blobs.npy", blobs(12))
    (tmp_path / "all.yaml").write_text(EVERY_KIND.format(weights=weights))
    (tmp_path / "others.yaml").write_text("models: [rs_h1, wae_mmd, aae, vae, avb, gan, wgan]")
    (tmp_path / "mine.py").write_text("import helper\ndef pull(z): return helper.size(z)")
    (tmp_path / "helper.py").write_text("def size(z): return z.square().mean()")
    shutil.copytree(PACKAGE / "template/paper", tmp_path / "paper")
    output = run(sys.executable, "-c", WATCH, cwd=tmp_path)
    jobs = [json.loads(line[8:]) for line in output.splitlines() if line.startswith("WATCHED ")]
    assert {"data", "train", "samples", "features", "score", "report"} <= {job[0] for job in jobs}
    assert any("helper.py" in called for *_, called in jobs)
    for rule, hashed, called in jobs:
        if rule == "train":  # It hashes its images with this module, for its record.
            hashed.append("rsvae/util/pixels.py")
        if rule != "inception_weights":  # Its output is a copy of a file that is hashed itself.
            assert {name for name in called if not name.startswith(NOT_HASHED)} <= {*hashed}, rule
