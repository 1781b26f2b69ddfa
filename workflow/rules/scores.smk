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
    group:
        "real"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        mem_mb=needs.with_images,
        runtime=needs.few_minutes,
    shell:
        step("classifier")


rule features:
    input:
        plan.inputs(paths.features(EXTRACTOR, IMAGES)),
    output:
        paths.features(EXTRACTOR, IMAGES),
    log:
        paths.log(f"features/{EXTRACTOR}/{IMAGES}"),
    group:
        needs.group
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        mem_mb=needs.with_features,
        runtime=needs.feature_minutes,
    shell:
        step("features")


rule score:
    input:
        plan.inputs(paths.score(EXTRACTOR, IMAGES)),
    output:
        paths.score(EXTRACTOR, IMAGES),
    log:
        paths.log(f"score/{EXTRACTOR}/{IMAGES}"),
    group:
        needs.group
    conda:
        ENV
    threads: plan.config.threads
    resources:
        local_jobs=0,
        mem_mb=needs.with_features,
        runtime=needs.score_minutes,
    shell:
        step("score")
