rule classifier:
    input:
        code("metrics/classifier.py"),
        images=ROOT / "data/{dataset}/train.npy",
        labels=ROOT / "data/{dataset}/labels.npy",
    output:
        weights=ROOT / "networks/{dataset}/classifier.safetensors",
        record=ROOT / "networks/{dataset}/classifier.json",
    log:
        ROOT / "logs/networks/{dataset}/classifier.log",
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, input, attempt: int(4000 + 2 * input.size_mb) * attempt,
        runtime=lambda job, attempt: plan.minutes(0, attempt),
    shell:
        "rsvae step classifier {input.images:q} {input.labels:q} {output.weights:q}"
        " {output.record:q} 2>&1 | tee {log:q}"


# `images` is MODEL/seedK, or test: the real features, which all of a dataset's scores share.
rule features:
    input:
        code=lambda job: code("metrics/features.py", f"metrics/{job.network}.py"),
        weights=plan.network_weights,
        images=plan.scored_images,
    output:
        ROOT / "features/{network}/{dataset}/{images}.safetensors",
    log:
        ROOT / "logs/features/{network}/{dataset}/{images}.log",
    benchmark:
        ROOT / "logs/features/{network}/{dataset}/{images}.tsv"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, attempt: (4000 + plan.config.samples // 50) * attempt,
        runtime=lambda job, attempt: plan.minutes(plan.config.samples / 5000, attempt),
    params:
        samples=plan.config.samples,
        precision=plan.config.feature_precision,
    shell:
        "rsvae step features {wildcards.network} {input.weights:q} {params.precision}"
        " {input.images:q} {params.samples} {output:q} 2>&1 | tee {log:q}"


rule score:
    input:
        code("metrics/scores.py", "metrics/feature_sets.py", "metrics/frechet.py"),
        code("metrics/kernel.py", "metrics/precision_recall.py"),
        real=ROOT / "features/{network}/{dataset}/test.safetensors",
        generated=ROOT / "features/{network}/{dataset}/{images}.safetensors",
    output:
        ROOT / "scores/{network}/{dataset}/{images}.json",
    log:
        ROOT / "logs/score/{network}/{dataset}/{images}.log",
    conda:
        ENV
    threads: plan.config.threads
    resources:
        mem_mb=lambda job, input, attempt: int(2000 + 8 * input.size_mb) * attempt,
        runtime=lambda job, attempt: (10 + 3 * plan.config.samples**2 // 10**8) * attempt,
    shell:
        "rsvae step score {input.real:q} {input.generated:q} {output:q} 2>&1 | tee {log:q}"
