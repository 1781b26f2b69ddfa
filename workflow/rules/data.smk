# These rules download, so they run where snakemake does and not on a compute node.

DATA = ROOT + "/store/data/{dataset}/{key}"


rule data:
    """Read a dataset, and split it into training and test images."""
    output:
        images=DATA + "/train.npy",
        test_images=DATA + "/test.npy",
        labels=DATA + "/labels.npy",
        test_labels=DATA + "/test_labels.npy",
        summary=DATA + "/summary.json",
    log:
        ROOT + "/logs/data/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("data"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        STEP + " --images {output.images:q} --test-images {output.test_images:q}"
        " --labels {output.labels:q} --test-labels {output.test_labels:q}"
        " --summary {output.summary:q}" + TEE


rule inception_weights:
    output:
        weights=ROOT + "/store/networks/inception/{key}/weights.pth",
    log:
        ROOT + "/logs/networks/inception/{key}.log",
    wildcard_constraints:
        key=unfinished("inception_weights"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        STEP + " --weights {output.weights:q}" + TEE


rule dinov2_weights:
    output:
        weights=ROOT + "/store/networks/dinov2/{key}/model.safetensors",
        config=ROOT + "/store/networks/dinov2/{key}/config.json",
    log:
        ROOT + "/logs/networks/dinov2/{key}.log",
    wildcard_constraints:
        key=unfinished("dinov2_weights"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        STEP + " --weights {output.weights:q} --config {output.config:q}" + TEE


use rule inception_weights as authors_weights with:
    output:
        weights=ROOT + "/store/networks/turinici/{dataset}/{key}/weights.pkl",
    log:
        ROOT + "/logs/networks/turinici/{dataset}/{key}.log",
    wildcard_constraints:
        key=unfinished("authors_weights"),


rule fetch:
    """Every dataset and weight file, for a cluster whose nodes have no internet."""
    input:
        plan.outputs_of("data", "inception_weights", "dinov2_weights", "authors_weights"),
        plan.description,
