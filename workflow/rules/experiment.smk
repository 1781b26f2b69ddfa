needs = plan.resources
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
    sampler=r"[a-z]+",
    seed=r"\d+",


rule fetch:
    """Every dataset and weight file, for a cluster whose nodes have no internet."""
    input:
        plan.downloads(),


include: "data.smk"
include: "training.smk"
include: "scores.smk"
include: "report.smk"
include: "reference.smk"
