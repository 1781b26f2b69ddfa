# On a cluster, the jobs of the group "real" are one submission for each dataset.


rule classifier:
    """Train the small network whose features give a cheap score."""
    input:
        images=output_of("data", "train.npy"),
        labels=output_of("data", "labels.npy"),
        after=plan.prerequisites,
    output:
        weights="<results>/store/networks/{dataset}/classifier/{key}/classifier.safetensors",
        record="<results>/store/networks/{dataset}/classifier/{key}/classifier.json",
    log:
        "<logs>/classifier/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("classifier"),
    group:
        "real"
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_images,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --images {input.images:q} --labels {input.labels:q}"
        " --weights {output.weights:q} --record {output.record:q} 2>&1 | tee {log:q}"


rule features:
    input:
        images=output_of("samples", "samples.npy"),
        weights=plan.feature_weights,  # from classifier, inception_weights or dinov2_weights
        after=plan.prerequisites,
    output:
        features="<trained>/features/{extractor}/{sampler}/{key}/features.safetensors",
    log:
        "<logs>/features/<run>/{extractor}-{sampler}-{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("features"),
    group:
        needs.group
    conda:
        ENV
    threads: plan.config.threads
    resources:
        gpu=needs.gpus,
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_features,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --images {input.images:q} --weights {input.weights:q}"
        " --features {output.features:q} 2>&1 | tee {log:q}"


rule score:
    input:
        real=output_of("test_features", "features.safetensors"),
        generated=output_of("features", "features.safetensors"),
        test_labels=output_of("data", "test_labels.npy"),
        after=plan.prerequisites,
    output:
        score="<trained>/score/{extractor}/{sampler}/{key}/score.json",
    log:
        "<logs>/score/<run>/{extractor}-{sampler}-{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("score"),
    group:
        needs.group
    conda:
        ENV
    threads: plan.config.threads
    resources:
        local_jobs=0,
        slots=needs.slots,
        mem_mb=needs.memory_for_features,
        runtime=needs.minutes,
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --real {input.real:q} --generated {input.generated:q}"
        " --test-labels {input.test_labels:q} --score {output.score:q} 2>&1 | tee {log:q}"


rule memorisation:
    """Find each sample's nearest real images, for the memorisation score."""
    input:
        samples=output_of("samples", "samples.npy"),
        images=output_of("data", "train.npy"),
        test_images=output_of("data", "test.npy"),
        after=plan.prerequisites,
    output:
        nearest="<trained>/memorisation/{sampler}/{key}/nearest.npz",
    log:
        "<logs>/memorisation/<run>/{sampler}-{version}-{key}.log",
    wildcard_constraints:
        key=unfinished("memorisation"),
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
        " --samples {input.samples:q} --images {input.images:q}"
        " --test-images {input.test_images:q} --nearest {output.nearest:q} 2>&1 | tee {log:q}"


# Every score of a dataset compares with the features of its test images.
use rule features as test_features with:
    input:
        images=output_of("data", "test.npy"),
        weights=plan.feature_weights,
        after=plan.prerequisites,
    output:
        features="<results>/store/test_features/{extractor}/{dataset}/{key}/features.safetensors",
    log:
        "<logs>/test_features/{extractor}/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("test_features"),
    group:
        "real"


# The real-data baseline scores training images as if they were samples.
use rule features as baseline_features with:
    input:
        images=output_of("data", "train.npy"),
        weights=plan.feature_weights,
        after=plan.prerequisites,
    output:
        features="<results>/store/baseline_features/{extractor}/{dataset}/{key}/features.safetensors",
    log:
        "<logs>/baseline_features/{extractor}/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("baseline_features"),
    group:
        "real"


use rule score as baseline_score with:
    input:
        real=output_of("test_features", "features.safetensors"),
        generated=output_of("baseline_features", "features.safetensors"),
        test_labels=output_of("data", "test_labels.npy"),
    output:
        score="<results>/store/baseline_score/{extractor}/{dataset}/{key}/score.json",
    log:
        "<logs>/baseline_score/{extractor}/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("baseline_score"),
    group:
        "real"
