# results/reference is in git. These rules declare no output, so Snakemake never deletes it and
# never takes it for the work of a run.


rule merge:
    """Add this experiment's finished runs to results/reference. Trains nothing."""
    input:
        [paths.study(name) for name in STUDIES],
        preset="workflow/presets/reference.yaml",
    log:
        paths.log("merge"),
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step merge --base config.yaml --preset {input.preset} 2>&1 | tee {log:q}"


rule reference:
    """The figures, tables, page and PDF of results/reference, from its files alone."""
    log:
        REFERENCE.with_suffix(".log"),
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step reference >{log:q} 2>&1"
