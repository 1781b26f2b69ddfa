rule check:
    """Prove the GPU against the CPU. Every job that may use one comes after this."""
    input:
        paths.experiment(),
    output:
        plan.proof(),
    log:
        paths.log("check"),
    retries: 1
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        mem_mb=8000,
        runtime=20,
    shell:
        "rsvae step check 2>&1 | tee {log:q} {output:q}"


# Snakemake deletes outputs before a job starts. A run's checkpoints and versions are no outputs.
rule train:
    input:
        plan.inputs(paths.record(RUN)),
    output:
        **paths.trained(RUN),
    log:
        paths.log(f"train/{RUN}"),
    group:
        "run"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        mem_mb=needs.with_images,
        runtime=needs.training_minutes,
    shell:
        step("train")


rule samples:
    input:
        plan.inputs(paths.samples(RUN)),
    output:
        **paths.sampled(RUN),
    log:
        paths.log(f"samples/{RUN}"),
    group:
        "run"
    conda:
        ENV
    resources:
        local_jobs=0,
        mem_mb=needs.with_features,
        runtime=needs.few_minutes,
    shell:
        step("samples")


rule sampler:
    input:
        plan.inputs(paths.samples(RUN, "{sampler}")),
    output:
        **paths.drawn(RUN, "{sampler}"),
    log:
        paths.log(f"samples/{RUN}_{{sampler}}"),
    group:
        "run"
    conda:
        ENV
    resources:
        local_jobs=0,
        mem_mb=needs.with_features,
        runtime=needs.few_minutes,
    shell:
        step("samples")
