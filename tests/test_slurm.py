"""The profile on a real Slurm. It submits jobs, so it runs only if RSVAE_TEST_SLURM is set."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import yaml
from support import ENVIRONMENT, blobs, run

pytestmark = pytest.mark.skipif(not os.environ.get("RSVAE_TEST_SLURM"), reason="needs a cluster")

# The first attempt stalls after its first checkpoint, until it is cancelled.
PENALTY = """
import os, pathlib, time
from rsvae.distances import radon_sobolev

def stalling(codes):
    job = pathlib.Path("stalled job")
    if not job.exists() and any(pathlib.Path("results").rglob("*-1.safetensors")):
        job.write_text(os.environ["SLURM_JOB_ID"])
        time.sleep(300)
    return radon_sobolev(codes)
"""
CONFIG = {
    "datasets": ["blobs"],
    "models": ["stalling"],
    "seeds": [0],
    "epochs": 5,
    "threads": 2,
    "device": "any",  # The cluster's GPUs may be pretend ones.
    "dataset_settings": {"blobs": {"source": "blobs.npy"}},
    "model_settings": {"stalling": {"penalty": "penalty.py:stalling"}},
}


def test_a_cancelled_gpu_job_is_retried_with_more_and_resumes(tmp_path):
    run("rsvae", "init", tmp_path)
    np.save(tmp_path / "blobs.npy", blobs(40))
    (tmp_path / "penalty.py").write_text(PENALTY)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(CONFIG))
    weights = "results/full/runs/blobs/stalling/seed0/weights.safetensors"
    command = f"snakemake --cores 8 --profile slurm {weights} --configfile tiny.yaml"
    command += " --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2"
    log, stalled = tmp_path / "snakemake.log", tmp_path / "stalled job"
    with log.open("w") as output:
        workflow = subprocess.Popen(
            command.split(), cwd=tmp_path, env=ENVIRONMENT, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 300
        while not (stalled.exists() and stalled.read_text()):
            assert workflow.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        status = run("rsvae", "status", cwd=tmp_path)
        run("scancel", stalled.read_text())
        assert workflow.wait(300) == 0, log.read_text()
    finally:
        workflow.send_signal(signal.SIGINT)  # If it still runs, it cancels its jobs.

    assert "1/5" in status
    fields = "WorkDir:|,State:|,tres-per-job:|,MinMemory:|,TimeLimit:"
    queue = run("squeue", "--noheader", "--states=all", "--sort=i", f"--Format={fields}")
    jobs = [line.split("|")[1:] for line in queue.splitlines() if line.startswith(str(tmp_path))]
    assert [job[0] for job in jobs] == ["CANCELLED", "COMPLETED"]
    assert all("gpu" in job[1] for job in jobs)
    assert [job[2:] for job in jobs] == [["4000M", "11:00"], ["8000M", "22:00"]]
    trained = (tmp_path / "results/full/logs/train/blobs/stalling/seed0.log").read_text()
    assert "resuming after epoch 1" in trained
    assert json.loads((tmp_path / weights).with_name("run.json").read_text())["threads"] == 2
