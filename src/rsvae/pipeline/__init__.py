"""Everything that serves the Snakemake rules: keys, stored versions, and the jobs' commands."""
