# On a cluster, the jobs of the group "run" are one submission, in which they take turns.


rule check:
    """Check that the GPU's results match the CPU's, before any job that may use a GPU."""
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


# Snakemake deletes a job's outputs before it starts, so the checkpoints are not outputs.
rule train:
    input:
        images=output_of("data", "train.npy"),
        test_images=output_of("data", "test.npy"),
        summary=output_of("data", "summary.json"),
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
        "run"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        turn=1,
        mem_mb=needs.memory_for_images,
        runtime=needs.training_minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --images {input.images:q} --test-images {input.test_images:q}"
        " --summary {input.summary:q} --file={input.authors_weights:q}"
        " --weights {output.weights:q} --trace {output.trace:q} --record {output.record:q}"
        " 2>&1 | tee {log:q}"


rule submission:
    """Take the place of `train` for a trained run, so that its other jobs are one submission."""
    output:
        temp(touch("<logs>/submission/<run>.started")),
    group:
        "run"
    resources:
        local_jobs=0,
        turn=1,
        runtime=0,


rule samples:
    input:
        weights=output_of("train", "weights.safetensors"),
        images=output_of("data", "train.npy"),
        after=plan.prerequisites,
    output:
        samples="<trained>/samples/{sampler}/{key}/samples.npy",
    log:
        "<logs>/samples/<run>/{sampler}-{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("samples"),
    group:
        "run"
    conda:
        ENV
    resources:
        local_jobs=0,
        turn=1,
        mem_mb=needs.memory_for_features,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --weights {input.weights:q} --images {input.images:q}"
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
        "run"
    conda:
        ENV
    resources:
        local_jobs=0,
        turn=1,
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
