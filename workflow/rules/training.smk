RUN = "{dataset}/{model}/seed{seed}"


# Checkpoints are no output, because Snakemake would delete them before a retry.
rule train:
    input:
        images=ROOT / "data/{dataset}/train.npy",
        test_images=ROOT / "data/{dataset}/test.npy",
        code=plan.training_code,
    output:
        weights=ROOT / "runs" / RUN / "weights.safetensors",
        trace=ROOT / "runs" / RUN / "trace.csv",
        record=ROOT / "runs" / RUN / "run.json",
    log:
        ROOT / "logs/train" / f"{RUN}.log",
    benchmark:
        ROOT / "logs/train" / f"{RUN}.tsv"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, input, attempt: int(4000 + 2 * input.size_mb) * attempt,
        runtime=lambda job, input, attempt: plan.training_minutes(job, input.size_mb, attempt),
    params:
        settings=lambda job: plan.settings(job).model_dump_json(),
        run=subpath(output.record, parent=True),
    shell:
        "rsvae step train {params.settings:q} {input.images:q} {input.test_images:q}"
        " {params.run:q} 2>&1 | tee {log:q}"


rule samples:
    input:
        rules.train.output.weights,
        code("models/outputs.py", "data/export.py"),
        record=rules.train.output.record,
        test_images=ROOT / "data/{dataset}/test.npy",
    output:
        samples=ROOT / "runs" / RUN / "samples.npy",
        sheets=ROOT / "runs" / RUN / "sheets.npz",
    log:
        ROOT / "logs/samples" / f"{RUN}.log",
    localrule: True
    conda:
        ENV
    params:
        run=subpath(input.record, parent=True),
        samples=plan.config.samples,
        network=lambda job: plan.settings(job).network,
    shell:
        "rsvae step samples {params.run:q} {input.test_images:q} {params.samples} {wildcards.seed}"
        " {params.network:q} {output.samples:q} {output.sheets:q} 2>&1 | tee {log:q}"
