# Radon-Sobolev auto-encoders, from the download to the PDF:
# images -> run -> samples -> features -> scores -> figures and tables -> paper
#
# The rules say where a step runs. rsvae.pipeline.steps says what it reads and calls.

import atexit
import sys

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from rsvae.base.errors import InputError
from rsvae.experiment.paths import REFERENCE
from rsvae.pipeline import slurm
from rsvae.pipeline.plan import Plan
from rsvae.pipeline.shell import prefix, step
from rsvae.studies import STUDIES

min_version("9.27")


given = workflow.config_settings
try:
    plan = Plan(
        given.configfiles,
        given.config_args,
        in_a_job=not workflow.is_main_process,
        on_a_cluster=lambda: workflow.non_local_exec,
    )
except InputError as error:
    sys.exit(f"error in the config: {error}")


configfile: "config.yaml"


report: "workflow/report/workflow.rst"


paths, needs = plan.paths, plan.resources
RUN = "{dataset}/{model}/seed{seed}"
# Snakemake would take braces in the folder's path for wildcards.
ENV = f"{workflow.basedir}/envs/rsvae.yaml".replace("{", "{{").replace("}", "}}")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

shell.prefix(prefix(plan.config, conda=IN_CONDA))
slurm.mend()
if plan.in_a_job:
    # Snakemake does not hand the profile's limit on, and a submission's steps would run at once.
    workflow.register_resource("gpu", 1)
atexit.register(plan.announce)  # A dry run has no `onstart`.


onstart:
    plan.announce()
    shell.prefix(prefix(plan.config, conda=IN_CONDA, preloaded=not plan.in_a_job))


wildcard_constraints:
    dataset="|".join(plan.config.datasets),
    model="|".join(plan.config.models),
    extractor=r"\w+",
    seed=r"\d+",


rule all:
    """The paper, and a page to browse the results."""
    input:
        paths.product("paper.pdf"),
        paths.product("index.html"),
        plan.description(),


rule fetch:
    """Every dataset and weight file, for a cluster whose nodes have no internet."""
    input:
        plan.downloads(),


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/scores.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/reference.smk"
