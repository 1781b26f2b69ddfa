# DATASET/MODEL/seedK, or DATASET/test: the real features, which all of a dataset's scores share.
IMAGES = "{dataset}/{images}"


rule classifier:
    input:
        plan.inputs(paths.classifier_record("{dataset}")),
    output:
        **paths.extractor_files("classifier", "{dataset}"),
    log:
        paths.log("networks/{dataset}/classifier"),
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, input, attempt: int(4000 + 2 * input.size_mb) * attempt,
        runtime=lambda job, attempt: plan.minutes(0, attempt),
    shell:
        step("classifier")


rule features:
    input:
        plan.inputs(paths.features("{extractor}", IMAGES)),
    output:
        paths.features("{extractor}", IMAGES),
    log:
        paths.log("features/{extractor}/" + IMAGES),
    benchmark:
        paths.log("features/{extractor}/" + IMAGES, ".tsv")
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=plan.gpus,
        mem_mb=lambda job, attempt: (4000 + plan.config.samples // 50) * attempt,
        runtime=lambda job, attempt: plan.minutes(plan.config.samples / 5000, attempt),
    shell:
        step("features")


rule score:
    input:
        plan.inputs(paths.score("{extractor}", IMAGES)),
    output:
        paths.score("{extractor}", IMAGES),
    log:
        paths.log("score/{extractor}/" + IMAGES),
    conda:
        ENV
    threads: plan.config.threads
    resources:
        mem_mb=lambda job, input, attempt: int(2000 + 8 * input.size_mb) * attempt,
        runtime=lambda job, attempt: (10 + 3 * plan.config.samples**2 // 10**8) * attempt,
    shell:
        step("score")
