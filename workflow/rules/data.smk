# These rules download, so they run where snakemake does and not on a compute node.


rule data:
    """Read a dataset, and split it into training and test images."""
    output:
        images="<results>/store/data/{dataset}/{key}/train.npy",
        test_images="<results>/store/data/{dataset}/{key}/test.npy",
        labels="<results>/store/data/{dataset}/{key}/labels.npy",
        test_labels="<results>/store/data/{dataset}/{key}/test_labels.npy",
        summary="<results>/store/data/{dataset}/{key}/summary.json",
    log:
        "<logs>/data/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("data"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --images {output.images:q} --test-images {output.test_images:q}"
        " --labels {output.labels:q} --test-labels {output.test_labels:q}"
        " --summary {output.summary:q} 2>&1 | tee {log:q}"


rule inception_weights:
    output:
        weights="<results>/store/networks/inception/{key}/weights.pth",
    log:
        "<logs>/networks/inception/{key}.log",
    wildcard_constraints:
        key=unfinished("inception_weights"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --weights {output.weights:q} 2>&1 | tee {log:q}"


rule dinov2_weights:
    output:
        weights="<results>/store/networks/dinov2/{key}/model.safetensors",
        config="<results>/store/networks/dinov2/{key}/config.json",
    log:
        "<logs>/networks/dinov2/{key}.log",
    wildcard_constraints:
        key=unfinished("dinov2_weights"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --weights {output.weights:q} --config {output.config:q} 2>&1 | tee {log:q}"


use rule inception_weights as authors_weights with:
    output:
        weights="<results>/store/networks/turinici/{dataset}/{key}/weights.pkl",
    log:
        "<logs>/networks/turinici/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("authors_weights"),


rule fetch:
    """Every dataset and weight file, for a cluster whose nodes have no internet."""
    input:
        plan.outputs_of("data", "inception_weights", "dinov2_weights", "authors_weights"),
        [] if paths.experiment().exists() else plan.experiment_json,  # For `rsvae status`.
