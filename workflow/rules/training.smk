# Snakemake deletes outputs before a job starts. A run's checkpoints and versions are no outputs.
rule train:
    input:
        plan.inputs(paths.record(RUN)),
    output:
        **paths.trained(RUN),
    log:
        paths.log(f"train/{RUN}"),
    benchmark:
        paths.log(f"train/{RUN}", ".tsv")
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, input, attempt: int(4000 + 2 * input.size_mb) * attempt,
        runtime=lambda job, input, attempt: plan.training_minutes(job, input.size_mb, attempt),
    shell:
        step("train")


rule samples:
    input:
        plan.inputs(paths.samples(RUN)),
    output:
        **paths.sampled(RUN),
    log:
        paths.log(f"samples/{RUN}"),
    localrule: True
    conda:
        ENV
    shell:
        step("samples")
