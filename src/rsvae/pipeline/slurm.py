"""Patches for faults of Snakemake's Slurm plugin (2.8) that none of its options avoids."""

import os
import re
import shlex
import subprocess
import threading
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import snakemake_executor_plugin_slurm as plugin

# The errors of sbatch that go away without the user's help: a limit on submitted jobs, a full
# queue (MaxJobCount), and a controller that is restarting.
TEMPORARY_REFUSAL = re.compile(
    r"(Max|Grp)SubmitJob|Resource temporarily unavailable"
    r"|Unable to contact slurm controller \(connect failure\)"
)
PER_USER_LIMIT = re.compile(r"QOSMaxSubmitJobPerUserLimit|AssocMaxSubmitJobLimit")
# After how many polls in a row a job is given up, if it is preempted or not listed (None). Until
# then Slurm may requeue it, or its accounting database may catch up.
MAX_POLLS = {"PREEMPTED": 2, None: 3}

# The clusters, apart from the default one, that jobs were submitted to.
_other_clusters: set[str] = set()


def patch_plugin() -> None:
    """Apply the patches. Call it from the Snakefile, before Snakemake creates its executor."""
    # A user's default filters, such as SQUEUE_PARTITION, would hide live jobs.
    for name in [name for name in os.environ if name.startswith(("SQUEUE_", "SCANCEL_"))]:
        del os.environ[name]
    _patch_submission()
    _patch_polling()
    plugin.set_gres_string = gpu_options


def gpu_options(job: Any) -> str:
    """Return the options of sbatch that request a job's GPUs.

    The plugin's own version refuses GPU types with a hyphen, and requests a GPU twice if the user
    sets `gres`. Here, a `gres` that names a GPU replaces the rule's own request.
    """
    gres, model, count = map(job.resources.get, ("gres", "gpu_model", "gpu"))
    options = [f"--gres={gres}"] if gres else []
    if not any(part.partition(":")[0] == "gpu" for part in str(gres).split(",")):
        if model:
            options.append(f"--gpus={model}:{count or 1}")
        elif count:
            options.append(f"--gpus={count}")
    return "".join(f" {shlex.quote(option)}" for option in options)


def _patch_submission() -> None:
    """Wait and submit again after a temporary refusal, which the plugin counts as a failed job."""
    plugin_report = plugin.Executor._report_job_error_threadsafe
    plugin_job_id = plugin.validate_or_get_slurm_job_id
    cancelled, logged, refusals_with_no_jobs = threading.Event(), set(), Counter[Any]()

    def job_id_and_cluster(job_id: str, output: str) -> Any:
        # sbatch prints ID;CLUSTER whether a resource, `-M` or SBATCH_CLUSTERS chose the cluster.
        _other_clusters.update(re.findall(r"^\d+;(\S+)", output, re.MULTILINE))
        return plugin_job_id(job_id, output)

    def report_error(executor: Any, info: Any, message: str) -> None:
        refusal = TEMPORARY_REFUSAL.search(message.partition("sbatch call:")[0])
        # A limit that refuses a user with no jobs is 0, as for a closed account. One such refusal
        # is not enough to tell, since the last job may have ended just after it.
        is_zero = PER_USER_LIMIT.search(message) and _has_no_jobs()
        refusals_with_no_jobs[info.job] = refusals_with_no_jobs[info.job] + 1 if is_zero else 0
        if not refusal or refusals_with_no_jobs[info.job] > 1:
            plugin_report(executor, info, message)
            return
        if refusal[0] not in logged:
            logged.add(refusal[0])
            executor.logger.warning(f"Slurm accepts no more jobs for now ({refusal[0]}). Waiting.")
        # This blocks one of the plugin's two submitting threads, so the other jobs wait too.
        if not cancelled.wait(_poll_seconds(executor)):
            executor._job_submission_executor.submit(executor.run_job, info.job)

    def cancel(executor: Any) -> None:
        # The plugin would go on to submit the waiting jobs, and miss those that it is polling.
        cancelled.set()
        executor._job_submission_executor.shutdown(cancel_futures=True)
        _scancel(executor)
        executor.shutdown()

    plugin.validate_or_get_slurm_job_id = job_id_and_cluster
    plugin.Executor._report_job_error_threadsafe = report_error
    plugin.Executor.cancel = cancel


def _patch_polling() -> None:
    """Poll every partition and cluster, and report cancelled, preempted and lost jobs as failed.

    The plugin would wait for all of these for ever.
    """
    plugin_query, plugin_check = plugin.query_job_status, plugin.Executor.check_active_jobs
    polls = Counter[str]()

    async def check_active_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        async def query(command: str, logger: Any) -> tuple[Any, Any]:
            if command.startswith("squeue"):
                command += " " + shlex.join(["--all", *_cluster_options()])
            states, seconds = await plugin_query(command, logger)
            if states is not None:  # None means that Slurm did not answer.
                # sacct gives states such as "CANCELLED by 1000".
                states = {job_id: state.partition(" ")[0] for job_id, state in states.items()}
                for info in active_jobs:
                    if _give_up_if_lost(executor, info, states, polls):
                        states[info.external_jobid] = "FAILED"
            return states, seconds

        plugin.query_job_status = query
        async for info in plugin_check(executor, active_jobs):
            yield info
        if any(polls[info.external_jobid] for info in active_jobs):
            # The plugin lengthens the interval after each poll in which no job finished.
            executor.next_seconds_between_status_checks = _poll_seconds(executor)

    plugin.Executor.check_active_jobs = check_active_jobs


def _give_up_if_lost(executor: Any, info: Any, states: dict[str, str], polls: Counter[str]) -> bool:
    """Cancel the job and return True if it was preempted or not listed in MAX_POLLS polls."""
    job_id = info.external_jobid
    state = next((states[key] for key in plugin._status_lookup_ids(job_id) if key in states), None)
    polls[job_id] = polls[job_id] + 1 if state in MAX_POLLS else 0
    if polls[job_id] < MAX_POLLS.get(state, 1):
        return False
    executor.logger.warning(f"Slurm job {job_id} was {(state or 'forgotten').lower()}.")
    _scancel(executor, job_id)  # If it is alive after all, it must not run beside its retry.
    if state == "PREEMPTED" and polls[job_id] == MAX_POLLS[state]:
        info.job.attempt -= 1  # Snakemake adds 1, so a preemption costs no retry.
    return True


def _scancel(executor: Any, *job_ids: str) -> None:
    """Cancel those jobs, or else all of this workflow's, which share one name.

    The name also protects a job that has the same number on another cluster.
    """
    command = ["scancel", f"--name={executor.run_uuid}", *_cluster_options(), *job_ids]
    subprocess.run(command, check=False)  # It fails for a job that Slurm has forgotten.


def _has_no_jobs() -> bool:
    """Return whether Slurm confirms that this user has no pending or running job."""
    command = ["squeue", "--all", "--noheader", "--format=%i", f"--user={os.getuid()}"]
    queue = subprocess.run([*command, *_cluster_options()], capture_output=True, text=True)
    return queue.returncode == 0 and not re.search(r"^\d", queue.stdout, re.MULTILINE)


def _cluster_options() -> list[str]:
    """Return `--clusters` only if a job is on another cluster, as it needs a Slurm database."""
    return ["--clusters=all"] if _other_clusters else []


def _poll_seconds(executor: Any) -> float:
    return float(executor.workflow.executor_settings.init_seconds_before_status_checks)
