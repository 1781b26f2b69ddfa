# These rules download, so they run where snakemake does and not on a compute node.


rule data:
    input:
        code("data/*.py"),
    output:
        ROOT / "data/{dataset}/train.npy",
        ROOT / "data/{dataset}/test.npy",
        ROOT / "data/{dataset}/labels.npy",
        summary=ROOT / "data/{dataset}/summary.json",
    log:
        ROOT / "logs/data/{dataset}.log",
    localrule: True
    conda:
        ENV
    params:
        settings=lambda job: plan.config.data(job.dataset).model_dump_json(),
        fingerprint=plan.data_fingerprint,
        folder=subpath(output.summary, parent=True),
    shell:
        "rsvae step data {params.settings:q} {params.folder:q} 2>&1 | tee {log:q}"


rule inception_weights:
    input:
        plan.local_weights("inception"),
    output:
        ROOT / "networks/inception.pth",
    log:
        ROOT / "logs/networks/inception.log",
    localrule: True
    conda:
        ENV
    params:
        network="inception",
        named=lambda job: plan.named_weights("inception"),
    shell:
        "rsvae step weights {params.network} {output:q} --named={params.named:q} 2>&1 | tee {log:q}"


use rule inception_weights as dinov2_weights with:
    input:
        plan.local_weights("dinov2"),
    output:
        directory(ROOT / "networks/dinov2"),
    log:
        ROOT / "logs/networks/dinov2.log",
    params:
        network="dinov2",
        named=lambda job: plan.named_weights("dinov2"),
