# On a cluster, a run's jobs are one submission. Runs of the group "run" can share one.


rule check:
    """Check that the GPU's results match the CPU's, before any job that may use a GPU."""
    input:
        plan.always("logs/check.passed"),
    output:
        temp(touch("<logs>/check.passed")),
    log:
        "<logs>/check.log",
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
        "rsvae step check 2>&1 | tee {log:q}"


rule submission:
    """On a cluster, request a run's GPU, and join the run's jobs into one submission."""
    input:
        plan.always("logs/submission/{dataset}/{model}/seed{seed}.started"),
    output:
        temp(touch("<logs>/submission/{dataset}/{model}/seed{seed}.started")),
    group:
        needs.group
    resources:
        gpu=needs.gpus_of_run,
        local_jobs=0,
        slots=1,
        mem_mb=100,
        runtime=0,


# Snakemake deletes a job's outputs before it starts, so the checkpoints are not outputs.
rule train:
    input:
        images=output_of("data", "train.npy"),
        test_images=output_of("data", "test.npy"),
        summary=output_of("data", "summary.json"),
        # Only some runs have these three inputs.
        labels=output_of("data", "labels.npy"),
        test_labels=output_of("data", "test_labels.npy"),
        authors_weights=output_of("authors_weights", "weights.pkl"),
        after=plan.prerequisites,
    output:
        weights="<results>/runs/<run>/versions/{key}/weights.safetensors",
        trace="<results>/runs/<run>/versions/{key}/trace.csv",
        record="<results>/runs/<run>/versions/{key}/run.json",
    log:
        "<logs>/train/<run>/{key}.log",
    wildcard_constraints:
        key=unfinished("train"),
    group:
        needs.group
    conda:
        ENV
    threads: plan.config.threads
    resources:
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_images,
        runtime=needs.training_minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --images {input.images:q} --test-images {input.test_images:q}"
        " --labels={input.labels:q} --test-labels={input.test_labels:q}"
        " --summary {input.summary:q} --file={input.authors_weights:q}"
        " --weights {output.weights:q} --trace {output.trace:q} --record {output.record:q}"
        " 2>&1 | tee {log:q}"


rule samples:
    input:
        weights=output_of("train", "weights.safetensors"),
        images=output_of("data", "train.npy"),
        labels=output_of("data", "labels.npy"),  # Only for a conditional run.
        after=plan.prerequisites,
    output:
        samples="<trained>/samples/{sampler}/{key}/samples.npy",
    log:
        "<logs>/samples/<run>/{sampler}-{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("samples"),
    group:
        needs.group
    conda:
        ENV
    resources:
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_features,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --weights {input.weights:q} --images {input.images:q} --labels={input.labels:q}"
        " --samples {output.samples:q} 2>&1 | tee {log:q}"


rule latents:
    """Encode the images, fit the linear probe, and make the image sheets that figures show."""
    input:
        weights=output_of("train", "weights.safetensors"),
        images=output_of("data", "train.npy"),
        labels=output_of("data", "labels.npy"),
        test_images=output_of("data", "test.npy"),
        test_labels=output_of("data", "test_labels.npy"),
        after=plan.prerequisites,
    output:
        codes="<trained>/latents/{key}/codes.npz",
        training_codes="<trained>/latents/{key}/training_codes.npz",
        sheets="<trained>/latents/{key}/sheets.npz",
        probe="<trained>/latents/{key}/probe.json",
    log:
        "<logs>/latents/<run>/{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("latents"),
    group:
        needs.group
    conda:
        ENV
    resources:
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_features,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --weights {input.weights:q} --images {input.images:q} --labels {input.labels:q}"
        " --test-images {input.test_images:q} --test-labels {input.test_labels:q}"
        " --codes {output.codes:q} --training-codes {output.training_codes:q}"
        " --sheets {output.sheets:q} --probe {output.probe:q} 2>&1 | tee {log:q}"
