# Radon-Sobolev auto-encoders, from the download to the PDF:
# images -> run -> samples -> features -> scores -> figures and tables -> paper
#
# Up to the scores, each job writes into a folder that is named by its {key}: a hash of its
# settings, its code and its inputs' keys. After a change that folder is missing, so the job runs.

import os
import sys

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

min_version("9.27")

if not workflow.is_main_process:  # A cluster job uses the code as it was when snakemake started.
    sys.path.insert(0, os.environ["RSVAE_SNAPSHOT"])

from rsvae.pipeline import reference, slurm
from rsvae.pipeline.rules import Rules, refusals, shell_prefix, start

plan = start(workflow)


envvars:
    "RSVAE_SNAPSHOT",


configfile: "config.yaml"


report: "workflow/report/workflow.rst"


pathvars:
    results=str(plan.paths.root),
    logs="<results>/logs",
    # With `score_epochs`, {stage} is /epochN for the weights after epoch N. Otherwise it is empty.
    run=r"{dataset,[^/]+}/{model,[^/]+}/seed{seed,\d+}{stage,(?:/epoch\d+)?}",
    # The version of a run that later jobs read. Their folders are inside it.
    trained="<results>/runs/<run>/versions/{version,[^/]+}",


paths = plan.paths
# Snakemake would take braces in the folder's path for wildcards.
ENV = f"{workflow.basedir}/envs/rsvae.yaml".replace("{", "{{").replace("}", "}}")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

shell.prefix(shell_prefix(conda=IN_CONDA))
slurm.patch_plugin()

# Snakemake's default target is the first rule of this file.
if not isinstance(plan, Rules):  # `experiment: reference` redraws the published results.
    experiment = plan
    # These rules declare no output, so Snakemake deletes none of the published files.
    for target in reference.targets(experiment):

        rule:
            name:
                target
            log:
                "<results>.log",
            localrule: True
            conda:
                ENV
            params:
                target=target,
            shell:
                "rsvae step reference --target {params.target:q} >{log:q} 2>&1"

else:
    experiment, needs = plan.experiment, plan.resources
    output_of, unfinished = plan.output_of, plan.unfinished

    wildcard_constraints:
        dataset="[^/]+",
        model="[^/]+",
        extractor="[^/]+",
        sampler="[^/]+",

    onstart:
        plan.on_start()
        # Starting the fork server takes about as long as the imports of three jobs.
        shell.prefix(shell_prefix(conda=IN_CONDA, fork_server=len(workflow.dag) > 3))

    rule all:
        """The paper, and a page to browse the results."""
        input:
            "<results>/paper.pdf",
            "<results>/index.html",

    include: "workflow/rules/data.smk"
    include: "workflow/rules/training.smk"
    include: "workflow/rules/scores.smk"
    include: "workflow/rules/report.smk"
    include: "workflow/rules/reference.smk"


for target, refusal in refusals(experiment, {rule.name for rule in workflow.rules}).items():

    rule:
        name:
            target
        input:
            refusal,
