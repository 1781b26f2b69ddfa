rule experiment:
    """Put the config's finished versions at their documented paths, and save the config."""
    input:
        plan.results_for("experiment"),
    output:
        "<results>/experiment.json",
    log:
        "<logs>/experiment.log",
    priority: 1
    localrule: True
    conda:
        ENV
    shell:
        "(rsvae step link && rsvae step report {output:q}) 2>&1 | tee {log:q}"


rule result:
    """Let a target or a rule of yours name a result by its documented path."""
    input:
        plan.version_of,  # The jobs that make these inputs also write the documented path.
    output:
        update("<results>/{result}"),
    log:
        "<logs>/result/{result}.log",
    wildcard_constraints:
        result=r"(data|networks|runs|features|scores|studies)/(?!.*/versions/).+",
    localrule: True
    conda:
        ENV
    shell:
        "ls {output:q} >{log:q}"


rule study:
    """Compute a table that needs no training, such as the geodesics of figure 1."""
    output:
        table="<results>/store/studies/{name}/{key}/table.csv",
    log:
        "<logs>/study/{name}/{key}.log",
    wildcard_constraints:
        key=unfinished("study"),
    localrule: True
    conda:
        ENV
    params:
        settings=plan.settings,
    shell:
        "rsvae step run --key {wildcards.key} --settings {params.settings:q} --log {log:q}"
        " --table {output.table:q} 2>&1 | tee {log:q}"


# Each figure and table has a rule. src/rsvae/report/catalogue.py lists the results that it reads.
for target, artifact in plan.artifacts.items():

    rule:
        name:
            target
        input:
            plan.results_for(target),
            plan.experiment_json,
            plan.from_users_rules if artifact.is_page else [],
        output:
            out=report(
                str(artifact.path),
                caption="../report/caption.rst",
                category="Figures" if artifact.path.suffix == ".pdf" else "Tables",
            ),
            preview=artifact.preview or [],
        log:
            f"<logs>/report/{target}.log",
        localrule: True
        conda:
            ENV
        params:
            caption=artifact.caption,
        shell:
            "rsvae step report {output.out:q} 2>&1 | tee {log:q}"


rule paper:
    input:
        plan.results_for("paper"),
        plan.experiment_json,
        plan.from_users_rules,
    output:
        report("<results>/paper.pdf", caption="../report/caption.rst", category="Paper"),
    log:
        "<logs>/paper.log",
    localrule: True
    conda:
        ENV
    params:
        caption="The paper, with the figures, tables and numbers that it names.",
    shell:
        "rsvae step report {output:q} >{log:q} 2>&1"


use rule paper as arxiv with:
    input:
        plan.results_for("arxiv"),
        plan.experiment_json,
        plan.from_users_rules,
    output:
        "<results>/arxiv.tar.gz",
    log:
        "<logs>/arxiv.log",
