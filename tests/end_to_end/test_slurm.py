"""The profile on a real Slurm. That submits jobs, so it runs only if RSVAE_TEST_SLURM is set.

The cluster needs a partition `urgent` whose jobs cancel others, as .ci/run sets up.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from support import ENVIRONMENT, blobs, run

from rsvae.pipeline.slurm import gpu_options

CLUSTER = pytest.mark.skipif(not os.environ.get("RSVAE_TEST_SLURM"), reason="needs a cluster")

# Each of the first two attempts stalls in its fourth epoch, until it is stopped.
PENALTY = """
import os, pathlib, time
from rsvae.distances import radon_sobolev

steps = []

def stalling(codes):
    steps.append(1)
    jobs = pathlib.Path("stalled jobs")
    if len(steps) == 4 and len([*jobs.iterdir()]) < 2:
        (jobs / os.environ["SLURM_JOB_ID"]).mkdir()
        time.sleep(600)
    return radon_sobolev(codes)
"""
# As on a cluster that has forgotten a job by the time that Snakemake asks.
FORGETFUL_SQUEUE = '#!/bin/bash\nset -o pipefail\n{} "$@" | sed /CANCELLED/d'
CONFIG = {
    "datasets": ["blobs"],
    "models": ["stalling"],
    "seeds": [0],
    "epochs": 8,
    "samples": 8,
    "features": ["classifier"],
    "threads": 2,
    "device": "any",  # The cluster's GPUs may be pretend ones.
    "dataset_settings": {"blobs": {"source": "blobs.npy"}},
    "model_settings": {"stalling": {"penalty": "penalty.py:stalling"}},
}


@pytest.mark.parametrize(
    ("resources", "options"),
    [
        ({"gpu": 1}, " --gpus=1"),
        ({"gpu": 0}, ""),
        ({"gpu": 1, "gpu_model": "a100-80gb"}, " --gpus=a100-80gb:1"),
        ({"gpu": 1, "gres": "gpu:v100-sxm2:1"}, " --gres=gpu:v100-sxm2:1"),
        ({"gpu": 1, "gres": "scratch:10G"}, " --gres=scratch:10G --gpus=1"),
        ({"gres": "gpu:1; x"}, " '--gres=gpu:1; x'"),
    ],
)
def test_a_gpu_is_asked_for_once(resources, options):
    assert gpu_options(SimpleNamespace(resources=resources)) == options


@CLUSTER
def test_a_run_is_one_submission_and_resumes_when_preempted_or_forgotten(tmp_path):
    run("rsvae", "init", tmp_path)
    np.save(tmp_path / "blobs.npy", blobs(40))
    (tmp_path / "penalty.py").write_text(PENALTY)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(CONFIG))
    (tmp_path / "squeue").write_text(FORGETFUL_SQUEUE.format(shutil.which("squeue")))
    (tmp_path / "squeue").chmod(0o755)
    profile = tmp_path / "slurm/config.yaml"
    uncommented = re.sub(r"^# (?=set-resources|  )", "", profile.read_text(), flags=re.MULTILINE)
    profile.write_text(
        uncommented.replace(": gpu\n", ": main\n").replace("gpu_model: a100-80gb", "gres: 'gpu:1'")
    )
    log, stalled = tmp_path / "snakemake.log", tmp_path / "stalled jobs"
    stalled.mkdir()
    command = "snakemake --cores 8 --profile slurm scores --configfile tiny.yaml"
    command += " --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
    environment = ENVIRONMENT | {"PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}"}
    with log.open("w") as output:
        workflow = subprocess.Popen(
            command.split(), cwd=tmp_path, env=environment, stdout=output, stderr=output
        )

    def stalled_job(count):
        deadline = time.monotonic() + 600
        while len([*stalled.iterdir()]) < count:
            assert workflow.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        return max((job.name for job in stalled.iterdir()), key=int)

    try:
        stalled_job(1)
        status = run("rsvae", "status", cwd=tmp_path)
        # The later attempts must run the code and the config of the start.
        (tmp_path / "penalty.py").write_text("def stalling(codes): raise SystemExit(1)")
        (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(CONFIG | {"epochs": 1}))
        run(
            "sbatch",
            "--partition=urgent",
            "--exclusive",
            "--output=/dev/null",
            "--wrap=true",
            cwd="/",
        )
        run("scancel", stalled_job(2))
        assert workflow.wait(600) == 0, log.read_text()
    finally:
        workflow.send_signal(signal.SIGINT)  # If it still runs, it cancels its jobs.

    (tmp_path / "penalty.py").write_text(PENALTY)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(CONFIG))
    assert "1/8" in status
    fields = "State:|,tres-per-node:|,tres-per-job:|,MinMemory:"
    numbers = ",".join(re.findall(r"with SLURM jobid (\d+)", log.read_text()))
    queue = run(
        "squeue",
        "--noheader",
        "--states=all",
        "--sort=i",
        f"--jobs={numbers}",
        f"--Format={fields}",
    )
    jobs = [line.split("|") for line in queue.splitlines()]
    # The check, the real images, and three tries of the run.
    assert [job[0] for job in jobs] == [
        "COMPLETED",
        "COMPLETED",
        "PREEMPTED",
        "CANCELLED",
        "COMPLETED",
    ]
    assert all("gpu" in job[1] and "gpu" not in job[2] for job in jobs)
    assert [job[3] for job in jobs[2:]] == ["4000M", "4000M", "8000M"]
    # SIGTERM wrote the third epoch of each try, long before the next checkpoint was due.
    results = tmp_path / "results/full"
    (training_log,) = results.glob("logs/train/blobs/stalling/seed0/*.log")
    assert "resuming after epoch 6" in training_log.read_text()
    assert json.loads((results / "runs/blobs/stalling/seed0/run.json").read_text())["threads"] == 2
    assert "Jobs will use the CPU" in (results / "logs/check.log").read_text()
    assert "1 of 1 runs scored" in run("rsvae", "status", cwd=tmp_path)

    def submissions(*changes):
        output = run(*command.split(), "--config", "seeds=0", *changes, cwd=tmp_path)
        return len(re.findall(r"with SLURM jobid (\d+)", output))

    # The check, and one submission for the two new samplers of the trained run.
    assert submissions("samplers=[gmm, reconstruction]") == 2
    assert submissions() == 0


# Stands for NVIDIA's control program, and notes each start and stop of a daemon.
MPS_CONTROL = """#!/bin/bash
[ "$1" = -d ] && command=start || read command
[ $command != get_server_list ] && echo $command $SLURM_JOB_ID >> {log}
"""


@CLUSTER
def test_eight_dense_runs_share_one_submission_one_gpu_and_one_mps_daemon(tmp_path):
    run("rsvae", "init", tmp_path)
    np.save(tmp_path / "blobs.npy", blobs(40))
    dense = {"blobs": {"source": "blobs.npy", "network": "dense"}}
    changes = {"models": ["rs"], "seeds": [*range(8)], "threads": 1, "dataset_settings": dense}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(CONFIG | changes | {"epochs": 1}))
    control = tmp_path / "nvidia-cuda-mps-control"
    control.write_text(MPS_CONTROL.format(log=tmp_path / "mps.log"))
    control.chmod(0o755)
    targets = [f"results/full/runs/blobs/rs/seed{seed}/run.json" for seed in range(8)]
    options = "--cores 8 --profile slurm --configfile tiny.yaml --seconds-between-status-checks 1"
    options += " --slurm-init-seconds-before-status-checks 1"
    path = {"PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}"}
    output = run("snakemake", *targets, *options.split(), cwd=tmp_path, env=path)

    check, runs = re.findall(r"with SLURM jobid (\d+)", output)
    fields = "tres-per-job:|,NumCPUs:|,MinMemory:|,TimeLimit:"
    queue = run("squeue", "--noheader", "--states=all", f"--jobs={runs}", f"--Format={fields}")
    # The runs train side by side: eight times the cores and memory of one, in the time of one.
    assert queue.strip().split("|") == ["gres:gpu:1", "8", "32000M", "11:00"]
    assert all((tmp_path / target).exists() for target in targets)
    daemons = (tmp_path / "mps.log").read_text().splitlines()
    assert daemons == [f"{act} {job}" for job in (check, runs) for act in ("start", "quit")]
