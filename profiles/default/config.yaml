# Snakemake applies this to every call.

# All but software-env: drawing a figure without --sdm conda must not train everything again.
rerun-triggers: [mtime, params, input, code]
# After a kill, the same command goes on.
rerun-incomplete: true
show-failed-logs: true
