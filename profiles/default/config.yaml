# Snakemake applies this to every call.

# These triggers are for rules of your own. rsvae's rules rerun by their keys: see docs/workflow.md.
rerun-triggers: [mtime, code, params, input]
# After a kill, the same command resumes.
rerun-incomplete: true
show-failed-logs: true
