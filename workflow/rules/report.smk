rule experiment:
    """The config as the figures, the paper and `rsvae status` read it."""
    output:
        ROOT / "experiment.json",
    log:
        ROOT / "logs/experiment.log",
    priority: 1
    localrule: True
    conda:
        ENV
    params:
        config=lambda job: plan.experiment.to_json(),
    shell:
        "rsvae step experiment {params.config:q} {output:q} 2>&1 | tee {log:q}"


rule study:
    input:
        lambda job: plan.study_code(job.name),
    output:
        ROOT / "studies/{name}.csv",
    log:
        ROOT / "logs/study/{name}.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step study {wildcards.name} {output:q} 2>&1 | tee {log:q}"


# A rule for each figure and table, so that `snakemake -f figure4` draws it again.
for target, product in plan.products.items():

    rule:
        name:
            target
        input:
            plan.needs(product),
            experiment=rules.experiment.output[0],
        output:
            report(
                str(ROOT / product.path),
                caption=f"../report/{product.caption}.rst",
                category="Figures" if product.path.suffix == ".pdf" else "Tables",
            ),
        log:
            ROOT / f"logs/report/{target}.log",
        localrule: True
        conda:
            ENV
        params:
            name=target,
        shell:
            "rsvae step report {input.experiment:q} {params.name} {output:q} 2>&1 | tee {log:q}"


for target in REQUIREMENTS.keys() - plan.products.keys():

    rule:
        name:
            target
        input:
            plan.refusal(target),


rule paper:
    input:
        plan.in_paper(),
        code("report/*.py"),
        sorted(Path("paper").rglob("[!.]*.*")),
        experiment=rules.experiment.output[0],
    output:
        report(str(ROOT / "paper.pdf"), caption="../report/paper.rst", category="Paper"),
    log:
        ROOT / "logs/paper.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step paper {input.experiment:q} paper {output:q} >{log:q} 2>&1"


use rule paper as arxiv with:
    output:
        ROOT / "arxiv.tar.gz",
    log:
        ROOT / "logs/arxiv.log",
