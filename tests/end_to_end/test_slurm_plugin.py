"""The patches of Snakemake's Slurm plugin, on a toy workflow whose jobs each write one file.

A cluster without an accounting database has no submit limits, no sacct and no `--clusters`, so
those tests put stand-ins for Slurm's commands on the PATH. The tests on a real cluster submit
jobs and create a partition, so they run only if RSVAE_TEST_SLURM is set.
"""

import os
import re
import shutil
import signal
import subprocess
import time
import uuid

import pytest
from support import ENVIRONMENT, run

CLUSTER = pytest.mark.skipif(not os.environ.get("RSVAE_TEST_SLURM"), reason="needs a cluster")

SNAKEFILE = """
import snakemake_executor_plugin_slurm as plugin
from rsvae.pipeline import slurm

slurm.patch_plugin()
# The plugin adds ten seconds to the interval after each poll in which no job has finished.
plugin.Executor.next_seconds_between_status_checks = property(lambda _: 0.3, lambda *_: None)

rule all:
    input: expand("{n}.out", n=range(config["jobs"]))

rule job:
    output: "{n}.out"
    resources: mem_mb=100, runtime=5
    shell: "touch {output}"
"""
LIMIT = """
    echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
    echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy \
(job submit limit, user's size and/or time limits)" >&2
    exit 1
"""
# The stand-in keeps a line ID|STATE for each job in the file `queue`, and does the job at once.
SUBMIT = """
    [[ "$*" =~ wildcards_([0-9]+) ]] && touch "${BASH_REMATCH[1]}.out"
    id=$(($(wc -l <queue) + 1))
    echo "$id|RUNNING" >>queue
"""
LIST_AND_FINISH = 'cat queue; [[ "$*" == *--user* ]] || sed -i s/RUNNING/COMPLETED/ queue'
STAND_INS = {
    "sbatch": f"{SUBMIT} echo $id",
    "squeue": LIST_AND_FINISH,
    "scancel": "",
    "sacct": "exit 1",
    "sacctmgr": "exit 1",
    "sinfo": "echo 'main*'",
    "scontrol": "echo MinJobAge = 300 sec; echo MaxArraySize = 1001",
}


