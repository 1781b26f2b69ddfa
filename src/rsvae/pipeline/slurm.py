"""Mends three things in Snakemake's Slurm plugin (2.8), which has no option for them.

It waits for ever for a job that was preempted or that Slurm has forgotten, it refuses GPU types
with a hyphen, and it asks for a GPU twice when the user gives a `gres`.
"""

import shlex
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import snakemake_executor_plugin_slurm as plugin

# In a row. A job that Slurm requeues, or that its database has yet to list, shows up before that.
POLLS_UNTIL_LOST = {"PREEMPTED": 2, None: 3}


def patch_plugin() -> None:
    query, check = plugin.query_job_status, plugin.Executor.check_active_jobs
    watched: dict[str, Any] = {}
    polls = Counter[str]()

    async def check_active_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        watched.clear()
        watched.update({info.external_jobid: info.job for info in active_jobs})
        async for info in check(executor, active_jobs):
            yield info
        if any(polls[number] for number in watched):  # The plugin would wait longer each time.
            settings = executor.workflow.executor_settings
            executor.next_seconds_between_status_checks = settings.init_seconds_before_status_checks

    async def query_job_status(command: str, logger: Any) -> tuple[Any, Any]:
        states, seconds = await query(command, logger)
        if states is None:  # Slurm did not answer, which says nothing of any job.
            return states, seconds
        for number, job in watched.items():
            state = next(
                (states[n] for n in plugin._status_lookup_ids(number) if n in states), None
            )
            polls[number] = polls[number] + 1 if state in POLLS_UNTIL_LOST else 0
            if polls[number] >= POLLS_UNTIL_LOST.get(state, 1):
                logger.warning(f"Slurm job {number} was {(state or 'forgotten').lower()}.")
                states[number] = "FAILED"
                if state and polls[number] == POLLS_UNTIL_LOST[state]:
                    job.attempt -= 1  # No fault of the job's, so it costs no retry.
        return states, seconds

    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.query_job_status = query_job_status
    plugin.set_gres_string = gpu_options


def gpu_options(job: Any) -> str:
    """For sbatch. A `gres` that names a GPU takes the place of the rule's own request."""
    gres, model, count = map(job.resources.get, ("gres", "gpu_model", "gpu"))
    options = [f"--gres={gres}"] if gres else []
    if not any(part.partition(":")[0] == "gpu" for part in str(gres).split(",")):
        if model:
            options.append(f"--gpus={model}:{count or 1}")
        elif count:
            options.append(f"--gpus={count}")
    return "".join(f" {shlex.quote(option)}" for option in options)
