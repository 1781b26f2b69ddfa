# Radon-Sobolev auto-encoders, from the download to the PDF:
# images -> run -> samples -> features -> scores -> figures and tables -> paper

import sys

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from rsvae.errors import InputError
from rsvae.report.catalogue import REQUIREMENTS, STUDIES
from rsvae.workflow import Plan, code

min_version("9.27")


configfile: "config.yaml"


report: "workflow/report/workflow.rst"


try:
    plan = Plan(config)
except InputError as error:
    sys.exit(f"error in the config: {error}")

ROOT = plan.experiment.root
ENV = f"{workflow.basedir}/envs/rsvae.yaml"
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

shell.prefix(plan.shell_prefix(conda=IN_CONDA))


wildcard_constraints:
    dataset="|".join(plan.config.datasets),
    model="|".join(plan.config.models),
    network="inception|classifier|dinov2",
    seed=r"\d+",


rule all:
    """The paper, and a page to browse the results."""
    input:
        ROOT / "paper.pdf",
        ROOT / "index.html",


rule fetch:
    """Every dataset and weight file, for a cluster whose nodes have no internet."""
    input:
        plan.downloads(),


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/scores.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/reference.smk"
