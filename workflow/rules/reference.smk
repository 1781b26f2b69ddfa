# results/reference is in git. These rules declare no output, so Snakemake never deletes it and
# never takes it for the work of a run.


rule merge:
    """Add this experiment's finished runs to results/reference. Trains nothing."""
    input:
        expand(rules.study.output, name=STUDIES),
        experiment=rules.experiment.output[0],
        preset="workflow/presets/reference.yaml",
    log:
        ROOT / "logs/merge.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step merge {input.experiment:q} config.yaml {input.preset} results/reference"
        " 2>&1 | tee {log:q}"


rule reference:
    """The figures, tables and PDF of results/reference, from its files alone."""
    log:
        "results/reference.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step reference results/reference paper >{log:q} 2>&1"