class Workflow:
    """Snakemake on the toy workflow. Each of `commands` is a shell script that hides Slurm's."""

    def __init__(self, folder, commands, *options, jobs=1, env=None):
        self.folder = folder
        (folder / "Snakefile").write_text(SNAKEFILE)
        (folder / "queue").touch()
        for name, script in commands.items():
            record = f'echo "$*" >>{name}.calls'
            (folder / name).write_text(f"#!/bin/bash\nexec 9>lock; flock 9\n{record}\n{script}")
            (folder / name).chmod(0o755)
        command = (
            "snakemake --executor slurm --jobs 8 --scheduler greedy --latency-wait 1 "
            "--slurm-status-command squeue --slurm-init-seconds-before-status-checks 1"
        )
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command.split(), "--config", f"jobs={jobs}", *options],
                cwd=folder,
                env=ENVIRONMENT | {"PATH": f"{folder}:{ENVIRONMENT['PATH']}"} | (env or {}),
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def submitted(self):
        return re.findall(r"with SLURM jobid (\d+)", self.log)

    def calls(self, command):
        file = self.folder / f"{command}.calls"
        return file.read_text().splitlines() if file.exists() else []

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.1)

    def succeeds(self):
        return self.process.wait(300) == 0


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Workflow(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for workflow in started:
        workflow.process.send_signal(signal.SIGINT)  # If it still runs, it cancels its jobs.
        workflow.process.wait(60)


def test_a_submit_limit_costs_no_attempts(start):
    sbatch = f"if (($(grep -c RUNNING queue) >= 2)); then {LIMIT} fi; {SUBMIT} echo $id"
    # No job finishes until a submission has been refused.
    squeue = f"if (($(wc -l <sbatch.calls) > 2)); then {LIST_AND_FINISH}; else cat queue; fi"
    workflow = start(STAND_INS | {"sbatch": sbatch, "squeue": squeue}, "--retries=0", jobs=5)
    assert workflow.succeeds(), workflow.log
    assert len(workflow.submitted) == 5 < len(workflow.calls("sbatch"))
    assert workflow.log.count("no more jobs for now") == 1


@pytest.mark.parametrize(
    ("sbatch", "calls"),
    [(LIMIT, 2), (LIMIT.replace("MaxSubmitJobPerUser", "MaxWallDurationPerJob"), 1)],
    ids=["a submit limit of zero", "a time limit"],
)
def test_a_refusal_that_waiting_cannot_lift_is_an_error(start, sbatch, calls):
    workflow = start(STAND_INS | {"sbatch": sbatch})
    assert not workflow.succeeds()
    assert "Job violates accounting/QOS policy" in workflow.log
    assert len(workflow.calls("sbatch")) == calls


def test_an_interrupt_at_the_limit_leaves_no_job_behind(start):
    # Cancelling the first job makes room for the ones that wait.
    sbatch = f"if grep -q RUNNING queue; then {LIMIT} fi; {SUBMIT} echo $id"
    scancel = "sed -i s/RUNNING/CANCELLED/ queue"
    commands = {"sbatch": sbatch, "squeue": "cat queue", "scancel": scancel}
    workflow = start(STAND_INS | commands, jobs=6)
    workflow.wait_until(lambda: "no more jobs for now" in workflow.log and workflow.submitted)
    workflow.process.send_signal(signal.SIGINT)
    assert not workflow.succeeds()
    assert (workflow.folder / "queue").read_text() == "1|CANCELLED\n"


def test_a_job_on_another_cluster_is_found_and_is_cancelled_before_its_retry(start):
    # Job 1 is never listed, and job 2 only with --clusters.
    squeue = '[[ "$*" == *--clusters=all* ]] && printf "CLUSTER: other\\n2|COMPLETED\\n"; true'
    sbatch = f'{SUBMIT} ((id == 1)) || [ -e scancel.calls ] && echo "$id;other"'
    workflow = start(STAND_INS | {"sbatch": sbatch, "squeue": squeue}, "--retries=1")
    assert workflow.succeeds(), workflow.log
    (name,) = re.findall(r"SLURM run ID: (\S+)", workflow.log)
    assert workflow.calls("scancel") == [f"--name={name} --clusters=all 1"]
    assert workflow.submitted == ["1", "2"]


def test_cancelled_by_a_user_counts_as_cancelled(start):
    commands = STAND_INS | {"sacct": '[[ "$*" == *JobIdRaw* ]] && echo "1|CANCELLED by 1000"'}
    workflow = start(commands, "--slurm-status-command=sacct")
    assert not workflow.succeeds()
    assert "SLURM status is: 'CANCELLED'" in workflow.log


@pytest.fixture
def hidden_partition():
    """A new one, whose jobs neither preempt others nor are preempted. It starts no job yet."""
    name = f"hidden-{uuid.uuid4().hex[:8]}"
    options = "Nodes=ALL", "Hidden=YES", "State=DOWN", "PreemptMode=OFF"
    run("scontrol", "create", f"PartitionName={name}", *options)
    yield name
    run("scancel", f"--partition={name}")
    while run("squeue", "--noheader", f"--partition={name}"):
        time.sleep(0.2)
    run("scontrol", "delete", f"PartitionName={name}")


@CLUSTER
def test_jobs_in_a_hidden_partition_run_once_under_a_submit_limit(hidden_partition, start):
    # Root sees hidden partitions. The capability lets the other user read the cluster's folder.
    as_user = "setpriv --reuid=65534 --inh-caps=+dac_override --ambient-caps=+dac_override"
    squeue, sbatch = shutil.which("squeue"), shutil.which("sbatch")
    queued = f"{squeue} --noheader --partition={hidden_partition}"
    commands = {
        "squeue": f'exec {as_user} {squeue} "$@"',
        "sbatch": f'if [ -n "$({queued})" ]; then {LIMIT} fi; exec {sbatch} "$@"',
    }
    resources = "--default-resources", f"slurm_partition={hidden_partition}"
    workflow = start(commands, "--retries=0", *resources, jobs=2, env={"SQUEUE_PARTITION": "main"})

    # More polls than it takes to give up a job that is not listed.
    workflow.wait_until(lambda: sum("--name" in call for call in workflow.calls("squeue")) > 4)
    listing = f"{as_user} {squeue} --noheader --format=%i"
    assert workflow.submitted[0] not in run(*listing.split()).split()
    run("scontrol", "update", f"PartitionName={hidden_partition}", "State=UP")

    assert workflow.succeeds(), workflow.log
    assert run(*queued.split(), "--states=all", "--format=%T").split() == ["COMPLETED"] * 2
    assert len(workflow.calls("sbatch")) > 2


@CLUSTER
def test_an_interrupt_cancels_the_workflows_jobs_and_no_others(hidden_partition, start):
    partition = f"--partition={hidden_partition}"
    run("sbatch", partition, "--output=/dev/null", "--wrap=true", cwd="/")
    workflow = start({}, "--default-resources", f"slurm_partition={hidden_partition}", jobs=2)
    workflow.wait_until(lambda: len(workflow.submitted) == 2)
    workflow.process.send_signal(signal.SIGINT)
    assert not workflow.succeeds()
    states = run("squeue", partition, "--noheader", "--states=all", "--sort=i", "--format=%T")
    assert states.split() == ["PENDING", "CANCELLED", "CANCELLED"]
