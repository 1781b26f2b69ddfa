# These rules download, so they run where snakemake does and not on a compute node.


rule data:
    input:
        plan.inputs(paths.summary("{dataset}")),
    output:
        **paths.data("{dataset}"),
    log:
        paths.log("data/{dataset}"),
    localrule: True
    conda:
        ENV
    shell:
        step("data")


for extractor in plan.pretrained():

    rule:
        name:
            f"{extractor}_weights"
        input:
            plan.inputs(paths.extractor_files(extractor)["weights"]),
        output:
            **paths.extractor_files(extractor),
        log:
            paths.log(f"networks/{extractor}"),
        localrule: True
        conda:
            ENV
        shell:
            step("download")


rule authors_weights:
    input:
        plan.inputs(paths.authors_weights("{source}")),
    output:
        paths.authors_weights("{source}"),
    log:
        paths.log("networks/turinici/{source}"),
    localrule: True
    conda:
        ENV
    shell:
        step("download")
