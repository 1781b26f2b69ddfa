# Snakemake applies this to every call.

# rsvae finds changes of settings, data and code by itself: see docs/workflow.md.
rerun-triggers: [mtime]
# After a kill, the same command goes on.
rerun-incomplete: true
show-failed-logs: true
