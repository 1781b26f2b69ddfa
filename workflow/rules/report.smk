from rsvae.pipeline.reporting import own_rules_files

OWN_FILES = own_rules_files(plan.experiment, workflow)


rule experiment:
    """The config, as `rsvae status` reads it. Every outdated step comes after this one."""
    input:
        plan.present_moment,
    output:
        paths.experiment(),
    log:
        paths.log("experiment"),
    localrule: True
    conda:
        ENV
    shell:
        step("report")


rule study:
    input:
        plan.inputs(paths.study("{name}")),
    output:
        paths.study("{name}"),
    log:
        paths.log("study/{name}"),
    localrule: True
    conda:
        ENV
    shell:
        step("study")


# A rule for each figure and table, so that `snakemake -f figure4` draws it again.
for target, product in plan.products.items():

    rule:
        name:
            target
        input:
            plan.inputs(product.path),
            OWN_FILES if product.is_page else [],
        output:
            report(
                str(product.path),
                caption="../report/caption.rst",
                category="Figures" if product.path.suffix == ".pdf" else "Tables",
            ),
            product.preview or [],
        log:
            paths.log(f"report/{target}"),
        localrule: True
        conda:
            ENV
        params:
            caption=product.caption,
        shell:
            step("report")


rule paper:
    input:
        plan.inputs(paths.product("paper.pdf")),
        OWN_FILES,
    output:
        report(str(paths.product("paper.pdf")), caption="../report/caption.rst", category="Paper"),
    log:
        paths.log("paper"),
    localrule: True
    conda:
        ENV
    params:
        caption="The paper, with the figures, tables and numbers that it names.",
    shell:
        step("report", quiet=True)


use rule paper as arxiv with:
    input:
        plan.inputs(paths.product("arxiv.tar.gz")),
        OWN_FILES,
    output:
        paths.product("arxiv.tar.gz"),
    log:
        paths.log("arxiv"),
