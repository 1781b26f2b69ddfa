# snakemake --cores 8 --profile slurm
#
# Your cluster's names go here and nowhere else. Left out, Slurm's defaults apply.

default-resources:
  # slurm_account: my_account
  mem_mb: 4000
  runtime: 30
  local_jobs: 1  # The rules that are submitted set 0.

# A run is one submission, so its steps must ask for the same partition and card:
# set-resources:
#   train: &gpu
#     slurm_partition: gpu
#     gpu_model: a100-80gb  # or, where that is the custom, gres: "gpu:a100-80gb:1"
#   samples: *gpu
#   sampler: *gpu
#   features: *gpu
#   score: *gpu
#   classifier: *gpu
#   check: *gpu

executor: slurm
jobs: 64
resources:
  local_jobs: 4  # At once on the login node. Snakemake's own `local-cores` has no effect.
  gpu: 1  # For each submission, whose steps then take turns.
set-resource-scopes:
  gpu: local
# A retry gets more memory and time, and training resumes from its checkpoint.
retries: 3
keep-going: true
latency-wait: 60
# sacct needs an accounting database, which not every cluster has.
slurm-status-command: squeue
