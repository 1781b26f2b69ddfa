# DATASET/MODEL/seedK, or DATASET/test: the real features, which all of a dataset's scores share.
IMAGES = "{dataset}/{images}"
EXTRACTOR = "{extractor}"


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
        plan.inputs(paths.features(EXTRACTOR, IMAGES)),
    output:
        paths.features(EXTRACTOR, IMAGES),
    log:
        paths.log(f"features/{EXTRACTOR}/{IMAGES}"),
    benchmark:
        paths.log(f"features/{EXTRACTOR}/{IMAGES}", ".tsv")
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
        plan.inputs(paths.score(EXTRACTOR, IMAGES)),
    output:
        paths.score(EXTRACTOR, IMAGES),
    log:
        paths.log(f"score/{EXTRACTOR}/{IMAGES}"),
    conda:
        ENV
    threads: plan.config.threads
    resources:
        mem_mb=lambda job, input, attempt: int(2000 + 8 * input.size_mb) * attempt,
        runtime=lambda job, attempt: (10 + 3 * plan.config.samples**2 // 10**8) * attempt,
    shell:
        step("score")
