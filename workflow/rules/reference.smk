from glob import glob

# results/reference is in git. These rules declare no output, so Snakemake never deletes it and
# never takes it for the work of a run.


rule merge:
    """Add this experiment's finished runs to results/reference. This trains nothing."""
    input:
        plan.outputs_of("study"),
        plan.experiment_json,
        preset="workflow/presets/reference.yaml",
        searches=glob("workflow/presets/searches.yaml"),  # A project need not have it.
    log:
        "<logs>/merge.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step merge --base config.yaml {input.preset:q} {input.searches:q} 2>&1 | tee {log:q}"


rule reference:
    """Draw the figures, tables, page and PDF of results/reference from its files."""
    log:
        "results/reference.log",
    localrule: True
    conda:
        ENV
    shell:
        "rsvae step reference >{log:q} 2>&1"
