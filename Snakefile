# Radon-Sobolev auto-encoders, from the download to the PDF:
# images -> run -> samples -> features -> scores -> figures and tables -> paper
#
# The rules say where a step runs. rsvae.pipeline.steps says what it reads and calls.

import atexit
import sys

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from rsvae.util.errors import InputError
from rsvae.config.schema import load
from rsvae.config.paths import REFERENCE
from rsvae.pipeline import reference
from rsvae.pipeline import slurm
from rsvae.pipeline.plan import Plan, refusals
from rsvae.pipeline.shell import prefix, step
from rsvae.studies import STUDIES

min_version("9.27")


given = workflow.config_settings
try:
    # Read again, as Snakemake drops a repeated key and turns a name like 2027_01 into a number.
    checked = load(*given.configfiles, base=Path("config.yaml"), texts=given.config_args)
    if checked.is_published:
        experiment = reference.experiment(checked)
    else:
        plan = Plan(
            checked,
            in_a_job=not workflow.is_main_process,
            on_a_cluster=lambda: workflow.non_local_exec,
        )
        experiment = plan.experiment
except InputError as error:
    sys.exit(f"error in the config: {error}")


configfile: "config.yaml"


report: "workflow/report/workflow.rst"


paths = experiment.paths
RUN = "{dataset}/{model}/seed{seed}"
# Snakemake would take braces in the folder's path for wildcards.
ENV = f"{workflow.basedir}/envs/rsvae.yaml".replace("{", "{{").replace("}", "}}")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

shell.prefix(prefix(checked, conda=IN_CONDA))
slurm.patch_plugin()

# Snakemake takes its default target from this file alone: it is the first rule.
if checked.is_published:
    # No rule declares an output, so Snakemake deletes nothing there.
    for target in reference.targets(experiment):

        rule:
            name:
                target
            log:
                REFERENCE.with_suffix(".log"),
            localrule: True
            conda:
                ENV
            params:
                target=target,
            shell:
                "rsvae step reference --target {params.target:q} >{log:q} 2>&1"

else:

    rule all:
        """The paper, and a page to browse the results."""
        input:
            paths.product("paper.pdf"),
            paths.product("index.html"),
            plan.description(),

    include: "workflow/rules/experiment.smk"


for target, refusal in refusals(experiment).items():

    rule:
        name:
            target
        input:
            refusal,
