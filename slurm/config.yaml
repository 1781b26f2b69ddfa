# snakemake --cores 8 --profile slurm
#
# Your cluster's names go here and nowhere else. Left out, Slurm's defaults apply.

default-resources:
  # slurm_account: my_account
  # slurm_partition: cpu
  mem_mb: 4000
  runtime: 30

# The three rules that ask for a GPU:
# set-resources:
#   train: &gpu
#     slurm_partition: gpu
#     gpu_model: a100
#   features: *gpu
#   classifier: *gpu

executor: slurm
jobs: 64
local-cores: 4
# A retry gets more memory and time, and training resumes from its checkpoint.
retries: 3
keep-going: true
latency-wait: 60
# sacct needs an accounting database, which not every cluster has.
slurm-status-command: squeue
